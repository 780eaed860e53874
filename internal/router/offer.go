package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Offer is what a policy was shown for a request, and what it made of that. It is the caller's once the lease is.
type Offer struct {
	View       policy.Request
	Candidates []policy.Candidate // with the policy's reasoning written into them
	Targets    []Offered          // one for each of them
	Choice     policy.Choice
	Waited     time.Duration // in the queue, before this last look
}

// Offered names a candidate.
type Offered struct {
	Replica *fleet.Replica // outside the router, only its ID may be read
	Rank    int            // -1 if the replica has only one
}

// Estimate is a candidate's predicted time to first token: its policy's, or at the model's prices if that makes none.
func (o *Offer) Estimate(candidate int) policy.Estimate { return estimateOf(&o.Candidates[candidate]) }

func estimateOf(c *policy.Candidate) policy.Estimate {
	if c.Estimate != (policy.Estimate{}) {
		return c.Estimate
	}
	return policy.Estimate{Queue: c.Queued, Prefill: c.Prefill, Tier: c.Load}
}

// fillOffer gives o the candidates of the latest decision, and takes its old ones as memory for the next.
func (r *Router) fillOffer(o *Offer, d decision, waited time.Duration) {
	o.View, o.Choice, o.Waited = r.view, d.Choice, waited
	o.Candidates, r.candidates = r.candidates, o.Candidates[:0]
	o.Targets = slices.Grow(o.Targets[:0], len(o.Candidates))[:len(o.Candidates)]
	for i := range o.Targets {
		o.Targets[i] = r.targets[o.Candidates[i].Slot].name
	}
}
