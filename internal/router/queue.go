package router

import (
	"container/heap"
	"container/list"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/admit"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// rescoreEvery is how often a waiter's target is chosen afresh.
	rescoreEvery = 100 * time.Millisecond
	// However long the queue, rescoreGap bounds how many of those a second takes, and rescoresPerTick one call.
	rescoreGap      = time.Millisecond
	rescoresPerTick = 8
)

// ErrQueueWait is the rejection of a waiter that has reached MaxQueueWait. It counts as an ErrQueueFull.
var ErrQueueWait error = queueWaitError{}

type queueWaitError struct{}

func (queueWaitError) Unwrap() error { return ErrQueueFull }
func (queueWaitError) Error() string {
	return "it waited routing.queue.max_wait for its tenant's share of the fleet"
}

// Ticket is a request that waits for a target to open. It comes out of Ready with a Lease or an Err.
type Ticket struct {
	Lease *Lease
	Err   error

	req       *Request
	tenant    *admit.Tenant
	inBacklog *list.Element
	arrived   time.Duration
	turn      time.Duration // its place in the order
	expires   time.Duration

	// Where it waits; target is nil once it does not.
	target    *target
	price     time.Duration
	kvTokens  int
	lane      *lane
	since     time.Duration // when it came to that lane
	position  int           // in lane.waiters
	rescoreAt time.Duration
	inRound   *list.Element
}

// queue is one order kept in pieces, by target, so that an event looks only at the first waiter of one of them.
type queue struct {
	targets  []*target // those with waiters
	round    list.List // of every waiting *Ticket, by rescoreAt
	ready    []*Ticket
	backlogs []*backlog // of the tenants with waiters
}

// Ready returns the tickets that have been answered since the last call. The slice is valid until the next call to the
// router.
func (r *Router) Ready() []*Ticket {
	ready := r.queue.ready
	r.queue.ready = ready[:0]
	return ready
}

// Deadline returns when Tick is next due, if anything waits.
func (r *Router) Deadline() (time.Duration, bool) {
	if r.queue.round.Len() == 0 {
		return 0, false
	}
	deadline := r.queue.round.Front().Value.(*Ticket).rescoreAt
	for _, t := range r.queue.targets {
		deadline = min(deadline, t.recheckAt)
	}
	return deadline, true
}

// Tick lets time pass for the requests that wait.
func (r *Router) Tick(now time.Duration) {
	r.advance(now)
	for range rescoresPerTick {
		front := r.queue.round.Front()
		if front == nil || front.Value.(*Ticket).rescoreAt > now {
			return
		}
		ticket := front.Value.(*Ticket)
		left := ticket.target
		r.reconsider(now, ticket)
		r.release(now, left)
	}
}

// Cancel withdraws a ticket. If it has just been granted, its lease is freed.
func (r *Router) Cancel(now time.Duration, ticket *Ticket) {
	if t := ticket.target; t != nil {
		r.unpark(now, ticket)
		r.queue.forget(ticket)
		r.release(now, t)
	} else if ticket.Lease != nil {
		r.Done(now, ticket.Lease, Refused, fleet.Usage{}) // no engine ever saw it
	}
}

// advance serves the targets that time alone has opened.
func (r *Router) advance(now time.Duration) {
	for {
		i := slices.IndexFunc(r.queue.targets, func(t *target) bool { return t.recheckAt <= now })
		if i < 0 {
			return
		}
		r.release(now, r.queue.targets[i])
	}
}

// release gives a target's waiters another pick, in order, for as long as it is open to them or out of rotation.
func (r *Router) release(now time.Duration, t *target) {
	for t.waiting > 0 {
		first := r.recheck(now, t)
		if t.recheckAt > now && t.Replica.Sound(now) {
			return
		}
		r.reconsider(now, first)
	}
}

