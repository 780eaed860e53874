package plan

import (
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/bench/profile"
)

// document is the public shape of a report. Keys may be added, and none may change. What has no answer is null.
type document struct {
	Results   []row  `json:"results"`
	Simulated bool   `json:"simulated"`
	Traffic   string `json:"traffic"`
	// RateRPS is the traffic that the fleet has to carry.
	RateRPS         *float64 `json:"rate_rps"`
	Profile         string   `json:"profile"`
	SLOTTFTSecs     float64  `json:"slo_ttft_secs"`
	SLOTPOTSecs     float64  `json:"slo_tpot_secs"`
	Seed            uint64   `json:"seed"`
	Index           string   `json:"index"`
	CPUCacheTokens  int      `json:"cpu_cache_tokens"`
	DiskCacheTokens int      `json:"disk_cache_tokens"`
	Warnings        []string `json:"warnings"`
	Assumptions     []string `json:"assumptions"`
}

type row struct {
	Policy   string `json:"policy"`
	Replicas *int   `json:"replicas"`
	// CapacityRPS is the highest rate that this fleet was seen to sustain. The figures after it are from that run.
	CapacityRPS *float64 `json:"capacity_rps"`
	HitRate     *float64 `json:"hit_rate"`
	TTFTP99Secs *float64 `json:"ttft_p99_secs"`
	Attainment  *float64 `json:"attainment"`
	// CapacityIsLowerBound is set when no higher rate was seen to fail.
	CapacityIsLowerBound bool      `json:"capacity_is_lower_bound"`
	ReplicasSaved        *int      `json:"replicas_saved"`
	CapacityRatio        *float64  `json:"capacity_ratio"`
	Met                  bool      `json:"met"`
	Reason               *string   `json:"reason"`
	Split                *splitRow `json:"split,omitzero"`
}

// WriteJSON writes the answer for programs.
func (r *Report) WriteJSON(w io.Writer) error {
	d := document{
		Simulated: true, Traffic: r.Source.String(), RateRPS: nullUnless(r.demand() > 0, r.demand()), Profile: r.Profile.Name,
		SLOTTFTSecs: r.Profile.SLO.TTFT.Seconds(), SLOTPOTSecs: r.Profile.SLO.TPOT.Seconds(), Seed: r.Seed,
		Warnings: r.warnings(), Assumptions: r.assumptions(),
	}
	e := r.Profile.Engine
	d.Index, d.CPUCacheTokens, d.DiskCacheTokens = profile.Approximate, e.Offload.CPUBlocks*e.BlockSize, e.Offload.DiskBlocks*e.BlockSize
	if e.Events {
		d.Index = profile.Exact
	}
	sizing := r.Replicas == 0
	for i := range r.Results {
		x := &r.Results[i]
		saved, ratio, compared := r.against(x)
		replicas := &r.Replicas
		if sizing {
			replicas = nullUnless(x.Met, x.Replicas)
		}
		d.Results = append(d.Results, row{
			Policy:               x.Policy,
			Replicas:             replicas,
			CapacityRPS:          nullUnless(x.Met, x.Rate),
			HitRate:              nullUnless(x.Met, x.Summary.HitRate),
			TTFTP99Secs:          nullUnless(x.Met, x.Summary.TTFT.P99Secs),
			Attainment:           nullUnless(x.Met, x.Summary.Attainment),
			CapacityIsLowerBound: x.Met && (sizing || x.Unbounded),
			ReplicasSaved:        nullUnless(compared && sizing, saved),
			CapacityRatio:        nullUnless(compared && !sizing, ratio),
			Met:                  x.Met,
			Reason:               nullUnless(!x.Met, x.Reason),
			Split:                r.splitRow(x),
		})
	}
	// File names need not be UTF-8.
	text, err := json.Marshal(d, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}

func nullUnless[T any](known bool, value T) *T {
	if !known {
		return nil
	}
	return &value
}
