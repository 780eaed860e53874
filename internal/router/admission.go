package router

import (
	"time"

	"github.com/inferrail/inferrail/internal/router/admit"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// minTimedTokens is the shortest answer whose time for each token says more about its target than about one step.
const minTimedTokens = 8

// admission is a pool's memory of its tenants and its load.
type admission struct {
	shares                  admit.Shares
	pressure, pressureAside admit.Pressure
}

// conduct is what admission has seen of a target. Requests with plain terms teach it nothing.
type conduct struct {
	guests      admit.Guests
	margin      admit.Margin
	crowding    admit.Crowding
	queuesUntil time.Duration // it has been seen to queue, and is taken to until then
	restUntil   time.Duration // before which it takes no more from a tenant that must leave room

	// The time from one answer's end to the next, while the engine says that requests wait in it.
	turnover admit.Rate
	endedAt  time.Duration
}

// admitted is what a lease keeps for learning from its answer.
type admitted struct {
	prefiller      *target // nil if there is nothing to learn
	stream         bool
	tpot           time.Duration // the objective
	due, startedAt time.Duration // its first token, by the forecast and in fact
	crowd          int           // in flight at that moment, and 0 before it
}

// ask decides for a request as its tenant sees the queue. It changes nothing.
func (r *Router) ask(now time.Duration, req *Request, tenant *admit.Tenant, firstAt *target) (decision, error) {
	r.asker = tenant
	return r.decide(now, req, firstAt)
}

func tenantOf(req *Request) *admit.Tenant {
	return req.Pool.admission.shares.Find(req.Terms.Tenant, int(req.Terms.Priority)-int(Low))
}

// noteArrival learns from a request that has just been judged, whatever becomes of it.
func (r *Router) noteArrival(now time.Duration, d decision) {
	req, t := d.req, d.target
	if req.Trivial {
		return
	}
	if r.asker.Visit(now, req.Terms.Weight); r.exempt(req) {
		return
	}
	r.asker.Ask(now, d.price())
	t.guests.Note(now, r.asker)
	if t.Delay() > 0 || d.winner.EngineWaiting > 0 {
		t.queuesUntil = now + queuesFor
	}
	if req.Only == nil && len(req.Tried) == 0 { // the others see only a part of the pool
		pressure, busy := r.pressure(req)
		pressure.Observe(busy)
	}
}

// exempt reports whether a request is of no concern to admission, so that a gateway without it does none of its work.
func (r *Router) exempt(req *Request) bool {
	return req.Trivial || (req.Terms.plain() && r.asker.Alone())
}

// grant books a request and charges its tenant.
func (r *Router) grant(now time.Duration, d decision, waited time.Duration) *Lease {
	req, t := d.req, d.target
	if r.exempt(req) {
		return r.book(now, d, waited)
	}
	a := admitted{prefiller: t, stream: req.Stream, tpot: req.Terms.TPOT, due: now + t.forecast(now, d.price())}
	r.asker.Charge(now, d.price(), req.Prompt.Tokens)
	t.guests.Note(now, r.asker)
	t.tire(now, d.price())
	l := r.book(now, d, waited)
	l.admitted = a
	return l
}

// noteFirstToken and noteEnded follow the lease that answers a client. noteFirstToken may be repeated.
func (r *Router) noteFirstToken(now time.Duration, l *Lease) {
	if a := &l.admitted; a.stream && a.crowd == 0 {
		a.startedAt, a.crowd = now, l.leg.target.InFlight()
		a.prefiller.margin.Observe(now - a.due)
	}
}

func (r *Router) noteEnded(now time.Duration, l *Lease, outcome Outcome, usage fleet.Usage) {
	a, t := &l.admitted, l.leg.target
	if a.prefiller == nil || (outcome != Succeeded && outcome != Cancelled) {
		return
	}
	if load := t.Load(now); load == nil || load.Waiting == 0 {
		t.endedAt = 0
	} else {
		if t.endedAt > 0 {
			t.turnover.Observe(now-t.endedAt, 1)
		}
		t.endedAt = now
	}
	if a.tpot > 0 && a.crowd > 0 && usage.OutputTokens >= minTimedTokens {
		tpot := (now - a.startedAt) / time.Duration(usage.OutputTokens-1)
		t.crowding.Observe(now, tpot, a.tpot, float64(a.crowd+t.InFlight())/2)
	}
}
