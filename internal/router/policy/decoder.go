package policy

import (
	"cmp"

	"github.com/inferrail/inferrail/internal/router/cost"
)

// The constants of the choice of a decode replica. docs/routing.md gives the rule as a whole.
const (
	// idleBatch is the batch of an empty target. It keeps one request from outweighing everything else.
	idleBatch = 4
	// transferWeight is how much dearer a target is for lacking the whole prompt.
	transferWeight = 0.25
	// roomyShare is how full a target's KV memory may get with prompts; the rest is for their answers.
	roomyShare = 0.95
)

// PickDecoder chooses where an answer is generated, whatever the pool's policy. A step takes longer with each sequence
// and with the KV that they hold, so it is by those, among the candidates with room for the prompt. Holding some of the
// prompt already counts a little: less has to be sent, and perhaps nothing has to be computed elsewhere.
func PickDecoder(req *Request, candidates []Candidate) Choice {
	choice := Choice{KVWaived: true}
	for i := range candidates {
		c := &candidates[i]
		capacity := float64(max(c.CacheTokens, 1))
		fill := max(float64(c.PinnedTokens)/capacity, c.KVUsage) + float64(c.UnpinnedTokens)/capacity
		if c.Guard = ""; fill > roomyShare {
			c.Guard = KVPressure
		} else {
			choice.KVWaived = false
		}
		batch := float64(idleBatch + c.InFlight + c.Waiting + c.Outside)
		c.Score = int64(min(1e6*batch*(1+fill)*(1+transferWeight*(1-cachedShare(req, c))), 1<<62))
		pace := cmp.Or(c.Pace, 1)
		c.Estimate = Estimate{Queue: cost.Scale(c.Queued, pace), Prefill: cost.Scale(c.Prefill, pace), Tier: c.Load}
	}
	for i := 0; choice.KVWaived && i < len(candidates); i++ {
		candidates[i].Guard = ""
	}
	choice.Winner = lowest(req, candidates, noiseShift)
	return choice
}
