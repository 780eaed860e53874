package router

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/admit"
)

// News of other gateways is always a little old, and they see the same best targets as this one. These rules keep them
// from all going there at once.
const (
	// newsLag is about how long other gateways take to hear of a request.
	newsLag = 40 * time.Millisecond
	// busyPeers is the rate of their requests, in a second, from which two are likely to choose within that lag.
	busyPeers = 10
	// A target that is another gateway's home is taken to have strangerLoad requests more, and one for each strangerShare
	// that it has.
	strangerLoad, strangerShare = 2, 4
)

// homes deals the targets out among the gateways, which all come to the same result if they know the same replicas.
type homes struct {
	seats []int // by slot: the target's place in the order of keys; nil when that has changed

	// The other gateways' requests a second, as it was at rateAt.
	rate   float64
	rateAt time.Duration
}

func (h *homes) rateNow(now time.Duration) float64 {
	return h.rate * math.Exp((h.rateAt - now).Seconds())
}

func (h *homes) heardOf(now time.Duration, requests int) {
	h.rate, h.rateAt = h.rateNow(now)+float64(requests), now
}

func (h *homes) deal(targets []*target) {
	h.seats = make([]int, len(targets))
	present := slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return t.Replica.Removed() })
	slices.SortFunc(present, func(a, b *target) int {
		return cmp.Or(cmp.Compare(a.Replica.Role, b.Replica.Role), cmp.Compare(a.Key, b.Key))
	})
	for seat, t := range present {
		h.seats[t.Cache.Slot()] = seat
	}
}

// guessUnheardLoad adds to the candidates' outside load what other gateways may have sent and not yet told of. Each prefers
// its own homes, and where this one has just gone elsewhere, the others may have gone too.
func (r *Router) guessUnheardLoad(now time.Duration) {
	all, rank := &r.peers, 0
	if all.homes.seats == nil {
		all.homes.deal(r.targets)
	}
	for _, p := range all.heard {
		if p.name < all.self {
			rank++
		}
	}
	others := len(all.heard)
	busy := all.homes.rateNow(now) >= busyPeers && len(r.candidates) > others
	for i := range r.candidates {
		c := &r.candidates[i]
		if busy && int(uint32(all.homes.seats[c.Slot])%uint32(others+1)) == rank {
			continue
		}
		if c.Outside += others * r.targets[c.Slot].StartedWithin(now, newsLag); busy {
			c.Outside += strangerLoad + c.InFlight/strangerShare
		}
	}
}

// owedElsewhere reports whether a target is due to another gateway's waiter before a request with that turn. Turns order
// only one tenant's requests, so it never is where several compete.
func (r *Router) owedElsewhere(t *target, tenant *admit.Tenant, turn time.Duration) bool {
	if t.Peers().Waiting == 0 || !tenant.Alone() {
		return false
	}
	slot := t.Cache.Slot()
	return slices.ContainsFunc(r.peers.heard, func(p *peer) bool { return slot < len(p.turns) && p.turns[slot] < turn })
}
