package cost

import (
	"math"
	"time"
)

const (
	// drainMemory and fitMemory are roughly how many first tokens each estimate remembers.
	drainMemory = 64
	fitMemory   = 256
	// minSamples first tokens are seen before any estimate is believed.
	minSamples = 12
	// delayErrors is how many standard errors are taken off the fitted delay.
	delayErrors = 2
	// maxPaceError is the standard error, as a share of the pace, above which the pace is not known.
	maxPaceError = 0.1
	minPace      = 1e-3
)

// Speed learns, from the first tokens of one target's streams, how the Model's prices relate to real time there.
// The zero value has seen nothing.
type Speed struct {
	pace, drain, delay float64
	quickest           time.Duration
	samples            int

	busySecs, pricedSecs, tokens float64 // decaying sums

	// A decaying least-squares fit of time to first token on a request's own price and on the price of the work that
	// was ahead of it. spread holds the sums of products of deviations from the mean.
	weight float64
	mean   [3]float64
	spread [3][3]float64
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
	Tokens        int // that it computed for this stream
}

// Observe learns from one first token.
func (s *Speed) Observe(o Sample) {
	if s.samples++; s.samples == 1 || o.TTFT < s.quickest {
		s.quickest = o.TTFT
	}
	s.busySecs += o.Busy.Seconds() - s.busySecs/drainMemory
	s.tokens += float64(o.Tokens) - s.tokens/drainMemory
	s.pricedSecs += o.Cleared.Seconds() - s.pricedSecs/drainMemory

	const keep = 1 - 1.0/fitMemory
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
	if s.samples < minSamples {
		return
	}
	if s.pricedSecs > 0 {
		s.drain = min(max(s.busySecs/s.pricedSecs, minPace), 1/minPace)
	}
	slope, doubt := s.fit(ahead, own)
	s.delay = max(0, min(s.Drain(), slope-delayErrors*doubt))
	if s.pace, doubt = s.fit(own, ahead); doubt > maxPaceError*s.pace || s.pace < minPace {
		s.pace = 0
	}
}

// fit returns how much later a first token comes for each priced second of x, with the other variable held still, and
// the standard error of that. The small constants keep a variable that never varies from proving anything.
func (s *Speed) fit(x, other int) (slope, standardError float64) {
	net := func(i, j int) float64 {
		return s.spread[i][j] - s.spread[i][other]*s.spread[j][other]/(s.spread[other][other]+1e-9)
	}
	varied := net(x, x) + 1e-3
	slope = net(x, ttft) / varied
	noise := max(0, net(ttft, ttft)-slope*net(x, ttft)) / (s.weight - 3)
	return slope, math.Sqrt(noise / varied)
}

// Pace is the real time that a priced second of a request's own prefill takes, or 0 if that is not yet clear. Being a
// slope, it leaves out the fixed delays that would make a target look slow for serving short prompts.
func (s *Speed) Pace() float64 { return s.pace }

// Drain is the real time in which the target gets through a priced second of its queue, all delays included. It is 1
// until it has been measured.
func (s *Speed) Drain() float64 {
	if s.drain == 0 {
		return 1
	}
	return s.drain
}

// Delay is the real time that a priced second of queued work has been shown to cost the requests behind it.
//
// Drain would not do as grounds for holding a request back. A distant engine, or one that works on many prompts at
// once, looks slow when fed one at a time, and feeding it less would confirm that for ever. So Delay is 0 until first
// tokens have been seen to come later when more work was ahead of them, and it is never more than Drain.
func (s *Speed) Delay() float64 { return s.delay }

// Quickest is the shortest time to first token seen. The round trip to the engine is no longer than that.
func (s *Speed) Quickest() time.Duration { return s.quickest }

// TokensInTransit is the most prompt tokens that can be on the wire while the engine is kept busy: what it computes in
// a round trip. It reports false until that has been measured.
func (s *Speed) TokensInTransit() (tokens float64, measured bool) {
	return s.quickest.Seconds() * s.tokens / max(s.busySecs, 1e-9), s.samples >= minSamples
}