// recheck works out when the target opens to its first waiter, and returns that one.
func (r *Router) recheck(now time.Duration, t *target) *Ticket {
	first := t.first()
	t.recheckAt = t.opensAt(now, first.req, first.tenant, first.kvTokens)
	if r.owedElsewhere(t, first.tenant, first.turn) {
		t.recheckAt = fleet.Never // until the next news
	}
	return first
}

func (r *Router) reconsider(now time.Duration, ticket *Ticket) {
	var firstAt *target
	if ticket.target.first() == ticket {
		firstAt = ticket.target
	}
	r.unpark(now, ticket)
	d, err := r.ask(now, ticket.req, ticket.tenant, firstAt)
	if err == nil {
		err = r.shed(now, d, ticket)
	}
	waits := err == nil && r.mustWait(now, d, ticket.turn, firstAt)
	switch {
	case err != nil:
		ticket.Err = err
	case waits && now < ticket.expires:
		r.park(now, ticket, d)
		return
	case waits && !ticket.tenant.Alone():
		ticket.Err = ErrQueueWait // sending it would move the backlog into an engine, where nobody could pass it
	default:
		if d.target.laneOf(ticket.tenant) == ticket.lane {
			ticket.lane.granted(now, ticket.since, d.price())
		}
		ticket.Lease = r.grant(now, d, now-ticket.arrived)
	}
	r.answer(ticket)
}

func (r *Router) answer(ticket *Ticket) {
	r.queue.forget(ticket)
	r.queue.ready = append(r.queue.ready, ticket)
}

// queues reports whether a request can wait in the router at all.
func (r *Router) queues(now time.Duration, d decision) bool {
	return d.Patient && !d.req.Trivial && r.config.MaxQueueLength > 0 && d.target.Replica.Sound(now)
}

// mustWait reports whether the chosen target is shut to a request, or owed to one whose turn comes first.
func (r *Router) mustWait(now time.Duration, d decision, turn time.Duration, firstAt *target) bool {
	if !r.queues(now, d) {
		return false
	}
	t := d.target
	if r.owedElsewhere(t, r.asker, turn) {
		return true
	}
	return (t.waiting > 0 && t != firstAt && t.first().precedes(r.asker, turn)) || t.opensAt(now, d.req, r.asker, d.provenNeed()) > now
}

// enqueue adds a newcomer, in place of displaced unless that is nil.
func (r *Router) enqueue(now time.Duration, ticket *Ticket, d decision, displaced *Ticket) {
	r.queue.remember(ticket)
	r.park(now, ticket, d)
	if displaced != nil {
		t := displaced.target
		r.unpark(now, displaced)
		displaced.Err = ErrQueueFull
		if r.answer(displaced); t.waiting > 0 {
			r.recheck(now, t)
		}
	}
}

func (r *Router) park(now time.Duration, ticket *Ticket, d decision) {
	t := d.target
	ticket.target, ticket.price, ticket.kvTokens = t, d.price(), d.provenNeed()
	ticket.inRound = r.queue.round.PushBack(ticket)
	ticket.rescoreAt = now + max(rescoreEvery, time.Duration(r.queue.round.Len())*rescoreGap)
	if t.waiting == 0 {
		r.queue.targets = append(r.queue.targets, t)
	}
	if l := t.openLane(now, ticket.tenant); l != ticket.lane {
		ticket.lane, ticket.since = l, now
	}
	heap.Push(&ticket.lane.waiters, ticket)
	ticket.lane.price += ticket.price
	t.waiting++
	t.waitingPrice += ticket.price
	r.recheck(now, t)
}

func (r *Router) unpark(now time.Duration, ticket *Ticket) {
	t, l := ticket.target, ticket.lane
	heap.Remove(&l.waiters, ticket.position)
	l.price, l.leftAt = l.price-ticket.price, now
	if t.waiting--; t.waiting == 0 {
		r.queue.targets = slices.DeleteFunc(r.queue.targets, func(other *target) bool { return other == t })
	}
	t.waitingPrice -= ticket.price
	r.queue.round.Remove(ticket.inRound)
	ticket.target, ticket.inRound = nil, nil
}
