package router

import (
	"errors"
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
)

// ErrObjective is what a *Shed wraps.
var ErrObjective = errors.New("the fleet is too busy to give a first token within the TTFT objective")

// Shed is the rejection of a request that cannot meet its objective.
type Shed struct{ RetryAfter time.Duration }

func (*Shed) Error() string { return ErrObjective.Error() }
func (*Shed) Unwrap() error { return ErrObjective }

// Priority is a class of requests. A higher one is served sooner and refused later.
type Priority int8

// The classes.
const (
	Low Priority = iota - 1
	Normal
	High
)

// Terms is whose a request is, and what it is owed. With the zero value all requests are alike and none is shed.
type Terms struct {
	Tenant    uint64 // a digest of its name, or 0
	Weight    int    // the tenant's share of the queue; 0 is 1
	Priority  Priority
	Objective time.Duration // for the time to first token; 0 is none
	Elapsed   time.Duration // the part of that which has passed before this call
	TPOT      time.Duration // the objective for the mean time of each later token; 0 is none
}

// admission is a pool's memory of its tenants and its promises.
type admission struct{}

// admitted is a lease's part in that.
type admitted struct{}

// noteBooked, noteFirstToken and noteDone follow the lease that answers a client. noteFirstToken may be repeated.
func (r *Router) noteBooked(time.Duration, decision, *Lease, time.Duration) {}
func (r *Router) noteFirstToken(time.Duration, *Lease)                      {}
func (r *Router) noteDone(time.Duration, *Lease, Outcome)                   {}

func (r *Router) noteEnded(time.Duration, *Lease, Outcome, fleet.Usage) {}

// waitersAhead counts and prices the waiters at a target that the request being decided would have to let go first.
func (r *Router) waitersAhead(t *target) (int, time.Duration) { return t.waiting, t.waitingPrice }

// confine withdraws the candidates that are set aside for other tenants than the request's.
func (r *Router) confine(*Request) {}
