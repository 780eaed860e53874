// Package admit holds the arithmetic of admission: whose turn it is, whether a pool is overloaded, and what waits have
// been seen. It is part of the router core, and imports nothing of this module.
package admit

import (
	"math"
	"slices"
	"time"
)

const (
	// Classes is the number of priorities. Class 0 is the lowest.
	Classes = 3
	// classBits makes a class's share 8 times that of the one below, which is therefore slowed but never stopped.
	classBits = 3
	// halfLife is how fast use is forgotten: long enough to average over many requests, and short enough that having
	// used an idle fleet is not held against anyone.
	halfLife = 4 * time.Second
	// activeFor is how long after its last request a tenant is expected back.
	activeFor = 15 * time.Second
	// keptFor is how long it is remembered at all.
	keptFor = 10 * time.Minute
)

// use is a sum of work that halves every halfLife. It is kept as the logarithm of what it would have been at time 0,
// so two of them compare without a clock. The zero value is next to nothing.
type use float64

func (u *use) add(now time.Duration, work float64) {
	*u = use(halvings(now) + math.Log2(u.at(now)+max(work, 1)))
}

func (u *use) at(now time.Duration) float64 { return math.Exp2(float64(*u) - halvings(now)) }

func halvings(now time.Duration) float64 { return float64(now) / float64(halfLife) }

func classShare(class int) float64 { return math.Ldexp(1, classBits*class) }

// Shares is what the tenants of one pool have lately had of it. The zero value knows of none.
type Shares struct {
	tenants map[tenantKey]*Tenant
	listed  []*Tenant // the same, in an order that repeats
	aside   aside
	classes [Classes]use
	active  Guests
}

type tenantKey struct {
	id    uint64
	class int
}

// Tenant is one tenant's account with one pool.
type Tenant struct {
	shares         *Shares
	key            tenantKey
	weight         int
	asked, granted use
	used           use // granted, for each unit of weight
	tokens         use // of the prompts granted
	kept, floods   bool
	seenAt         time.Duration
}

// Find returns a tenant's account, or a blank one that is not kept unless it Visits.
func (s *Shares) Find(id uint64, class int) *Tenant {
	key := tenantKey{id, min(max(class, 0), Classes-1)}
	if t := s.tenants[key]; t != nil {
		return t
	}
	return &Tenant{shares: s, key: key, weight: 1}
}

// Visit notes that a tenant has a request for the pool, and what its weight now is.
func (t *Tenant) Visit(now time.Duration, weight int) {
	if s := t.shares; !t.kept {
		if s.tenants == nil {
			s.tenants = map[tenantKey]*Tenant{}
		}
		s.tenants[t.key], s.listed, t.kept = t, append(s.listed, t), true
	}
	t.weight, t.seenAt = max(weight, 1), now
}

// Ask counts prefill that a tenant which has just visited wants, whether or not it will get it.
func (t *Tenant) Ask(now, price time.Duration) {
	s := t.shares
	s.active.Note(now, t)
	if t.asked.add(now, float64(price)); now >= s.aside.reviewAt {
		s.forgetIdle(now)
		s.review(now)
	}
}

func (s *Shares) forgetIdle(now time.Duration) {
	s.listed = slices.DeleteFunc(s.listed, func(t *Tenant) bool {
		idle := now-t.seenAt > keptFor
		if idle {
			delete(s.tenants, t.key)
		}
		return idle
	})
}

// Charge counts prefill that the tenant has been granted.
func (t *Tenant) Charge(now, price time.Duration, promptTokens int) {
	t.tokens.add(now, float64(promptTokens))
	t.granted.add(now, float64(price))
	t.used.add(now, float64(price)/float64(t.weight))
	t.shares.classes[t.key.class].add(now, float64(price))
}

// lead is by how many doublings t has had less of its due than other. Classes divide a pool first, and then the tenants
// of each.
func (t *Tenant) lead(other *Tenant) float64 {
	if t.key.class == other.key.class {
		return float64(other.used - t.used)
	}
	classes := other.shares.classes[other.key.class] - t.shares.classes[t.key.class]
	return float64(classes) + float64(classBits*(t.key.class-other.key.class))
}

// Before reports whether t is to be served before other.
func (t *Tenant) Before(other *Tenant) bool { return t.lead(other) > 0 }

// Behind reports whether some tenant that has lately used the pool is to be served before t.
func (t *Tenant) Behind(now time.Duration) bool { return t.shares.active.leads(now, t, 0, 0) }

// Alone reports whether the pool remembers no other tenant.
func (t *Tenant) Alone() bool {
	listed := t.shares.listed
	return len(listed) == 0 || (len(listed) == 1 && listed[0].key == t.key)
}

// Claim is what a weight of t's counts for among all classes, in dividing what is not time.
func (t *Tenant) Claim(weight int) float64 {
	return float64(max(weight, 1)) * classShare(t.key.class)
}

// Class is from 0 to Classes - 1.
func (t *Tenant) Class() int { return t.key.class }

// Same reports whether two accounts, with any pools, are one tenant's.
func (t *Tenant) Same(other *Tenant) bool { return t.key == other.key }

// Guests remembers, for each class, the tenant that has had least among those lately seen in one place.
type Guests [Classes]struct {
	tenant *Tenant
	until  time.Duration
}

// Note records a tenant's presence.
func (g *Guests) Note(now time.Duration, t *Tenant) {
	if guest := &g[t.key.class]; now >= guest.until || !guest.tenant.Before(t) {
		guest.tenant, guest.until = t, now+activeFor
	}
}

// Outrank reports whether some guest, of t's class or a higher one, has had under half as much of its due.
func (g *Guests) Outrank(now time.Duration, t *Tenant) bool { return g.leads(now, t, t.key.class, 1) }

func (g *Guests) leads(now time.Duration, t *Tenant, fromClass int, by float64) bool {
	for _, guest := range g[fromClass:] {
		if now < guest.until && guest.tenant.lead(t) > by {
			return true
		}
	}
	return false
}

func (t *Tenant) active(now time.Duration) bool { return now-t.seenAt <= activeFor }
