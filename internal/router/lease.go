package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Lease is a request's place on a target, from booking until Done. Its exported fields never change.
type Lease struct {
	Replica *fleet.Replica
	// CachedTokens is what the index predicts there from keys of the prompt's own kind.
	CachedTokens int
	// Alternatives says that a retry had, at the time, a usable replica that no attempt has gone to.
	Alternatives bool

	leg  leg
	done bool
}

// leg is what a lease holds on one target.
type leg struct {
	target *target
	work   fleet.Work
}

// Outcome is how an attempt ended.
type Outcome uint8

// The outcomes.
const (
	// Succeeded is a whole answer.
	Succeeded Outcome = iota
	// Cancelled is a client that left. The engine keeps what it had computed by then.
	Cancelled
	// Refused is a working engine saying no, to the request or for lack of room. It counts against nobody.
	Refused
	// Failed counts towards the replica's ejection.
	Failed
	// Unreachable is a closed port. The replica is out until it passes a probe.
	Unreachable
)

func (r *Router) book(now time.Duration, d decision) *Lease {
	t, prompt, pool := d.target, d.req.Prompt, d.req.Pool
	pool.policy.Commit(&r.view, d.winner)
	pool.commits++
	l := &Lease{
		Replica:      t.Replica,
		CachedTokens: t.Reusable(int(r.blocks[d.winner.Slot].Held)*prompt.BlockTokens, prompt.Tokens),
		Alternatives: d.untried > len(t.Replica.Targets),
		leg: leg{t, fleet.Work{
			Price: d.winner.Prefill + d.winner.Load, Tokens: prompt.Tokens - d.winner.Match[kv.GPU], Stream: d.req.Stream,
		}},
	}
	t.Start(now, &l.leg.work, prompt, pool.commits)
	return l
}

// FirstToken reports a stream's first event, or the head of an answer that is not streamed.
func (r *Router) FirstToken(now time.Duration, l *Lease) {
	if l.done {
		return
	}
	l.leg.target.FirstToken(now, &l.leg.work)
	r.release(now, l.leg.target)
}

// Done ends a lease; later calls do nothing. If it ejected the replica, it returns for how long.
func (r *Router) Done(now time.Duration, l *Lease, outcome Outcome) (ejection time.Duration) {
	if l.done {
		return 0
	}
	l.done = true
	t := l.leg.target
	answered := l.leg.work.Answered()
	t.End(now, &l.leg.work, answered || outcome == Succeeded || (outcome == Cancelled && t.Prefilled(now, &l.leg.work)))

	switch outcome {
	case Succeeded, Cancelled:
		if answered || outcome == Succeeded { // many clients hang up as soon as they have what they want
			t.Replica.Succeeded()
		}
	case Failed:
		if t.Replica.Faulted(now) && r.mayEject(now, t.Replica) {
			ejection = t.Replica.Eject(now)
		}
	case Unreachable:
		t.Replica.Probed(fleet.Closed)
	case Refused:
	}
	r.release(now, t)
	return ejection
}

// mayEject keeps a request that breaks every engine from emptying a pool: of the replicas that pass their probes, no
// model loses more than MaxEjectionPercent.
func (r *Router) mayEject(now time.Duration, replica *fleet.Replica) bool {
	for _, pool := range r.pools {
		if !slices.Contains(pool.replicas, replica) {
			continue
		}
		up, ejected := 0, 1
		for _, other := range pool.replicas {
			if other.Up() {
				up++
				if !other.InRotation(now) {
					ejected++
				}
			}
		}
		if ejected*100 > up*r.config.Health.MaxEjectionPercent {
			return false
		}
	}
	return true
}
