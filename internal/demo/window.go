package demo

import (
	"fmt"
	"sync"

	"github.com/inferrail/inferrail/internal/bench/measure"
)

const (
	// windowSize is few enough requests for the cold start to drop out of the figures within a minute.
	windowSize = 100
	// minSamples is how many it takes for the figures to be more than chance.
	minSamples = 30
)

// window holds the latest requests of one fleet.
type window struct {
	mu      sync.Mutex // guards samples
	samples []measure.Sample
}

func (w *window) add(s measure.Sample) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.samples = append(w.samples[max(0, len(w.samples)+1-windowSize):], s)
}

func (w *window) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.samples) < minSamples {
		return fmt.Sprintf("%-31s", fmt.Sprintf("warming up, %d of %d answers", len(w.samples), minSamples))
	}
	s := measure.Summarize(w.samples, measure.SLO{})
	line := fmt.Sprintf("hit rate %3.0f%%, mean TTFT %4.0f ms", 100*s.HitRate, 1000*s.TTFT.MeanSecs)
	if s.Errors > 0 {
		line += fmt.Sprintf(", %d failed", s.Errors)
	}
	return line
}
