package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/admit"
)

// laneKeptFor is how long an empty lane keeps what it has learned.
const laneKeptFor = 10 * time.Second

// lane holds one tenant's waiters for one target.
type lane struct {
	tenant  *admit.Tenant
	waiters waiters
	price   time.Duration
	leftAt  time.Duration // when a waiter last left

	// How fast it moves, whatever holds it up: from one grant to the next, for each nanosecond of the first one's price.
	rate                  admit.Rate
	grantedAt, grantPrice time.Duration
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

// laneOf returns a tenant's lane, or nil if it has none.
func (t *target) laneOf(tenant *admit.Tenant) *lane {
	for _, l := range t.lanes {
		if l.tenant == tenant {
			return l
		}
	}
	return nil
}

func (t *target) openLane(now time.Duration, tenant *admit.Tenant) *lane {
	t.lanes = slices.DeleteFunc(t.lanes, func(l *lane) bool { return len(l.waiters) == 0 && now-l.leftAt > laneKeptFor })
	l := t.laneOf(tenant)
	if l == nil {
		l = &lane{tenant: tenant}
		t.lanes = append(t.lanes, l)
	}
	return l
}

// first returns the waiter that goes next: the first of the tenant that has had least of its due. It is nil if none waits.
func (t *target) first() *Ticket {
	var best *Ticket
	for _, l := range t.lanes {
		if len(l.waiters) > 0 && (best == nil || l.waiters[0].precedes(best.tenant, best.turn)) {
			best = l.waiters[0]
		}
	}
	return best
}

// precedes reports whether the ticket goes before a request of that tenant with that turn.
func (ticket *Ticket) precedes(tenant *admit.Tenant, turn time.Duration) bool {
	if ticket.tenant == tenant {
		return ticket.turn < turn
	}
	return ticket.tenant.Before(tenant) || (!tenant.Before(ticket.tenant) && ticket.turn < turn)
}

// waitersAhead counts and prices the waiters at a target that the request being decided would have to let go first.
func (r *Router) waitersAhead(t *target) (count int, price time.Duration) {
	if t.waiting == 0 {
		return 0, 0
	}
	return t.waitersAheadOf(r.asker)
}

func (t *target) waitersAheadOf(tenant *admit.Tenant) (count int, price time.Duration) {
	for _, l := range t.lanes {
		if l.tenant == tenant || !tenant.Before(l.tenant) {
			count, price = count+len(l.waiters), price+l.price
		}
	}
	return count, price
}

// granted times the lane by a waiter that has been in it since then.
func (l *lane) granted(now, since, price time.Duration) {
	if since <= l.grantedAt && l.grantPrice > 0 {
		l.rate.Observe(now-l.grantedAt, float64(l.grantPrice))
	}
	l.grantedAt, l.grantPrice = now, price
}
