package sweep

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/bench/measure"
)

const (
	// Format is the value of a result file's "format" key.
	Format = formatFamily + "1"

	formatFamily = "inferrail.sweep-result/"
)

// ErrNotResult marks JSON of some other kind.
var ErrNotResult = errors.New("not the result of a sweep")

// Result is one finished run, as its file holds it.
type Result struct {
	Format  string  `json:"format"`
	Label   Label   `json:"label"`
	Spec    Spec    `json:"spec"`
	Outcome Outcome `json:"outcome"`
}

// Label places a run in a report. It is no part of the digest, so renaming a point repeats nothing.
type Label struct {
	Sweep   string   `json:"sweep"`
	Point   string   `json:"point"`
	Order   int      `json:"order"`   // of the case in its sweep
	Traffic string   `json:"traffic"` // a workload's name, or a file's without its folder
	Profile string   `json:"profile"`
	Tags    []string `json:"tags,omitempty"`
}

// Outcome is what a run found.
type Outcome struct {
	// Met is false when a search found no rate or no fleet that meets the SLO, or a fixed rate missed it.
	Met bool `json:"met"`
	// Unbounded is true when a capacity search met the SLO at the highest rate that it tries.
	Unbounded bool    `json:"unbounded,omitzero"`
	Rate      float64 `json:"rate_rps"`
	Replicas  int     `json:"replicas"`
	Figures   Figures `json:"figures"`
}

// Figures summarise the requests after the warm-up. In a search they are those of the run that it settled on.
type Figures struct {
	Requests     int     `json:"requests"`
	Errors       int     `json:"errors"`
	Attainment   float64 `json:"attainment"`
	GoodputRPS   float64 `json:"goodput_rps"`
	HitRate      float64 `json:"hit_rate"`
	TTFTMeanSecs float64 `json:"ttft_mean_secs"`
	TTFTP50Secs  float64 `json:"ttft_p50_secs"`
	TTFTP99Secs  float64 `json:"ttft_p99_secs"`
	TPOTMeanSecs float64 `json:"tpot_mean_secs"`
	// PredictedExactly is the share of requests whose cached tokens the router foretold. Only a run that names its index has it.
	PredictedExactly float64 `json:"predicted_exactly,omitzero"`
}

// FiguresOf keeps the part of a summary that reports use.
func FiguresOf(s measure.Summary) Figures {
	return Figures{
		Requests:     s.Requests,
		Errors:       s.Errors,
		Attainment:   Round(s.Attainment),
		GoodputRPS:   Round(s.GoodputRPS),
		HitRate:      Round(s.HitRate),
		TTFTMeanSecs: Round(s.TTFT.MeanSecs),
		TTFTP50Secs:  Round(s.TTFT.P50Secs),
		TTFTP99Secs:  Round(s.TTFT.P99Secs),
		TPOTMeanSecs: Round(s.TPOT.MeanSecs),
	}
}

// Round keeps five significant digits, which is more than any run can tell.
func Round(x float64) float64 {
	rounded, err := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 4, 64), 64)
	if err != nil {
		return x
	}
	return rounded
}

// ParseResult reads a result file's content. Keys that a later release added are skipped.
func ParseResult(text []byte) (Result, error) {
	var head struct {
		Format any `json:"format"`
	}
	if err := json.Unmarshal(text, &head); err != nil {
		return Result{}, err
	}
	if format, _ := head.Format.(string); !strings.HasPrefix(format, formatFamily) {
		return Result{}, ErrNotResult
	} else if format != Format {
		return Result{}, fmt.Errorf("its format is %q and this release reads %q: use the release that wrote it", format, Format)
	}
	var r Result
	if err := json.Unmarshal(text, &r); err != nil {
		return Result{}, err
	}
	return r, r.check()
}

// check refuses what no run writes, so that a report need not doubt its numbers.
func (r *Result) check() error {
	s, o := &r.Spec, &r.Outcome
	switch {
	case s.Mode != Virtual && s.Mode != Live:
		return fmt.Errorf("spec.mode is %q, not %s or %s", s.Mode, Virtual, Live)
	case s.Search != NoSearch && s.Search != CapacitySearch && s.Search != ReplicasSearch:
		return fmt.Errorf("spec.search is %q, not %s, %s or %s", s.Search, NoSearch, CapacitySearch, ReplicasSearch)
	case s.Policy == "":
		return errors.New("spec.policy is missing")
	case s.Search != CapacitySearch && !within(s.Rate, minRate, maxRate):
		return fmt.Errorf("spec.rate_rps is %g, not a rate", s.Rate)
	case o.Met && (!within(o.Rate, 1e-9, 1e9) || o.Replicas < 1):
		return fmt.Errorf("outcome is met with %d replicas at %g requests a second", o.Replicas, o.Rate)
	}
	f := &o.Figures
	for _, x := range []float64{f.Attainment, f.GoodputRPS, f.HitRate, f.TTFTMeanSecs, f.TTFTP50Secs, f.TTFTP99Secs, f.TPOTMeanSecs, f.PredictedExactly} {
		if !within(x, 0, 1e12) {
			return fmt.Errorf("outcome.figures holds %g, which no run measures", x)
		}
	}
	return nil
}

// within is false for NaN.
func within(x, low, high float64) bool { return x >= low && x <= high }
