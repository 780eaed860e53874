package admit

import (
	"math"
	"time"
)

const (
	// rateMemory is roughly how many samples a Rate remembers, and minRateSamples how many it needs.
	rateMemory, minRateSamples = 24, 4
	// A Margin covers all but marginMisses of the last marginSamples errors.
	marginSamples, marginMisses = 64, 2
)

// Rate is the real time that a unit of something has lately taken.
type Rate struct {
	nanos, units float64
	samples      int
}

// Observe adds a sample.
func (r *Rate) Observe(took time.Duration, units float64) {
	r.nanos += float64(took) - r.nanos/rateMemory
	r.units += units - r.units/rateMemory
	r.samples++
}

// Nanos returns the nanoseconds that a unit takes, or 0 if too little has been seen.
func (r *Rate) Nanos() float64 {
	if r.samples < minRateSamples || r.units <= 0 {
		return 0
	}
	return r.nanos / r.units
}

// Margin is how much later than forecast first tokens have come, at nearly the worst.
type Margin struct {
	errors [marginSamples]time.Duration
	next   int
	margin time.Duration
}

// Observe adds the error of one forecast.
func (m *Margin) Observe(late time.Duration) {
	m.errors[m.next], m.next = late, (m.next+1)%marginSamples
	var worst [marginMisses + 1]time.Duration // in falling order
	for _, e := range &m.errors {
		for i := 0; e > worst[marginMisses] && i < len(worst); i++ {
			if e > worst[i] {
				worst[i], e = e, worst[i]
			}
		}
	}
	m.margin = worst[marginMisses]
}

// Value is never negative, and 0 until something has been seen.
func (m *Margin) Value() time.Duration { return m.margin }

const (
	// crowdMemory is roughly how many answers a Crowding remembers, and minCrowdSamples how many it needs.
	crowdMemory, minCrowdSamples = 32, 8
	// minCrowd requests are always allowed.
	minCrowd = 2
	// slowFor is how long an answer near its objective is grounds for a limit.
	slowFor = 30 * time.Second
	// crowdErrors is how many mean errors an answer is aimed below its objective, so that about 3% are over.
	crowdErrors = 2.4
)

// Crowding learns how a target's time for each output token grows with the requests that it has in flight.
type Crowding struct {
	samples     int
	crowd, tpot float64 // decaying sums
	error       float64 // of the difference between an answer's time and what those two made of its crowd
	quickest    time.Duration
	triedEmpty  bool
	slowUntil   time.Duration
}

// Observe takes an answer's mean time for a token, its objective for that, and the requests in flight beside it.
func (c *Crowding) Observe(now, tpot, objective time.Duration, crowd float64) {
	if c.samples++; c.samples == 1 || tpot < c.quickest {
		c.quickest = tpot
	}
	c.triedEmpty = c.triedEmpty || crowd <= minCrowd
	c.crowd += crowd - c.crowd/crowdMemory
	c.tpot += float64(tpot) - c.tpot/crowdMemory
	c.error += math.Abs(float64(tpot)-crowd*c.tpot/c.crowd) - c.error/crowdMemory
	if tpot > objective || (now < c.slowUntil && near(tpot, objective)) {
		c.slowUntil = now + slowFor
	}
}

// Full reports whether one more request would put answers past the objective. That takes an answer that was past it.
// A target that has been tried nearly empty, and has never been well within the objective, gains nothing by a limit.
func (c *Crowding) Full(now, objective time.Duration, inFlight int) bool {
	if now >= c.slowUntil || c.samples < minCrowdSamples || inFlight < minCrowd || (c.triedEmpty && near(c.quickest, objective)) {
		return false
	}
	return float64(inFlight+1)*(c.tpot+crowdErrors*c.error) > c.crowd*float64(objective)
}

func near(tpot, objective time.Duration) bool { return tpot > objective-objective/4 }
