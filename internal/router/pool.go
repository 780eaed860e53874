package router

import (
	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Pool is the replicas that serve one model. A router adopts one at the first SetMembers. The zero value has no policy of
// its own, so each of its requests must name an arm.
type Pool struct {
	arm      *Arm
	replicas []*fleet.Replica
	targets  []*target
	sides    sides
	commits  uint64
	budget   budget

	admission admission
}

// NewPool returns an empty pool with a policy for the requests that name no arm.
func NewPool(policyName string, settings policy.Settings) (*Pool, error) {
	arm, err := NewArm(policyName, settings, nil)
	if err != nil {
		return nil, err
	}
	return &Pool{arm: arm}, nil
}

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
