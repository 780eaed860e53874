package router

import (
	"cmp"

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
