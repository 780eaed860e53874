package admit

import "time"

const (
	// reviewEvery is how often it is decided who floods.
	reviewEvery = 250 * time.Millisecond
	// A tenant floods from when it asks for floodsAt times both its share and what it would get with nothing set aside,
	// until that falls to ebbsAt.
	floodsAt, ebbsAt = 1.5, 1.2
	// roomFactor is how many times their use is set aside for the others, to keep them at a light load.
	roomFactor = 3
	// maxAside is the most of a pool that is ever set aside, but for rounding.
	maxAside = 0.5
	// needKept is the part of the others' need that outlasts a review, so that targets do not change hands at every lull.
	needKept = 0.99
)

// aside is the part of a pool that tenants who flood it are kept from. Order in a queue cannot protect a cache, nor
// pass a long prompt that an engine has begun.
type aside struct {
	share    float64
	reviewAt time.Duration
}

// Floods reports whether the tenant has lately asked for far more than it can be given.
func (t *Tenant) Floods() bool { return t.floods }

// Aside returns how many of n targets are kept from tenants that flood. It is never all of them.
func (s *Shares) Aside(n int) int {
	return max(min(int(s.aside.share*float64(n)+0.5), n-1), 0)
}

// census is what the active tenants of a pool weigh, and what they have been granted.
type census struct {
	weights        [Classes]float64
	classes        float64 // the shares of those that have any
	calm, flooding amount
}

// amount is work by two measures. Its price is what it takes of an engine's time, and its tokens, cached or not, of its cache.
type amount struct{ price, tokens float64 }

func (a *amount) add(now time.Duration, t *Tenant) {
	a.price, a.tokens = a.price+t.granted.at(now), a.tokens+t.tokens.at(now)
}

func (s *Shares) census(now time.Duration) (c census) {
	for _, t := range s.listed {
		if !t.active(now) {
			continue
		}
		if c.weights[t.key.class] == 0 {
			c.classes += classShare(t.key.class)
		}
		if c.weights[t.key.class] += float64(t.weight); t.floods {
			c.flooding.add(now, t)
		} else {
			c.calm.add(now, t)
		}
	}
	return c
}

func (c *census) shareOf(t *Tenant) float64 {
	return classShare(t.key.class) / c.classes * float64(t.weight) / c.weights[t.key.class]
}

// capacity is what the whole pool would grant, given the share of it that is open to those who flood.
func (c *census) capacity(open float64) amount {
	return amount{
		price:  max(c.calm.price+c.flooding.price, c.flooding.price/open, 1),
		tokens: max(c.calm.tokens+c.flooding.tokens, c.flooding.tokens/open, 1),
	}
}

// review compares prices only with prices, so it holds on engines of any speed.
func (s *Shares) review(now time.Duration) {
	c, open := s.census(now), 1-s.aside.share
	capacity := c.capacity(open)
	var calm amount
	due, flooded := 0.0, false
	for _, t := range s.listed {
		if !t.active(now) {
			t.floods = false
			continue
		}
		limit, share := floodsAt, c.shareOf(t)
		if t.floods {
			limit = ebbsAt
		}
		if t.floods = t.asked.at(now) > limit*max(t.granted.at(now)/open, share*capacity.price); t.floods {
			flooded = true
		} else {
			calm.add(now, t)
			due += share
		}
	}
	next := aside{reviewAt: now + reviewEvery}
	if flooded {
		need := roomFactor * max(calm.price/capacity.price, calm.tokens/capacity.tokens)
		next.share = min(max(need, needKept*s.aside.share), due, maxAside)
	}
	s.aside = next
}
