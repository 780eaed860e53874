package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/index"
)

// Lease is a request's place on a target, from booking until Done. Its exported fields never change.
type Lease struct {
	Replica *fleet.Replica
	Rank    int // -1 if the replica has only one
	// CachedTokens is what the index predicts there, in any tier, from keys of the prompt's own kind.
	CachedTokens int
	// Prefill is the other leg of a split request, and otherwise nil.
	Prefill *Lease

	admitted admitted
	decode   *Lease // the lease whose Prefill this is
	leg      leg
	done     bool
}

// leg is what a lease holds on one target.
type leg struct {
	target *target
	work   fleet.Work

	// Once it has ended: whether the engine gave output for it, and whether its prompt is taken to be cached.
	served, computed bool
}

// Outcome is how an attempt ended.
type Outcome uint8

// The outcomes.
const (
	// Succeeded is a whole answer.
	Succeeded Outcome = iota
	// Cancelled is a client that left. The engine keeps what it had computed by then.
	Cancelled
	// Refused is a working engine saying no to the request. That ejects nobody.
	Refused
	// Busy is an engine that lacks room. It stays in rotation, but retries go elsewhere.
	Busy
	// Failed counts towards the replica's ejection.
	Failed
	// Unreachable is a closed port. The replica is out until it passes a probe.
	Unreachable
)

// String returns the outcome's public name.
func (o Outcome) String() string {
	return [...]string{Succeeded: "succeeded", Cancelled: "cancelled", Refused: "refused", Busy: "busy", Failed: "failed", Unreachable: "unreachable"}[o]
}

func (r *Router) book(now time.Duration, d decision, waited time.Duration) *Lease {
	req, pool := d.req, d.req.Pool
	if req.Offer != nil {
		r.fillOffer(req.Offer, d, waited)
	}
	if !d.byLoad {
		req.arm().policy.Commit(&r.view, d.winner)
	}
	pool.commits++
	if r.atWork = true; len(req.Tried) == 0 {
		pool.budget.deposit(r.config.RetryBudgetPercent)
	} else if req.Charged {
		pool.budget.withdraw()
	}
	if req.Split != SplitNever {
		pool.sides.decodesAlone = req.Split == SplitIfWorthIt
	}
	work := fleet.Work{
		Price: d.price(), Tokens: req.Prompt.Tokens - slices.Max(d.winner.Match[:]),
		Stream: req.Stream, MaxOutput: req.MaxOutput, Trivial: req.Trivial,
	}
	if d.decoder != nil {
		return r.bookLegs(now, d, work)
	}
	return r.start(now, req, d.target, work)
}

// start puts work for the request that was last looked up on a target.
func (r *Router) start(now time.Duration, req *Request, t *target, work fleet.Work) *Lease {
	prompt, serial := req.Prompt, req.Pool.commits
	t.pickedAt, t.pickedIn = serial, req.Pool
	if work.Remote {
		serial = index.Uncounted
	}
	var own kv.Match
	r.predict(&own, t, prompt)
	l := &Lease{Replica: t.Replica, Rank: t.ShownRank(), CachedTokens: slices.Max(own[:]), leg: leg{target: t, work: work}}
	t.Start(now, &l.leg.work, prompt, l.CachedTokens, serial)
	if t.Mirrors(prompt) {
		t.Promise(&l.leg.work, prompt, r.mirroredAt(t.Cache.Slot()))
	}
	if r.peers.self != "" && !work.Trivial {
		r.peers.outbox.add(l, prompt)
	}
	return l
}

// FirstToken reports a stream's first event, or the head of an answer that is not streamed. On either leg of a split
// request it shows that the prefill is over.
func (r *Router) FirstToken(now time.Duration, l *Lease) {
	if l.done {
		return
	}
	if l.decode != nil {
		l.decode.leg.target.HandOver(now, &l.decode.leg.work)
	} else {
		r.noteFirstToken(now, l)
	}
	l.leg.target.FirstToken(now, &l.leg.work)
	if l.Prefill != nil && l.leg.work.Stream { // the head of a whole answer comes too late to time a prefill by
		r.FirstToken(now, l.Prefill)
	}
	r.release(now, l.leg.target)
}

// Ending is what the end of a lease has shown.
type Ending struct {
	// Repeated says that the replica had failed just before this failure, which is thus unlikely to be the request's fault.
	Repeated bool
	Ejection time.Duration // not 0 if the replica has just been ejected
}

// Done ends a lease, and its prefill leg as Cancelled if that is still open. Later calls do nothing.
func (r *Router) Done(now time.Duration, l *Lease, outcome Outcome, usage fleet.Usage) (e Ending) {
	if l.done {
		return e
	}
	if l.decode != nil && outcome == Succeeded {
		r.FirstToken(now, l)
	}
	if l.done = true; l.decode == nil {
		r.noteEnded(now, l, outcome, usage)
	}
	t, work := l.leg.target, &l.leg.work
	served := work.Answered() || outcome == Succeeded || l.decode != nil && l.decode.leg.served
	l.leg.served, l.leg.computed = served, served || (outcome == Cancelled && t.Prefilled(now, work))
	t.End(now, work, l.leg.computed, served)

	switch outcome {
	case Succeeded, Cancelled:
		if served && !work.Trivial { // many clients hang up as soon as they have what they want
			t.Replica.Succeeded()
			t.Audit(now, work, usage)
		}
	case Busy:
		t.Replica.Overloaded(now)
	case Failed:
		if e.Repeated = t.Replica.Failing(); t.Replica.Faulted(now) && r.mayEject(now, t.Replica) {
			e.Ejection = t.Replica.Eject(now, 0)
		}
	case Unreachable:
		t.Replica.Probed(now, fleet.Closed, r.atWork)
	case Refused:
		t.Replica.Refused()
	}
	if l.Prefill != nil {
		r.Done(now, l.Prefill, Cancelled, fleet.Usage{})
	}
	r.release(now, t)
	return e
}
