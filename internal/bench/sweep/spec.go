// Package sweep runs a matrix of benchmarks. It owns the sweep file, the result file, and the order, resuming and
// saving of runs. It may import the other bench packages except report, the simulators, and the router's policies.
package sweep

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// Mode says where a run's time comes from.
type Mode string

// The modes of a run.
const (
	Virtual Mode = "virtual" // the router's and the engine's cores on a simulated clock
	Live    Mode = "live"    // a gateway and simulated engines on loopback sockets
)

// Search names what a run looks for.
type Search string

// The things that a run can look for.
const (
	NoSearch       Search = "none"     // nothing: it sends one rate to one fleet
	CapacitySearch Search = "capacity" // the highest rate that a fleet sustains
	ReplicasSearch Search = "replicas" // the fewest replicas that sustain a rate
)

// Spec is everything that decides a run's outcome, and nothing else: no names, and no paths. A field that is added
// must be omitted at its zero value, or every saved result would lose its name.
type Spec struct {
	Case
	Rate   float64 `json:"rate_rps,omitzero"` // 0 in a capacity search
	Policy string  `json:"policy"`
	Seed   uint64  `json:"seed"`
}

// Case is what the runs that a report compares have in common.
type Case struct {
	Mode           Mode      `json:"mode"`
	Search         Search    `json:"search"`
	Traffic        Traffic   `json:"traffic"`
	Engine         Engine    `json:"engine"`
	SLO            SLO       `json:"slo"`
	Replicas       int       `json:"replicas,omitzero"` // 0 in a search for them
	Speeds         []float64 `json:"speeds,omitempty"`
	EngineCurve    bool      `json:"engine_curve,omitzero"`
	NonStreamed    float64   `json:"non_streamed,omitzero"`
	WaitForAnswers bool      `json:"wait_for_answers,omitzero"`
	Index          string    `json:"index,omitzero"`    // empty is approximate, with no word on the predictions
	Requests       int       `json:"requests,omitzero"` // 0 in a search, which chooses for itself
	Warmup         float64   `json:"warmup,omitzero"`
}

// Traffic is a workload by its name, or a file by its content.
type Traffic struct {
	Workload       string  `json:"workload,omitzero"`
	TraceSHA256    string  `json:"trace_sha256,omitzero"`
	ShareGPTSHA256 string  `json:"sharegpt_sha256,omitzero"`
	BlockSize      int     `json:"block_size,omitzero"`
	Arrivals       string  `json:"arrivals,omitzero"`
	CV             float64 `json:"cv,omitzero"`
	Ramp           string  `json:"ramp,omitzero"`
}

// Engine is a profile's numbers, before any change of speed.
type Engine struct {
	BlockSize        int     `json:"block_size"`
	Blocks           int     `json:"blocks"`
	MaxSeqs          int     `json:"max_seqs"`
	StepTokens       int     `json:"step_tokens"`
	ContextTokens    int     `json:"context_tokens"`
	PrefixCaching    bool    `json:"prefix_caching"`
	PrefillTokenSecs float64 `json:"prefill_token_secs"`
	PrefillPairSecs  float64 `json:"prefill_pair_secs"`
	PrefillFixedSecs float64 `json:"prefill_fixed_secs"`
	DecodeTokenSecs  float64 `json:"decode_token_secs"`
	DecodeSeqSecs    float64 `json:"decode_seq_secs"`

	CPUBlocks         int     `json:"cpu_blocks,omitzero"`
	DiskBlocks        int     `json:"disk_blocks,omitzero"`
	CPULoadTokenSecs  float64 `json:"cpu_load_token_secs,omitzero"`
	DiskLoadTokenSecs float64 `json:"disk_load_token_secs,omitzero"`
}

func describeEngine(c engine.Config) Engine {
	return Engine{
		BlockSize:        c.BlockSize,
		Blocks:           c.NumBlocks,
		MaxSeqs:          c.MaxNumSeqs,
		StepTokens:       c.MaxNumBatchedTokens,
		ContextTokens:    c.MaxModelLen,
		PrefixCaching:    c.PrefixCaching,
		PrefillTokenSecs: c.Latency.PrefillToken.Seconds(),
		PrefillPairSecs:  Round(c.Latency.PrefillPairNanos / float64(time.Second)),
		PrefillFixedSecs: c.Latency.PrefillFixed.Seconds(),
		DecodeTokenSecs:  c.Latency.DecodeToken.Seconds(),
		DecodeSeqSecs:    c.Latency.DecodeSeq.Seconds(),

		CPUBlocks:         c.Offload.CPUBlocks,
		DiskBlocks:        c.Offload.DiskBlocks,
		CPULoadTokenSecs:  c.Offload.CPULoadToken.Seconds(),
		DiskLoadTokenSecs: c.Offload.DiskLoadToken.Seconds(),
	}
}

// SLO is the latency that makes a request good.
type SLO struct {
	TTFTSecs float64 `json:"ttft_secs"`
	TPOTSecs float64 `json:"tpot_secs"`
}

func describeSLO(s measure.SLO) SLO { return SLO{s.TTFT.Seconds(), s.TPOT.Seconds()} }

// Digest names the specification, and so the file that holds its result.
func (s Spec) Digest() string {
	// Only a number that is not finite fails to encode, and neither a point's check nor JSON lets one in.
	text, _ := json.Marshal(s)
	sum := sha256.Sum256(append([]byte(Format), text...))
	return hex.EncodeToString(sum[:10])
}
