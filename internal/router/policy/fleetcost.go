package policy

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
)

// The constants of fleet_cost. docs/routing.md gives the rule as a whole.
const (
	// missWeight charges prefill for the work it takes from everyone else, and for what it evicts.
	missWeight = 32
	// freeWait is the queued prefill that costs a newcomer nothing. A target in a long prefill has few answers left to
	// stall, so it is a good place to be once that ends; only a longer wait outweighs that.
	freeWait = 3 * time.Second
	// idleCrowd is the crowd of an empty target. It keeps one or two requests from costing a conversation its cache.
	idleCrowd = 12
	// stallWeight is what a request adds to the crowd, beyond itself, until it has its first token.
	stallWeight = 2
	// patience orders the queue: a request lets cheaper ones pass for this many times its own prefill.
	patience = 100
	// noiseShift makes scores within about 3% ties. Without it the few tokens that a chat template puts before every
	// prompt would draw all cold traffic to the first idle replica that served any.
	noiseShift = 5
	// paceNoise is the ratio within which two targets count as equally fast.
	paceNoise = 1.15
	// manyBranches is how many conversations make a prefix a shared one, whatever their size.
	manyBranches = 32
)

// fleetCost picks the target where a request costs the whole fleet least, and has it wait for that one.
type fleetCost struct{ forgetful }

func (fleetCost) Pick(req *Request, candidates []Candidate) Choice {
	poolPace, ceiling := meanPace(candidates), sharedPrice(req, candidates)
	cheapest := candidates[0].Prefill
	for i := range candidates {
		c := &candidates[i]
		pace := poolPace
		if c.Pace > 0 {
			pace = min(max(poolPace, c.Pace/paceNoise), c.Pace*paceNoise)
		}
		e := Estimate{Queue: cost.Scale(c.Queued, pace), Prefill: cost.Scale(min(c.Prefill, ceiling), pace), Tier: c.Load}
		c.Estimate, c.Score = e, FleetScore(e, c)
		cheapest = min(cheapest, c.Prefill+c.Load)
	}
	choice := Choice{Winner: lowest(req, candidates, noiseShift), Patient: true, Yield: cost.Scale(cheapest, patience*poolPace)}
	if candidates[choice.Winner].Prefill > ceiling {
		choice.Steer = HotPrefix
	}
	return choice
}

// FleetScore is fleet_cost's price, in nanoseconds, for adding work to a candidate: the work, times the square of the
// crowd that it would hold up. It is a square because each of them is the nearer to its limit, the more there are.
func FleetScore(e Estimate, c *Candidate) int64 {
	work := float64(max(e.Queue-freeWait, 0)) + missWeight*float64(e.Prefill+e.Tier)
	crowd := float64(idleCrowd + c.InFlight + c.Waiting + c.Outside + stallWeight*(c.Prefilling+min(c.Outside, c.EngineWaiting)))
	if score := work * crowd * crowd * (1.0 / idleCrowd / idleCrowd); score < 1<<62 {
		return int64(score)
	}
	return 1 << 62
}

// meanPace is the pace of the pool, which stands in for that of a target with none of its own.
func meanPace(candidates []Candidate) float64 {
	measured, speed := 0.0, 0.0
	for i := range candidates {
		if pace := candidates[i].Pace; pace > 0 {
			measured, speed = measured+1, speed+1/pace
		}
	}
	if measured == 0 {
		return 1
	}
	return measured / speed
}

// sharedPrice is the most that a candidate is charged for this prefill. A prefix deserves the same share of the
// targets as it has of the traffic. While it has fewer, a miss on it is paid once for all who will follow, so a
// conversation that opens with it is priced everywhere as though it were cached.
func sharedPrice(req *Request, candidates []Candidate) time.Duration {
	const unlimited = time.Duration(1<<63 - 1)
	trunk := req.Trunk
	if trunk.Branches == 0 || (trunk.Branches < manyBranches && trunk.AddedTokens < candidates[0].CacheTokens/2) {
		return unlimited
	}
	holders, price := 0, unlimited
	for i := range candidates {
		// Half is enough, since a target may round the prefix down to larger blocks.
		if c := &candidates[i]; 2*c.Match[kv.GPU] > trunk.Blocks*req.Prompt.BlockTokens {
			holders, price = holders+1, min(price, c.Prefill)
		}
	}
	if float64(holders)+0.5 > trunk.Share*float64(len(candidates)) {
		return unlimited
	}
	return price
}
