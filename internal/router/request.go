package router

import (
	"cmp"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Request is one attempt's question. The router reads it until it has answered with a lease or a rejection.
type Request struct {
	Pool    *Pool
	Arm     *Arm // nil for the pool's own
	Prompt  *kv.Prompt
	Session uint64 // a digest of the conversation's name, or 0
	Stream  bool
	// MaxOutput is the most tokens that the answer can have, or 0 if that is not known.
	MaxOutput int
	// Trivial says that the engine answers without running its model. Such a request never waits, and its answer is no
	// sign of life.
	Trivial bool
	// Only is set if no other replica can answer. A cordon or an ejection does not keep the request from it.
	Only *fleet.Replica

	// Tried lists the replicas of earlier attempts. They are offered again if no other is usable, unless Elsewhere.
	Tried     []*fleet.Replica
	Elsewhere bool
	// Charged says that the last attempt put load on an engine, so that this one comes out of the retry budget.
	Charged bool

	Terms Terms
	Split Split

	// Offer, if set, is filled in along with the lease.
	Offer *Offer
}

func (req *Request) arm() *Arm { return cmp.Or(req.Arm, req.Pool.arm) }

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

// plain reports whether the terms ask for nothing.
func (t *Terms) plain() bool {
	return t.Tenant == 0 && t.Priority == Normal && t.Objective <= 0 && t.TPOT <= 0
}
