package cost

import (
	"math"
	"time"
)

const (
	// paceMemory and delayMemory are roughly how many first tokens each estimate remembers.
	paceMemory  = 64
	delayMemory = 256
	// minSamples first tokens are seen before either estimate is believed.
	minSamples = 12
	// doubt is how many standard errors are taken off the fitted delay.
	doubt = 3
)

// Speed learns, from the first tokens of one target's streams, how the Model's prices relate to real time there.
// The zero value has seen nothing.
type Speed struct {
	samples int

	busySecs, pricedSecs float64 // decaying sums

	// A decaying least-squares fit of time to first token on a request's own price and on the price of the work that
	// was ahead of it. spread holds the sums of products of deviations from the mean.
	weight float64
	mean   [3]float64
	spread [3][3]float64

	delay float64
}

// The variables of the fit.
const (
	own = iota
	ahead
	ttft
)

// Sample is one stream's wait for its first token. Own, Ahead and Cleared are prices; the others are real time.
type Sample struct {
	TTFT, Own, Ahead time.Duration
	// Busy is the time since the target last finished a prefill or got work, and Cleared is what it finished in it.
	Busy, Cleared time.Duration
}

// Observe learns from one first token.
func (s *Speed) Observe(o Sample) {
	s.samples++
	s.busySecs += o.Busy.Seconds() - s.busySecs/paceMemory
	s.pricedSecs += o.Cleared.Seconds() - s.pricedSecs/paceMemory

	const keep = 1 - 1.0/delayMemory
	s.weight = keep*s.weight + 1
	var deviation [3]float64
	for i, x := range [3]time.Duration{own: o.Own, ahead: o.Ahead, ttft: o.TTFT} {
		deviation[i] = x.Seconds() - s.mean[i]
		s.mean[i] += deviation[i] / s.weight
	}
	for i := range 3 {
		for j := range 3 {
			s.spread[i][j] = keep*s.spread[i][j] + deviation[i]*deviation[j]*(1-1/s.weight)
		}
	}
	if s.Measured() {
		s.delay = max(0, min(s.Pace(), s.provenSlope()))
	}
}

// provenSlope is a lower bound on how much later a first token comes for each priced second ahead of it.
func (s *Speed) provenSlope() float64 {
	// Take out what a request's own length explains. The constants keep a variable that never varies from proving
	// anything.
	net := func(i, j int) float64 {
		return s.spread[i][j] - s.spread[i][own]*s.spread[j][own]/(s.spread[own][own]+1e-9)
	}
	varied := net(ahead, ahead) + 1e-3
	slope := net(ahead, ttft) / varied
	noise := max(0, net(ttft, ttft)-slope*net(ahead, ttft)) / (s.weight - 3)
	return slope - doubt*math.Sqrt(noise/varied)
}

// Measured reports whether enough first tokens have been seen to believe the estimates.
func (s *Speed) Measured() bool { return s.samples >= minSamples }

// Pace is the real time that the target takes for a priced second of prefill. It is 1 until it has been measured.
func (s *Speed) Pace() float64 {
	if !s.Measured() || s.pricedSecs == 0 {
		return 1
	}
	return min(max(s.busySecs/s.pricedSecs, 1e-3), 1e3)
}

// Delay is the real time that a priced second of queued work has been shown to cost the requests behind it.
//
// Pace alone would not do as grounds for holding a request back. A distant engine, or one that works on many prompts
// at once, looks slow when fed one at a time, and feeding it less would confirm that for ever. So Delay is 0 until
// first tokens have been seen to come later when more work was ahead of them, and it is never more than Pace.
func (s *Speed) Delay() float64 { return s.delay }
