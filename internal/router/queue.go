package router

import (
	"container/heap"
	"container/list"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// rescoreEvery is how often a waiter's target is chosen afresh.
	rescoreEvery = 100 * time.Millisecond
	// However long the queue, rescoreGap bounds how many of those a second takes, and rescoresPerTick one call.
	rescoreGap      = time.Millisecond
	rescoresPerTick = 8
)

// Ticket is a request that waits for a target to open. It comes out of Ready with a Lease or an Err.
type Ticket struct {
	Lease *Lease
	Err   error

	req     *Request
	arrived time.Duration
	turn    time.Duration // its place in the order
	expires time.Duration

	// Where it waits; target is nil once it does not.
	target    *target
	price     time.Duration
	kvTokens  int
	position  int // in target.waiters
	rescoreAt time.Duration
	inRound   *list.Element
}

// queue is one order kept in pieces, by target, so that an event looks only at the first waiter of one of them.
type queue struct {
	targets []*target // those with waiters
	round   list.List // of every waiting *Ticket, by rescoreAt
	ready   []*Ticket
}

// waiters is a heap by turn.
type waiters []*Ticket

func (w waiters) Len() int           { return len(w) }
func (w waiters) Less(i, j int) bool { return w[i].turn < w[j].turn }

func (w waiters) Swap(i, j int) {
	w[i], w[j] = w[j], w[i]
	w[i].position, w[j].position = i, j
}

func (w *waiters) Push(x any) {
	ticket := x.(*Ticket)
	ticket.position = len(*w)
	*w = append(*w, ticket)
}

func (w *waiters) Pop() any {
	last := len(*w) - 1
	ticket := (*w)[last]
	(*w)[last], *w = nil, (*w)[:last]
	return ticket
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
		r.unpark(ticket)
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
	for len(t.waiters) > 0 {
		first := t.waiters[0]
		if t.recheckAt = t.OpensAt(now, first.kvTokens); t.recheckAt > now && t.Replica.Sound(now) {
			return
		}
		r.reconsider(now, first)
	}
}

func (r *Router) reconsider(now time.Duration, ticket *Ticket) {
	var firstAt *target
	if ticket.position == 0 {
		firstAt = ticket.target
	}
	r.unpark(ticket)
	d, err := r.decide(now, ticket.req, firstAt)
	switch {
	case err != nil:
		ticket.Err = err
	case now < ticket.expires && r.mustWait(now, d, ticket.turn):
		r.park(now, ticket, d)
		return
	default:
		ticket.Lease = r.book(now, d, now-ticket.arrived)
	}
	r.queue.ready = append(r.queue.ready, ticket)
}

// mustWait reports whether the chosen target is shut to a request, or owed to one whose turn comes first.
func (r *Router) mustWait(now time.Duration, d decision, turn time.Duration) bool {
	if !d.Patient || d.req.Trivial || r.config.MaxQueueLength == 0 || !d.target.Replica.Sound(now) {
		return false
	}
	t := d.target
	return (len(t.waiters) > 0 && t.waiters[0].turn < turn) || t.OpensAt(now, d.provenNeed()) > now
}

// provenNeed is the KV memory that the request is sure to need. An estimate is no grounds for making it wait.
func (d decision) provenNeed() int {
	if !d.req.Prompt.Exact {
		return 0
	}
	return d.winner.UnpinnedTokens
}

func (r *Router) park(now time.Duration, ticket *Ticket, d decision) {
	t := d.target
	ticket.target, ticket.price, ticket.kvTokens = t, d.winner.Prefill+d.winner.Load, d.provenNeed()
	ticket.inRound = r.queue.round.PushBack(ticket)
	ticket.rescoreAt = now + max(rescoreEvery, time.Duration(r.queue.round.Len())*rescoreGap)
	if len(t.waiters) == 0 {
		r.queue.targets = append(r.queue.targets, t)
	}
	heap.Push(&t.waiters, ticket)
	t.waiting++
	t.waitingPrice += ticket.price
	t.recheckAt = t.OpensAt(now, t.waiters[0].kvTokens)
}

func (r *Router) unpark(ticket *Ticket) {
	t := ticket.target
	heap.Remove(&t.waiters, ticket.position)
	if len(t.waiters) == 0 {
		r.queue.targets = slices.DeleteFunc(r.queue.targets, func(other *target) bool { return other == t })
	}
	t.waiting--
	t.waitingPrice -= ticket.price
	r.queue.round.Remove(ticket.inRound)
	ticket.target, ticket.inRound = nil, nil
}
