package router

import (
	"time"

	"github.com/inferrail/inferrail/internal/router/admit"
	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// queuesFor is how long a target that has been seen to queue is taken to do so.
	queuesFor = 10 * time.Second
	// Where it meets another tenant, one that floods may fill floodKV of the KV memory and floodDuty of the time.
	floodKV, floodDuty = 0.8, 0.7
	// maxRest is the longest that a target is left idle to make up for a busy spell.
	maxRest = 500 * time.Millisecond
)

// opensAt is the target's OpensAt, and later than that for a request whose terms hold it to more.
func (t *target) opensAt(now time.Duration, req *Request, tenant *admit.Tenant, kvTokens int) time.Duration {
	at := t.OpensAt(now, kvTokens)
	if at > now || req.Terms.plain() || t.InFlight() == 0 {
		return at
	}
	if req.Terms.TPOT > 0 && t.crowding.Full(now, req.Terms.TPOT, t.InFlight()) {
		return fleet.Never
	}
	if !req.Pool.admission.pressure.Lately() || (now >= t.queuesUntil && t.waiting == 0) || !tenant.Behind(now) {
		return at
	}
	// What has been sent can no longer be passed, so a tenant that has had more than another keeps its backlog here.
	if t.Stocked(now) {
		return fleet.Never
	}
	if !tenant.Floods() || !t.guests.Outrank(now, tenant) {
		return at
	}
	if t.KVShare(now, kvTokens) > floodKV {
		return fleet.Never
	}
	return max(now, t.restUntil)
}

// tire notes prefill that is about to be sent, and the rest that it earns.
func (t *target) tire(now, price time.Duration) {
	queued, _ := t.Queued(now)
	earned := max(t.restUntil, now) + cost.Scale(t.Takes(price), 1/floodDuty)
	t.restUntil = min(earned, now+cost.Scale(t.Takes(queued+price), 1/floodDuty)+maxRest)
}

// confine withdraws the candidates that are set aside for other tenants than the request's.
func (r *Router) confine(req *Request) {
	if n := len(r.candidates); r.asker.Floods() && req.Only == nil && len(req.Tried) == 0 && !req.Trivial {
		r.candidates = r.candidates[:n-req.Pool.admission.shares.Aside(n)]
	}
}
