package loadgen

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
)

// maxGaps bounds the gaps between chunks that are kept. A longer run keeps an even sample of them.
const maxGaps = 4 << 20

// outcomes collects a run's samples as they come.
type outcomes struct {
	warmup   int
	onSample func(measure.Sample)

	mu       sync.Mutex // guards what follows, and keeps calls of onSample apart
	samples  []measure.Sample
	ended    []bool
	gaps     []time.Duration
	gapsSeen int
	random   *rand.Rand

	counted, nominal int // prompt tokens of the answers with usage
}

func newOutcomes(requests, warmup int, onSample func(measure.Sample)) *outcomes {
	return &outcomes{
		warmup: warmup, onSample: onSample,
		samples: make([]measure.Sample, requests), ended: make([]bool, requests), random: rand.New(rand.NewPCG(1, 1)),
	}
}

func (o *outcomes) add(i, nominalTokens int, s measure.Sample, chunks []time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.samples[i], o.ended[i] = s, true
	if s.PromptTokens != measure.Unknown {
		o.counted, o.nominal = o.counted+s.PromptTokens, o.nominal+nominalTokens
	}
	for n := 1; i >= o.warmup && n < len(chunks); n++ {
		gap := chunks[n] - chunks[n-1]
		if o.gapsSeen++; len(o.gaps) < maxGaps {
			o.gaps = append(o.gaps, gap)
		} else if place := o.random.IntN(o.gapsSeen); place < maxGaps {
			o.gaps[place] = gap
		}
	}
	if o.onSample != nil {
		o.onSample(s)
	}
}

// result is called once, after the last add.
func (o *outcomes) result(slo measure.SLO) *Result {
	samples, warm := o.samples[:0], 0
	for i, s := range o.samples {
		if o.ended[i] {
			if samples = append(samples, s); i < o.warmup {
				warm++
			}
		}
	}
	countSilenceAsMisses(samples)
	r := &Result{Samples: samples, Summary: measure.Summarize(samples[warm:], slo), Interrupted: len(samples) < len(o.samples)}
	if o.nominal > 0 {
		r.LengthRatio = float64(o.counted) / float64(o.nominal)
	}
	if len(o.gaps) > 0 {
		r.Summary.ITL = new(measure.Describe(o.gaps))
	}
	return r
}

// countSilenceAsMisses allows for SGLang, which reports cached tokens only when there are some. Once a server has
// shown that it reports them, leaving its silent answers out would overstate the hit rate.
func countSilenceAsMisses(samples []measure.Sample) {
	if !slices.ContainsFunc(samples, func(s measure.Sample) bool { return s.CachedTokens != measure.Unknown }) {
		return
	}
	for i := range samples {
		if s := &samples[i]; s.CachedTokens == measure.Unknown && s.PromptTokens != measure.Unknown {
			s.CachedTokens = 0
		}
	}
}
