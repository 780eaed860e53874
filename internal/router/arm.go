package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Arm is a policy with its settings and its memory. A pool may be routed by several, each for a share of its requests.
type Arm struct {
	name     string
	settings policy.Settings
	policy   policy.Policy
	cost     cost.Model
}

// NewArm returns an arm. It takes over the memory of previous, which may be nil, if that is the same policy and none of
// the settings that it reads has changed.
func NewArm(name string, settings policy.Settings, previous *Arm) (*Arm, error) {
	a := &Arm{name: name, settings: settings.ReadBy(name), cost: settings.Cost}
	if previous != nil && previous.name == name && previous.settings == a.settings {
		a.policy = previous.policy
		return a, nil
	}
	var err error
	a.policy, err = policy.New(name, settings)
	return a, err
}

// Policy returns the name of the arm's policy. It may be called at any time, from any goroutine.
func (a *Arm) Policy() string { return a.name }

// Offer is a copy of what a policy was shown for a request, and of what it made of that.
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
