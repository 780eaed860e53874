package router

import (
	"container/list"
	"slices"

	"github.com/inferrail/inferrail/internal/router/admit"
)

// backlog is one tenant's waiters for all targets, oldest first. It exists while there are any.
type backlog struct {
	tenant  *admit.Tenant
	tickets list.List
}

func (q *queue) backlogOf(tenant *admit.Tenant) int {
	return slices.IndexFunc(q.backlogs, func(b *backlog) bool { return b.tenant == tenant })
}

func (q *queue) remember(ticket *Ticket) {
	i := q.backlogOf(ticket.tenant)
	if i < 0 {
		i, q.backlogs = len(q.backlogs), append(q.backlogs, &backlog{tenant: ticket.tenant})
	}
	ticket.inBacklog = q.backlogs[i].tickets.PushBack(ticket)
}

func (q *queue) forget(ticket *Ticket) {
	i := q.backlogOf(ticket.tenant)
	if q.backlogs[i].tickets.Remove(ticket.inBacklog); q.backlogs[i].tickets.Len() == 0 {
		q.backlogs = slices.Delete(q.backlogs, i, i+1)
	}
}

// displacedBy returns the waiter that must leave a full queue for a tenant's newcomer: the newest of the tenant that
// holds the most places for its claim. It is nil if that would be the newcomer's own. A tenant's only waiter stays.
func (q *queue) displacedBy(tenant *admit.Tenant, weight int) *Ticket {
	places := 0
	if i := q.backlogOf(tenant); i >= 0 {
		places = q.backlogs[i].tickets.Len() + 1
	}
	var displaced *Ticket
	most := float64(places) / tenant.Claim(weight)
	for _, b := range q.backlogs {
		newest, n := b.tickets.Back().Value.(*Ticket), b.tickets.Len()
		if held := float64(n) / b.tenant.Claim(newest.req.Terms.Weight); held > most && n > 1 && !b.tenant.Same(tenant) {
			displaced, most = newest, held
		}
	}
	return displaced
}
