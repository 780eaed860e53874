package calibrate

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/bench/profile"
)

func TestFitRecoversRandomParametersThroughNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		// Each term is a visible share of some probe, as it is on real engines.
		a := 1e-5 * math.Pow(100, random.Float64())
		b, d := a*(3e-5+1e-4*random.Float64()), a*(40+400*random.Float64())
		var probes []profile.Probe
		for range DefaultRounds {
			for _, s := range shapes(DefaultMaxPromptTokens) {
				u, c := float64(s.fresh), float64(s.prefix)
				secs := (a*u + b*u*(c+u/2) + d) * (1 + 0.01*random.NormFloat64())
				probes = append(probes, profile.Probe{UncachedTokens: s.fresh, CachedTokens: s.prefix, EngineSecs: secs})
			}
		}
		got, relative := fitPrefill(probes)
		within(t, "a", got.PrefillTokenSecs, a, 0.05)
		within(t, "b", got.PrefillPairSecs, b, 0.08)
		within(t, "d", got.PrefillFixedSecs, d, 0.05)
		within(t, "the fit's error", relative, 0.01, 0.5)
	}
}

// At the optimum the error's slope is zero along each positive weight, and not downhill along any other.
func TestFitIsTheNonNegativeOptimum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.IntRange(1, 12).Draw(t, "rows")
		terms, secs := make([][]float64, rows), make([]float64, rows)
		for i := range rows {
			for range 3 {
				terms[i] = append(terms[i], float64(rapid.IntRange(0, 50).Draw(t, "term")))
			}
			secs[i] = float64(rapid.IntRange(1, 100).Draw(t, "secs"))
		}
		x, _ := fit(terms, secs)
		for j := range x {
			slope := 0.0
			for i, row := range terms {
				slope += row[j] / secs[i] * ((row[0]*x[0]+row[1]*x[1]+row[2]*x[2])/secs[i] - 1)
			}
			if x[j] < 0 || slope < -1e-5 || x[j] > 0 && slope > 1e-5 {
				t.Fatalf("weight %d of %v has slope %g", j, x, slope)
			}
		}
	})
}

func TestFitOfAnEngineThatTakesNoTimeIsZero(t *testing.T) {
	got, relative := fitPrefill([]profile.Probe{{UncachedTokens: 10}, {UncachedTokens: 500}, {UncachedTokens: 90, CachedTokens: 400}})
	if got != (profile.CostModel{}) || relative != 0 {
		t.Errorf("got %+v with an error of %g", got, relative)
	}
}

func FuzzReadMarks(f *testing.F) {
	f.Add([]byte("data: {\"choices\":[{}],\"usage\":{\"completion_tokens\":3}}\n\ndata: {\"choices\":[{}]}\n\ndata: [DONE]\n\n"))
	f.Add([]byte(": keep-alive\n\ndata: {\"error\":{\"message\":\"no\"}}\n\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		marks, err := readMarks(bytes.NewReader(stream))
		if err != nil {
			return
		}
		before := 0
		for _, m := range marks {
			if m.tokens <= before {
				t.Fatalf("the count of tokens does not grow: %v", marks)
			}
			before = m.tokens
		}
		if secs, _ := stepSecs([][]mark{marks}); !(secs >= 0) {
			t.Fatalf("a step takes %g s", secs)
		}
	})
}
