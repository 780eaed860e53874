package cost_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
)

func TestPrefillFollowsTheFormula(t *testing.T) {
	m := cost.Model{PrefillTokenSecs: 1e-4, PrefillPairSecs: 2e-9, PrefillFixedSecs: 0.005}
	// 1,000 tokens after 3,000: 100 ms, 3.5 million pairs and the fixed part.
	if got := m.Prefill(4000, 3000).Round(time.Microsecond); got != 112*time.Millisecond {
		t.Error(got)
	}
}

func TestCacheNeverCostsMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secs := func(name string, most float64) float64 { return rapid.Float64Range(0, most).Draw(t, name) }
		m := cost.Model{
			PrefillTokenSecs: secs("a", 1e-3), PrefillPairSecs: secs("b", 1e-8), PrefillFixedSecs: secs("d", 0.1),
			CPULoadTokenSecs: secs("cpu", 1e-3), DiskLoadTokenSecs: secs("disk", 1e-2),
		}
		tokens := rapid.IntRange(1, 200_000).Draw(t, "tokens")
		var match kv.Match
		for tier := range match {
			match[tier] = rapid.IntRange(0, tokens-1).Draw(t, "depth")
		}
		price := func(match kv.Match) time.Duration {
			prefill, load := m.Price(tokens, match)
			return prefill + load
		}
		const rounding = 3 * time.Nanosecond
		if with, without := price(match), price(kv.Match{kv.GPU: match[kv.GPU]}); with > without {
			t.Fatalf("lower tiers raise %v to %v", without, with)
		}
		more := match
		if more[kv.GPU] = rapid.IntRange(match[kv.GPU], tokens-1).Draw(t, "more"); price(more) > price(match)+rounding {
			t.Fatalf("more cache raises %v to %v", price(match), price(more))
		}
	})
}

func TestATierIsUsedWhenLoadingBeatsComputing(t *testing.T) {
	m := cost.Model{PrefillTokenSecs: 1e-3, CPULoadTokenSecs: 1e-4, DiskLoadTokenSecs: 2e-3}
	prefill, load := m.Price(1000, kv.Match{kv.GPU: 100, kv.CPU: 500, kv.Disk: 900})
	if prefill.Round(time.Microsecond) != 500*time.Millisecond || load.Round(time.Microsecond) != 40*time.Millisecond {
		t.Error(prefill, load)
	}
}
