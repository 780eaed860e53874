package measure

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const ms = time.Millisecond

func TestSummaryOfAWorkedExample(t *testing.T) {
	samples := []Sample{
		{Scheduled: 1000 * ms, Sent: 1000 * ms, FirstToken: 1500 * ms, End: 2000 * ms, Replica: "a",
			PromptTokens: 100, OutputTokens: 11, CachedTokens: 80, PredictedPromptTokens: 100, PredictedCachedTokens: 80},
		// Sent late: the server took 1.5 s, but the user waited 2.5.
		{Scheduled: 2000 * ms, Sent: 3000 * ms, FirstToken: 4500 * ms, End: 4500 * ms, Replica: "a",
			PromptTokens: 200, OutputTokens: 1, CachedTokens: 0, PredictedPromptTokens: 200, PredictedCachedTokens: 64},
		// Slow between tokens.
		{Scheduled: 3000 * ms, Sent: 3000 * ms, FirstToken: 3250 * ms, End: 3750 * ms, Replica: "b",
			PromptTokens: 100, OutputTokens: 3, CachedTokens: 20, PredictedPromptTokens: 120, PredictedCachedTokens: 0},
		{Scheduled: 4000 * ms, Sent: 4000 * ms, FirstToken: 4750 * ms, End: 9000 * ms, Replica: "a",
			PromptTokens: Unknown, OutputTokens: 86, CachedTokens: Unknown, PredictedPromptTokens: 50, PredictedCachedTokens: 0},
		{Scheduled: 5000 * ms, Sent: 5000 * ms, End: 5001 * ms, PromptTokens: 999, CachedTokens: 999, Error: "http 503: full: try later"},
	}
	want := Summary{
		Requests: 5, Errors: 1, ErrorsByKind: map[string]int{"http 503": 1},
		DurationSecs: 8, OfferedRPS: 1, ThroughputRPS: 0.5, GoodputRPS: 0.25, Attainment: 0.4,
		PromptTokensPerSec: 50, OutputTokensPerSec: 12.625, PromptTokens: 400, OutputTokens: 101, CachedTokens: 100,
		AnswersWithoutUsage: 1,
		TTFT:                Latency{1, 0.5, 2.5, 2.5, 2.5},
		TPOT:                Latency{0.35 / 3, 0.05, 0.25, 0.25, 0.25},
		E2E:                 Latency{2.3125, 1, 5, 5, 5},
		SendLag:             Latency{0.2, 0, 1, 1, 1},
		HitRate:             0.25, HitRateKnown: true,
		Replicas: map[string]int{"a": 3, "b": 1}, BusiestShare: 0.75,
		Prediction: &Prediction{
			Requests: 3, PromptExact: 2.0 / 3, CachedRequests: 3, Exact: 1.0 / 3, Over: 1.0 / 3, Under: 1.0 / 3,
			MeanErrorTokens: 28, PredictedHitRate: 144.0 / 420,
		},
	}
	if got := Summarize(samples, DefaultSLO()); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v %+v\nwant %+v %+v", got, got.Prediction, want, want.Prediction)
	}
}

func TestUnreportedCacheIsNotAMiss(t *testing.T) {
	got := Summarize([]Sample{{PromptTokens: 10, CachedTokens: Unknown, PredictedPromptTokens: Unknown}}, DefaultSLO())
	if got.HitRateKnown || got.Prediction != nil {
		t.Errorf("got %+v", got)
	}
}

func TestPercentilesAreValuesThatOccurred(t *testing.T) {
	var values []time.Duration
	for i := 200; i > 0; i-- {
		values = append(values, time.Duration(i)*time.Second)
	}
	if got, want := Describe(values), (Latency{100.5, 100, 180, 198, 200}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWarmDropsAShare(t *testing.T) {
	for share, want := range map[float64]int{-1: 100, 0: 100, DefaultWarmup: 80, 0.29: 71, 2: 0} {
		if got := len(Warm(make([]Sample, 100), share)); got != want {
			t.Errorf("%v leaves %d, want %d", share, got, want)
		}
	}
}

// JSON has no NaN or infinity, so the round trip also shows that there is none.
func TestSummaryIgnoresOrderAndSurvivesJSON(t *testing.T) {
	sample := rapid.Custom(func(t *rapid.T) Sample {
		small := func() int { return rapid.IntRange(Unknown, 3).Draw(t, "n") }
		at := func() time.Duration { return time.Duration(small()+1) * time.Second }
		word := func() string { return rapid.SampledFrom([]string{"", "", "a", "b: c"}).Draw(t, "word") }
		return Sample{
			Scheduled: at(), Sent: at(), FirstToken: at(), End: at(), Replica: word(), Error: word(),
			PromptTokens: small(), OutputTokens: small(), CachedTokens: small(), PredictedPromptTokens: small(), PredictedCachedTokens: small(),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOfN(sample, 0, 6).Draw(t, "samples")
		data, err := json.Marshal(Summarize(samples, DefaultSLO()))
		var got Summary
		if err != nil || json.Unmarshal(data, &got) != nil {
			t.Fatal(err)
		}
		if want := Summarize(rapid.Permutation(samples).Draw(t, "shuffled"), DefaultSLO()); !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %+v\nwant %+v", got, want)
		}
	})
}
