package measure

import (
	"math"
	"strings"
	"time"
)

// DefaultWarmup is the share of a run's requests that fill the caches and are not measured.
const DefaultWarmup = 0.2

// DefaultSLO suits an interactive chat.
func DefaultSLO() SLO { return SLO{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond} }

// Summary holds a run's figures. Shares run from 0 to 1. Latencies, tokens and hit rates are those of the requests
// that were answered in full; a failed request counts against Attainment and the rates.
type Summary struct {
	Requests     int            `json:"requests"`
	Errors       int            `json:"errors"`
	ErrorsByKind map[string]int `json:"errors_by_kind,omitempty"`

	// DurationSecs runs from the first request's due time to the last one's end, and divides every rate but OfferedRPS.
	DurationSecs        float64 `json:"duration_secs"`
	OfferedRPS          float64 `json:"offered_rps"`
	ThroughputRPS       float64 `json:"throughput_rps"`
	GoodputRPS          float64 `json:"goodput_rps"`
	PromptTokensPerSec  float64 `json:"prompt_tokens_per_sec"`
	OutputTokensPerSec  float64 `json:"output_tokens_per_sec"`
	Attainment          float64 `json:"attainment"`
	PromptTokens        int     `json:"prompt_tokens"`
	OutputTokens        int     `json:"output_tokens"`
	CachedTokens        int     `json:"cached_tokens"`
	AnswersWithoutUsage int     `json:"answers_without_usage,omitzero"`

	TTFT    Latency `json:"ttft"`
	TPOT    Latency `json:"tpot"` // of the answers with two tokens or more
	E2E     Latency `json:"e2e"`
	SendLag Latency `json:"send_lag"` // of all requests
	// ITL is the time between a stream's chunks. Samples do not hold it: whoever watched the streams sets it.
	ITL *Latency `json:"itl,omitempty"`

	// HitRate is cached over prompt tokens, in the answers that report both. HitRateKnown says whether any did.
	HitRate      float64 `json:"hit_rate"`
	HitRateKnown bool    `json:"hit_rate_known"`
	// EngineHitRate is set by whoever read the engines' own counters.
	EngineHitRate *float64 `json:"engine_hit_rate,omitempty"`

	// Replicas counts the requests that name a replica, and BusiestShare is the largest part of those.
	Replicas     map[string]int `json:"replicas,omitempty"`
	BusiestShare float64        `json:"busiest_share"`

	Prediction *Prediction `json:"prediction,omitempty"`
	// Policies has the arms of a split, and is nil unless several policies answered.
	Policies map[string]Arm `json:"policies,omitempty"`
}

// ErrorKind is the part of Error before its first colon, such as "http 503" or "timeout".
func (s *Sample) ErrorKind() string {
	kind, _, _ := strings.Cut(s.Error, ":")
	return kind
}

// WarmupCount is how many of a run's n requests belong to a warm-up of that share.
func WarmupCount(n int, share float64) int {
	if !(share > 0) {
		return 0
	}
	const slack = 1e-9 // 0.29 of 100 is 29, though the product falls just short
	return int(min(share, 1)*float64(n) + slack)
}

// Warm drops the first share of the samples.
func Warm(samples []Sample, share float64) []Sample {
	return samples[WarmupCount(len(samples), share):]
}

// Summarize works out the figures of samples, which may be in any order. None is ever NaN or infinite.
func Summarize(samples []Sample, slo SLO) Summary {
	sum := Summary{Requests: len(samples), Prediction: comparePredictions(samples)}
	if len(samples) == 0 {
		return sum
	}
	sum.countTokens(samples)
	sum.countOutcomes(samples)
	sum.Policies = compareArms(samples, slo)
	sum.workOutRates(samples, slo)

	values := make([]time.Duration, 0, len(samples))
	describe := func(of func(*Sample) (time.Duration, bool)) Latency {
		values = values[:0]
		for i := range samples {
			if v, counts := of(&samples[i]); counts {
				values = append(values, v)
			}
		}
		return Describe(values)
	}
	sum.TTFT = describe(func(s *Sample) (time.Duration, bool) { return s.TTFT(), s.Error == "" })
	sum.TPOT = describe(func(s *Sample) (time.Duration, bool) { return s.TPOT(), s.Error == "" && s.OutputTokens > 1 })
	sum.E2E = describe(func(s *Sample) (time.Duration, bool) { return s.End - s.Scheduled, s.Error == "" })
	sum.SendLag = describe(func(s *Sample) (time.Duration, bool) { return max(s.Sent-s.Scheduled, 0), true })
	return sum
}

func (sum *Summary) countTokens(samples []Sample) {
	reported := 0 // prompt tokens of the answers that say how many were cached
	for i := range samples {
		s := &samples[i]
		if s.Error != "" {
			continue
		}
		sum.OutputTokens += max(s.OutputTokens, 0)
		if s.PromptTokens < 0 {
			sum.AnswersWithoutUsage++
			continue
		}
		sum.PromptTokens += s.PromptTokens
		if s.CachedTokens >= 0 {
			sum.CachedTokens += s.CachedTokens
			reported += s.PromptTokens
		}
	}
	sum.HitRate, sum.HitRateKnown = ratio(sum.CachedTokens, reported), reported > 0
}

func (sum *Summary) countOutcomes(samples []Sample) {
	placed, busiest := 0, 0
	for i := range samples {
		s := &samples[i]
		if s.Error != "" {
			sum.Errors++
			count(&sum.ErrorsByKind, s.ErrorKind())
		}
		if s.Replica != "" {
			placed++
			busiest = max(busiest, count(&sum.Replicas, s.Replica))
		}
	}
	sum.BusiestShare = ratio(busiest, placed)
}

func (sum *Summary) workOutRates(samples []Sample, slo SLO) {
	good := 0
	first, last, end := time.Duration(math.MaxInt64), time.Duration(math.MinInt64), time.Duration(math.MinInt64)
	for i := range samples {
		s := &samples[i]
		first, last, end = min(first, s.Scheduled), max(last, s.Scheduled), max(end, s.End)
		if s.Meets(slo) {
			good++
		}
	}
	sum.Attainment = ratio(good, len(samples))
	sum.DurationSecs = (max(end, last) - first).Seconds()
	sum.OfferedRPS = ratio(len(samples)-1, (last - first).Seconds())
	sum.ThroughputRPS = ratio(len(samples)-sum.Errors, sum.DurationSecs)
	sum.GoodputRPS = ratio(good, sum.DurationSecs)
	sum.PromptTokensPerSec = ratio(sum.PromptTokens, sum.DurationSecs)
	sum.OutputTokensPerSec = ratio(sum.OutputTokens, sum.DurationSecs)
}

// count leaves an unused map nil, so that a Summary equals itself after a trip through JSON.
func count(counts *map[string]int, key string) int {
	if *counts == nil {
		*counts = map[string]int{}
	}
	(*counts)[key]++
	return (*counts)[key]
}

func ratio[T int | float64](part int, whole T) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
