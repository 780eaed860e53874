package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	defaultCV    = 4
	minCV, maxCV = 0.01, 20

	// rampSwing is how far a diurnal rate strays from its mean, either way.
	rampSwing = 0.5
	// rampRise is where in a run the rate rises through its mean. That is the middle of the usual warm-up, so what is
	// measured has the mean rate too, and holds both the peak and the trough.
	rampRise = 0.1
)

// arrivals is how requests, or the starts of conversations, are spread over a run.
type arrivals struct {
	cv      float64 // of Gamma gaps; 0 is Poisson
	diurnal bool
}

// with applies a spec's choices to a workload's own.
func (a arrivals) with(s Spec) (arrivals, error) {
	switch strings.ToLower(s.Arrivals) {
	case "":
	case "poisson":
		if s.CV != 0 {
			return a, fmt.Errorf("a cv of %v needs gamma arrivals; poisson's is always 1", s.CV)
		}
		a.cv = 0
	case "gamma":
		a.cv = defaultCV
	default:
		return a, fmt.Errorf("arrivals are poisson or gamma, not %q", s.Arrivals)
	}
	if s.CV != 0 {
		if !(s.CV >= minCV && s.CV <= maxCV) {
			return a, fmt.Errorf("the cv must be from %v to %v, not %v", minCV, maxCV, s.CV)
		}
		a.cv = s.CV
	}
	switch ramp := strings.ToLower(s.Ramp); ramp {
	case "":
	case "diurnal", "none":
		a.diurnal = ramp == "diurnal"
	default:
		return a, fmt.Errorf("the ramp is diurnal or none, not %q", s.Ramp)
	}
	return a, nil
}

func (a arrivals) String() string {
	text := "poisson"
	if a.cv != 0 {
		text = fmt.Sprintf("gamma, cv %v", a.cv)
	}
	if a.diurnal {
		text += ", diurnal"
	}
	return text
}

func runLength(rate float64, count int) time.Duration {
	return time.Duration(float64(count) / rate * float64(time.Second))
}

// times returns n rising times within a run. The gaps are scaled to fill it, so a run offers its nominal rate exactly
// and seeds differ only in how requests bunch. Exponential gaps so scaled are still a Poisson process, given its count.
func (a arrivals) times(n int, length time.Duration, seed uint64) []time.Duration {
	source := rand.NewPCG(seed, arrivalStream)
	gap := rand.New(source).ExpFloat64
	if a.cv != 0 {
		gap = distuv.Gamma{Alpha: 1 / (a.cv * a.cv), Beta: 1, Src: source}.Rand
	}
	sums := make([]float64, n+1)
	total := 0.0
	for i := range sums {
		total += gap()
		sums[i] = total
	}
	total = max(total, math.SmallestNonzeroFloat64) // a few very bursty gaps can all be 0

	times := make([]time.Duration, n)
	position := 0.0
	for i := range times {
		if share := sums[i] / total; a.diurnal {
			position = max(position, rampPosition(share, position))
		} else {
			position = share
		}
		times[i] = min(time.Duration(position*float64(length)), length-1)
	}
	return times
}

// rampPosition finds how far into a run a share of its requests have arrived, when the rate is one period of a sine.
// It takes Newton's steps from a guess.
func rampPosition(share, x float64) float64 {
	const turn = 2 * math.Pi
	atStart := math.Cos(turn * rampRise)
	for range 50 {
		sin, cos := math.Sincos(turn * (x - rampRise))
		step := (x + rampSwing/turn*(atStart-cos) - share) / (1 + rampSwing*sin)
		// Longer steps can leap back and forth over the answer.
		if x -= min(max(step, -0.1), 0.1); math.Abs(step) < 1e-6 {
			break
		}
	}
	return x
}
