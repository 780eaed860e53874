package policy

import (
	"math"
	"math/bits"

	"github.com/inferrail/inferrail/internal/router/cost"
)

const (
	// missWeight charges a miss for the work it takes from everyone else, beyond its own wait.
	missWeight = 8
	// stallWeight is how many decoding requests one request in prefill counts as.
	stallWeight = 8
	// noiseShift makes scores within about 3% ties. Without it the few tokens that a chat template puts before every
	// prompt would draw all cold traffic to the first idle replica that served any.
	noiseShift = 5
)

// fleetCost picks the target where a request costs the whole fleet least, and has it wait for that one.
type fleetCost struct {
	forgetful
	cost cost.Model
}

func (fleetCost) Pick(req *Request, candidates []Candidate) Choice {
	for i := range candidates {
		c := &candidates[i]
		c.Estimate = Estimate{Queue: c.Queued, Prefill: c.Prefill, Tier: c.Load}
		c.Score = FleetScore(c.Estimate, c)
	}
	return Choice{Winner: lowest(req, candidates, noiseShift), Patient: true}
}

// FleetScore is fleet_cost's price, in nanoseconds, for adding work to a candidate: the work, times the requests that
// it would hold up.
func FleetScore(e Estimate, c *Candidate) int64 {
	work := e.Queue + missWeight*(e.Prefill+e.Tier)
	over, score := bits.Mul64(uint64(work), uint64(1+c.InFlight+c.Waiting+stallWeight*c.Prefilling))
	if over != 0 || score > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(score)
}
