package measure

import (
	"slices"
	"time"
)

// Latency describes a set of durations. A percentile is the smallest of them that has that share at or below it, so it
// is always a value that occurred. All are 0 for an empty set.
type Latency struct {
	MeanSecs float64 `json:"mean_secs"`
	P50Secs  float64 `json:"p50_secs"`
	P90Secs  float64 `json:"p90_secs"`
	P99Secs  float64 `json:"p99_secs"`
	MaxSecs  float64 `json:"max_secs"`
}

// Describe sorts values in place and describes them.
func Describe(values []time.Duration) Latency {
	if len(values) == 0 {
		return Latency{}
	}
	slices.Sort(values)
	sum := 0.0
	for _, v := range values {
		sum += float64(v)
	}
	percentile := func(p int) float64 { return values[(p*len(values)+99)/100-1].Seconds() }
	return Latency{
		MeanSecs: sum / float64(len(values)) / float64(time.Second),
		P50Secs:  percentile(50),
		P90Secs:  percentile(90),
		P99Secs:  percentile(99),
		MaxSecs:  percentile(100),
	}
}
