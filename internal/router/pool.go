package router

import (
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
