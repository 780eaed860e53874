package profile

import (
	"fmt"
	"strconv"
	"strings"
)

// Format names the version of a calibration file. Keys may be added to its measurement without a new version.
const Format = "inferrail-calibration/1"

// A Calibration is the contents of the file that calibrate writes.
type Calibration struct {
	CostModel CostModel
	Engine    Engine
	// Assumed lists the keys of Engine whose values are defaults, because the engine did not reveal them.
	Assumed []string
	// Measurement is a record for people. Nothing is computed from it, and Parse leaves it empty.
	Measurement Measurement
}

// CostModel has the keys of a config's cost_model.
type CostModel struct {
	PrefillTokenSecs, PrefillPairSecs, PrefillFixedSecs float64
	DecodeInterferenceSecs                              float64
}

// Engine is what a simulation needs besides the cost of prefill. With data parallelism it describes one rank.
type Engine struct {
	DecodeTokenSecs, DecodeSeqSecs  float64
	BlockSize, KVCacheTokens        int
	MaxModelLen                     int
	MaxNumSeqs, MaxNumBatchedTokens int
	PrefixCaching                   bool
}

// Measurement says how a Calibration came about.
type Measurement struct {
	Engine, Model string
	Seed          uint64
	// TimedBy is the histogram that timed the probes.
	TimedBy string
	// NetworkSecs is the median of what a probe took beyond that histogram's time.
	NetworkSecs float64
	// FitError is the root mean square of the fit's relative errors.
	FitError float64
	Warnings []string
	Probes   []Probe
	Batches  []Batch
}

// A Probe is one timed prefill, with its tokens as the engine counted them.
type Probe struct {
	UncachedTokens, CachedTokens int
	EngineSecs, ClientSecs       float64
}

// A Batch is the time of a decode step with that many sequences.
type Batch struct {
	Sequences, PromptTokens int
	StepSecs                float64
}

// The keys of Engine that calibrate may have to assume.
const (
	KeyDecodeToken   = "decode_token_secs"
	KeyDecodeSeq     = "decode_seq_secs"
	KeyBlockSize     = "block_size"
	KeyKVCacheTokens = "kv_cache_tokens"
	KeyMaxModelLen   = "max_model_len"
	KeyMaxNumSeqs    = "max_num_seqs"
	KeyStepBudget    = "max_num_batched_tokens"
)

// A field binds a key to its value, for both reading and writing.
type field struct {
	key   string
	value any // *float64 from 0 to limit, *int from 1 to limit, or *bool
	limit float64
}

// The limits are the config's own, so that what is read here can be pasted there.
func (m *CostModel) fields() []field {
	return []field{
		{"prefill_token_secs", &m.PrefillTokenSecs, 1},
		{"prefill_pair_secs", &m.PrefillPairSecs, 0.001},
		{"prefill_fixed_secs", &m.PrefillFixedSecs, 60},
		{"decode_interference_secs", &m.DecodeInterferenceSecs, 60},
	}
}

func (e *Engine) fields() []field {
	return []field{
		{KeyDecodeToken, &e.DecodeTokenSecs, 60},
		{KeyDecodeSeq, &e.DecodeSeqSecs, 60},
		{KeyBlockSize, &e.BlockSize, 1 << 20},
		{KeyKVCacheTokens, &e.KVCacheTokens, 1 << 27},
		{KeyMaxModelLen, &e.MaxModelLen, 1 << 24},
		{KeyMaxNumSeqs, &e.MaxNumSeqs, 1 << 24},
		{KeyStepBudget, &e.MaxNumBatchedTokens, 1 << 24},
		{"prefix_caching", &e.PrefixCaching, 0},
	}
}

// YAML returns the block that goes under routing, or under a model's entry, in a config.
func (m CostModel) YAML() string { return section("cost_model", m.fields()) }

// YAML returns the whole file.
func (c *Calibration) YAML() string {
	var b strings.Builder
	fmt.Fprintf(&b, "format: %s\n\n", Format)
	b.WriteString("# Paste this block under routing, or under a model's entry, in the gateway's config.\n")
	b.WriteString(c.CostModel.YAML())
	b.WriteString("\n# What 'inferrail plan --profile' simulates, with the block above.\n")
	b.WriteString(section("engine", c.Engine.fields()))
	b.WriteString("\n# The engine did not reveal these values. Correct each one above, then take it off this list.\n")
	fmt.Fprintf(&b, "assumed: [%s]\n", strings.Join(c.Assumed, ", "))

	// Names come from the engine. Go's escapes for them are all valid in YAML's double quotes.
	m := &c.Measurement
	b.WriteString("\n# A record of the run. Nothing is computed from it.\nmeasurement:\n")
	fmt.Fprintf(&b, "  engine: %q\n  model: %q\n  seed: %d\n  timed_by: %q\n", m.Engine, m.Model, m.Seed, m.TimedBy)
	fmt.Fprintf(&b, "  network_secs: %s\n  fit_error: %.4f\n", number(m.NetworkSecs), m.FitError)
	list(&b, "warnings", m.Warnings, strconv.Quote)
	list(&b, "probes", m.Probes, func(p Probe) string {
		return fmt.Sprintf("{uncached_tokens: %d, cached_tokens: %d, engine_secs: %.6f, client_secs: %.6f}",
			p.UncachedTokens, p.CachedTokens, p.EngineSecs, p.ClientSecs)
	})
	list(&b, "batches", m.Batches, func(s Batch) string {
		return fmt.Sprintf("{sequences: %d, prompt_tokens: %d, step_secs: %.6f}", s.Sequences, s.PromptTokens, s.StepSecs)
	})
	return b.String()
}

func section(name string, fields []field) string {
	var b strings.Builder
	b.WriteString(name + ":\n")
	for _, f := range fields {
		var text string
		switch v := f.value.(type) {
		case *float64:
			text = number(*v)
		case *int:
			text = strconv.Itoa(*v)
		case *bool:
			text = strconv.FormatBool(*v)
		}
		fmt.Fprintf(&b, "  %s: %s\n", f.key, text)
	}
	return b.String()
}

func list[T any](b *strings.Builder, key string, items []T, text func(T) string) {
	if len(items) == 0 {
		fmt.Fprintf(b, "  %s: []\n", key)
		return
	}
	fmt.Fprintf(b, "  %s:\n", key)
	for _, item := range items {
		fmt.Fprintf(b, "    - %s\n", text(item))
	}
}

// number keeps six digits. An exponent always follows a point, without which YAML 1.1 tools would read a string.
func number(v float64) string {
	text := strconv.FormatFloat(v, 'g', 6, 64)
	if !strings.Contains(text, ".") {
		text = strings.Replace(text, "e", ".0e", 1)
	}
	return text
}
