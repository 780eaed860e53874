package router

import (
	"math"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// wanted says which replicas an offer includes.
type wanted struct {
	state         fleet.State
	calm, untried bool
}

// gather fills r.candidates with the best class of targets that has any.
func (r *Router) gather(now time.Duration, req *Request, targets []*target, firstAt *target) error {
	if req.Only != nil {
		return r.offerOnly(now, req, firstAt)
	}
	full := false
	offered := func(w wanted) bool {
		full = r.offer(now, req, targets, w, firstAt) || full
		return len(r.candidates) > 0
	}
	// A retry on a replica that is doing well adds to nobody's trouble, so it needs no budget.
	retry, budget := len(req.Tried) > 0, &req.Pool.budget
	if (retry || budget.low()) && offered(wanted{state: fleet.Usable, calm: true, untried: true}) {
		return nil
	}
	if retry && req.Charged && !budget.allows() {
		return ErrNoBudget
	}
	if offered(wanted{state: fleet.Usable, untried: true}) || offered(wanted{state: fleet.Silent, untried: true}) {
		return nil
	}
	if retry && !req.Elsewhere && (offered(wanted{state: fleet.Usable}) || offered(wanted{state: fleet.Silent})) {
		return nil
	}
	if full {
		return ErrFleetFull
	}
	// The others have gone down, and a replica in doubt is better than none.
	if offered(wanted{state: fleet.Ejected, untried: req.Elsewhere}) || offered(wanted{state: fleet.Doubtful, untried: req.Elsewhere}) {
		return nil
	}
	return ErrNoReplica
}

// gatherFit is gather for targets that the request can do without, so it stops short of those in any doubt.
func (r *Router) gatherFit(now time.Duration, req *Request, targets []*target, firstAt *target) bool {
	retry, budget := len(req.Tried) > 0, &req.Pool.budget
	if retry || budget.low() {
		r.offer(now, req, targets, wanted{state: fleet.Usable, calm: true, untried: true}, firstAt)
		if len(r.candidates) > 0 || retry && req.Charged && !budget.allows() {
			return len(r.candidates) > 0
		}
	}
	r.offer(now, req, targets, wanted{state: fleet.Usable, untried: true}, firstAt)
	return len(r.candidates) > 0
}

// offer fills r.candidates with the wanted targets, and reports whether it passed over a replica for being full.
func (r *Router) offer(now time.Duration, req *Request, targets []*target, w wanted, firstAt *target) (full bool) {
	r.candidates = slices.Grow(r.candidates[:0], len(targets))
	starting, refusing, outside := false, false, 0
	for _, t := range targets {
		if state := t.Replica.State(now, req.Stream); state != w.state {
			full = full || state == fleet.Full
		} else if (!w.calm || t.Replica.Calm(now)) && (!w.untried || !slices.Contains(req.Tried, t.Replica)) {
			r.candidates = r.candidates[:len(r.candidates)+1]
			c := &r.candidates[len(r.candidates)-1]
			r.describe(c, now, req, t, t != firstAt)
			starting, refusing, outside = starting || t.Replica.Share(now) < 1, refusing || t.Replica.Refusing(), outside+c.Outside
		}
	}
	if outside > 0 {
		r.guessOutsideLoad(now, outside)
	}
	if len(r.peers.heard) > 0 {
		r.guessUnheardLoad(now)
	}
	if refusing {
		r.rationRefusers(req.Pool)
	}
	if starting {
		r.spareStarters(now)
	}
	return full
}

// offerOnly offers the one replica that can answer the request, for as long as it can at all.
func (r *Router) offerOnly(now time.Duration, req *Request, firstAt *target) error {
	switch only := req.Only; {
	case !slices.Contains(req.Pool.replicas, only):
		return ErrOwnerLeft
	case !only.Alive(now):
		return ErrOwnerDown
	case only.AtCap(req.Stream):
		return ErrOwnerFull
	case len(req.Tried) > 0 && req.Elsewhere:
		return ErrNoReplica
	case len(req.Tried) > 0 && req.Charged && !req.Pool.budget.allows():
		return ErrNoBudget
	}
	r.candidates = slices.Grow(r.candidates[:0], len(req.Only.Targets))[:len(req.Only.Targets)]
	for i, own := range req.Only.Targets {
		t := r.targetOf(own)
		r.describe(&r.candidates[i], now, req, t, t != firstAt)
	}
	return nil
}

// guessOutsideLoad gives the candidates with no fresh report half of the others' mean, so that they are neither taken
// for idle nor starved.
func (r *Router) guessOutsideLoad(now time.Duration, total int) {
	known := 0
	for i := range r.candidates {
		if r.targets[r.candidates[i].Slot].Load(now) != nil {
			known++
		}
	}
	for i := range r.candidates {
		if c := &r.candidates[i]; r.targets[c.Slot].Load(now) == nil {
			c.Outside = total / (2 * known)
		}
	}
}

// rationRefusers holds the candidates that refuse everything to their turn. They never have a request in flight, so a
// policy would take them for the idlest.
func (r *Router) rationRefusers(pool *Pool) {
	turn := uint64(len(r.candidates))
	tooSoon := func(c policy.Candidate) bool {
		t := r.targets[c.Slot]
		return t.Replica.Refusing() && t.pickedIn == pool && pool.commits+1-t.pickedAt < turn
	}
	r.candidates = slices.DeleteFunc(r.candidates, tooSoon) // fewer than all can have been picked in less than a turn
}

// spareStarters withdraws the candidates in their slow start that have their share of an established one's load. An
// empty replica looks cheapest to every request at once, and its first ones are slow. It keeps the conversations that it has.
func (r *Router) spareStarters(now time.Duration) {
	share := func(c *policy.Candidate) float64 { return r.targets[c.Slot].Replica.Share(now) }
	peers, load, bestMatch := 0, 0, 0
	for i := range r.candidates {
		if c := &r.candidates[i]; share(c) == 1 {
			peers, load, bestMatch = peers+1, load+c.InFlight+c.Waiting, max(bestMatch, c.Match[kv.GPU])
		}
	}
	if peers == 0 {
		return
	}
	r.candidates = slices.DeleteFunc(r.candidates, func(c policy.Candidate) bool {
		s := share(&c)
		return s < 1 && c.Match[kv.GPU] <= bestMatch && float64(c.InFlight+c.Waiting) >= math.Ceil(s*(1+float64(load)/float64(peers)))
	})
}
