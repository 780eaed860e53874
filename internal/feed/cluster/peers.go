package cluster

import (
	"time"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/tenant"
)

const (
	maxPeers = router.MaxPeers
	// silentAfter is when a peer's load no longer counts.
	silentAfter = router.PeerTTL
	// goneAfter is how long a silent peer keeps its share of the limits. It may have lost only the store, and be serving
	// with that share. The time runs only while this gateway could have heard it.
	goneAfter = 15 * time.Second
)

// peer is another gateway.
type peer struct {
	last    beat
	heard   time.Time // when its last beat was stored
	awaited time.Time // since when its next could have been read
	live    bool
	// inStep says that its buckets and ours were levelled, and that all its spending since has been absorbed.
	inStep bool
	// fresh says that the router has not yet had its last beat.
	fresh bool
}

// aged is a message, and how long the store has had it.
type aged struct {
	*message
	age time.Duration
}

// hear takes in others' beats, oldest first. A peer that is in step is followed by its spending. Of any other, some
// spending has been missed, so our buckets are lowered to its levels instead. That comes last, since those levels may
// include spending that is absorbed here.
func (c *Cluster) hear(now time.Time, list []aged) {
	type key struct{ peer, tenant string }
	type level struct {
		tenant.Report
		age time.Duration
	}
	roll, levels, levelled := c.Tenants.Roll(), map[key]level{}, map[*peer]bool{}
	for _, m := range list {
		p := c.peers[m.sender]
		if p == nil && len(c.peers) >= maxPeers {
			c.metrics.ignore(tooManyPeers, 1)
			continue
		} else if p == nil {
			p = new(peer)
			c.peers[m.sender] = p
		}
		if m.beat.serial <= p.last.serial {
			continue // the stream is being read again
		}
		if p.inStep = p.inStep && m.beat.serial == p.last.serial+1; p.inStep {
			for _, r := range m.beat.reports {
				roll.Absorb(now, r)
			}
		} else {
			for _, r := range m.beat.reports {
				levels[key{m.sender, r.Tenant}] = level{r, m.age}
			}
			levelled[p] = levelled[p] || m.beat.whole
		}
		p.last, p.heard, p.awaited, p.fresh = m.beat, now.Add(-m.age), now.Add(-m.age), true
	}
	for _, l := range levels {
		roll.Lower(now, l.Report, l.age)
	}
	for p, done := range levelled {
		p.inStep = done
	}
}

// review decides who is live, silent or gone, and gives the tenants this gateway's part of their limits. Gateways that
// hear one another use one set of buckets, so they have as many shares as they are.
func (c *Cluster) review(now time.Time) {
	live, elsewhere := 0, map[string]int{}
	for name, p := range c.peers {
		was := p.live
		switch p.live = c.joined && !p.last.leaving && now.Sub(p.heard) < silentAfter; {
		case p.live:
			live++
			for _, r := range p.last.reports {
				elsewhere[r.Tenant] += r.InFlight
			}
			if !was {
				c.Log.Debug("hearing another gateway", "gateway", name)
			}
			continue
		case p.last.leaving:
			delete(c.peers, name)
		case c.joined && now.Sub(p.awaited) >= goneAfter:
			if delete(c.peers, name); p.awaited.After(c.started) {
				c.Log.Info("another gateway is gone without a word, so its share of the limits is no longer held back", "gateway", name)
			}
		}
		if p.inStep = false; was {
			c.Dispatcher.Forget(name)
		}
	}
	c.share = float64(1+live) / float64(1+len(c.peers))
	c.Tenants.Roll().SetShare(now, c.share, elsewhere)
}
