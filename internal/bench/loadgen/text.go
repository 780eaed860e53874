package loadgen

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/measure"
)

const (
	// lateSendSecs is a send lag that says more about the client's machine than about the server.
	lateSendSecs = 0.05
	// lengthSlack is more than a chat template's own tokens explain.
	lengthSlack = 0.1
)

// WriteText writes the result for a person to read.
func (f File) WriteText(w io.Writer) error {
	var p page
	s := &f.Summary
	fmt.Fprintf(&p, "%s at %.4g req/s, model %s, %s\n\n", printable(f.Workload, maxErrorRunes), f.RateRPS, printable(f.Model, maxErrorRunes), f.BaseURL)
	if s.Requests == 0 {
		p.row("Requests", "none finished after the warm-up")
	} else {
		p.rates(&f)
		p.cache(s)
		p.arms(s)
		p.latencies(s)
	}
	p.notes(&f)
	_, err := io.WriteString(w, p.String())
	return err
}

type page struct{ strings.Builder }

func (p *page) row(name, format string, args ...any) {
	fmt.Fprintf(p, "%-12s %s\n", name, fmt.Sprintf(format, args...))
}

func (p *page) rates(f *File) {
	s := &f.Summary
	p.row("Requests", "%d measured in %.1f s, after a warm-up of %d", s.Requests, s.DurationSecs, measure.WarmupCount(f.Requests, f.Warmup))
	if s.Errors == 0 {
		p.row("Errors", "none")
	} else {
		p.row("Errors", "%d (%s)", s.Errors, listCounts(s.ErrorsByKind))
	}
	p.row("Offered", "%.2f req/s", s.OfferedRPS)
	p.row("Throughput", "%.2f req/s, %.0f prompt and %.0f output tokens/s", s.ThroughputRPS, s.PromptTokensPerSec, s.OutputTokensPerSec)
	p.row("Goodput", "%.2f req/s; %.1f%% met the SLO of TTFT %g s and TPOT %g ms", s.GoodputRPS, 100*s.Attainment, f.SLOTTFTSecs, float32(1000*f.SLOTPOTSecs))
	if len(s.Replicas) > 0 {
		p.row("Replicas", "%s; the busiest had %.1f%%", listCounts(s.Replicas), 100*s.BusiestShare)
	}
}

func (p *page) cache(s *measure.Summary) {
	var rates []string
	if s.HitRateKnown {
		rates = append(rates, fmt.Sprintf("%.1f%% by usage", 100*s.HitRate))
	}
	if s.EngineHitRate != nil {
		rates = append(rates, fmt.Sprintf("%.1f%% by the engines' counters", 100**s.EngineHitRate))
	}
	if len(rates) == 0 {
		rates = append(rates, "not reported: pass --engines, or start vLLM with --enable-prompt-tokens-details or SGLang with --enable-cache-report")
	}
	p.row("Hit rate", "%s", strings.Join(rates, ", "))

	if s.Prediction == nil {
		return
	}
	g := s.Prediction
	p.row("Predictions", "prompt tokens exact for %.1f%% of %d requests", 100*g.PromptExact, g.Requests)
	if g.CachedRequests > 0 {
		p.row("", "cached tokens exact for %.1f%%, over for %.1f%%, under for %.1f%%", 100*g.Exact, 100*g.Over, 100*g.Under)
		p.row("", "mean error %.1f tokens; predicted hit rate %.1f%%", g.MeanErrorTokens, 100*g.PredictedHitRate)
	}
}

func (p *page) arms(s *measure.Summary) {
	for _, name := range slices.Sorted(maps.Keys(s.Policies)) {
		arm, hits := s.Policies[name], ""
		if arm.HitRate != nil {
			hits = fmt.Sprintf(", hit rate %.1f%%", 100**arm.HitRate)
		}
		p.row("Policy", "%s: %d requests, %.1f%% met the SLO, TTFT p50 %.1f and p99 %.1f ms%s",
			name, arm.Requests, 100*arm.Attainment, 1e3*arm.TTFT.P50Secs, 1e3*arm.TTFT.P99Secs, hits)
	}
}

func (p *page) latencies(s *measure.Summary) {
	p.WriteString("\n")
	p.row("ms", "%9s %9s %9s %9s %9s", "mean", "p50", "p90", "p99", "max")
	row := func(name string, l *measure.Latency) {
		p.row(name, "%9.1f %9.1f %9.1f %9.1f %9.1f", 1e3*l.MeanSecs, 1e3*l.P50Secs, 1e3*l.P90Secs, 1e3*l.P99Secs, 1e3*l.MaxSecs)
	}
	if s.Errors < s.Requests {
		row("TTFT", &s.TTFT)
		if s.ITL != nil { // without chunks to time, TPOT is 0 by construction
			row("TPOT", &s.TPOT)
			row("ITL", s.ITL)
		}
		row("End to end", &s.E2E)
	}
	row("Send lag", &s.SendLag)
}

// notes says what would otherwise mislead.
func (p *page) notes(f *File) {
	s := &f.Summary
	note := func(applies bool, format string, args ...any) {
		if applies {
			fmt.Fprintf(p, "\n"+format+"\n", args...)
		}
	}
	note(f.Interrupted, "The run was interrupted. Requests in flight are left out, so these figures flatter the server.")
	note(f.NonStreamed, "Answers were not streamed, so TTFT is the time for the whole answer, and so is the SLO's limit on it.")
	note(s.AnswersWithoutUsage > 0, "%d answers had no usage. Their chunks were counted as tokens.", s.AnswersWithoutUsage)
	note(f.LengthRatio > 0 && math.Abs(f.LengthRatio-1) > lengthSlack,
		"Prompts came to %.2f times their nominal length. Name the model's tokenizer with --tokenizer.", f.LengthRatio)
	note(s.SendLag.P99Secs > lateSendSecs, "Requests went out late, which is counted in their latency: this machine is too busy, or --max-in-flight too low.")
}

func listCounts(counts map[string]int) string {
	const mostListed = 16
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts))[:min(len(counts), mostListed)] {
		parts = append(parts, fmt.Sprintf("%s: %d", name, counts[name]))
	}
	if more := len(counts) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	}
	return strings.Join(parts, ", ")
}
