package router

import (
	"cmp"
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Status is a replica as the router sees it, summed over its targets. Its work is this gateway's alone, so that it can be
// summed over gateways.
type Status struct {
	State             fleet.State
	Up, Cordoned      bool
	Ejections         int // so far
	EjectedFor        time.Duration
	Share             float64 // below 1 during its slow start
	InFlight, Waiting int
	Queued            time.Duration    // the price of the prefill that it has yet to do
	WaitingPrice      time.Duration    // that of the requests which wait for it in the router
	Backlog           time.Duration    // both together, at the speed that it has been seen to work
	InFlightTokens    int              // the distinct prompt tokens of its requests, and of other gateways'
	Reports           []Report         // one for each target that has made any
	Holdings          []fleet.Holdings // one for each target
}

// Report is a target's last account of its load.
type Report struct {
	fleet.Load
	Rank    int
	Age     time.Duration
	Fresh   bool
	Outside int
}

// Status describes a replica.
func (r *Router) Status(now time.Duration, replica *fleet.Replica) Status {
	s := Status{
		State: replica.State(now, true), Up: replica.Up(), EjectedFor: replica.EjectedFor(now), Share: replica.Share(now),
		InFlight: replica.InFlight(), Cordoned: replica.Cordoned(), Ejections: replica.Ejections(),
	}
	if replica.Removed() {
		return s
	}
	for _, t := range replica.Targets {
		t, queued := r.targetOf(t), t.OwnQueued(now)
		s.Queued += queued
		s.Waiting += t.waiting
		s.WaitingPrice += t.waitingPrice
		s.Backlog += cost.Scale(queued+t.waitingPrice, cmp.Or(t.Pace(now), 1))
		s.InFlightTokens += t.Cache.PinnedTokens()
		s.Holdings = append(s.Holdings, t.Holdings())
		if load, age, ok := t.LastReport(now); ok {
			s.Reports = append(s.Reports, Report{Load: load, Rank: t.Rank, Age: age, Fresh: t.Load(now) != nil, Outside: t.Outside()})
		}
	}
	return s
}

// SharedIndexBytes estimates the memory of the indexes, but for the part that each target's Holdings gives.
func (r *Router) SharedIndexBytes() int {
	return r.index.Bytes() + r.outlines.Bytes() + r.mirrors.Bytes()
}
