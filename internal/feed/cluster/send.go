package cluster

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/tenant"
)

// collect queues the router's new placements, and returns this gateway's beat and whether it has to be sent. It runs
// while the store is away too, so that what waits is the newest. The spending of that time is dropped with its beats, and
// made up for by levelling.
func (c *Cluster) collect(now time.Time, leaving bool) (b beat, changed bool) {
	news, dropped := c.Dispatcher.Export()
	c.metrics.drop(placements, dropped+c.placed.push(now, news.Placements))

	b = beat{serial: c.sent.serial + 1, leaving: leaving, loads: news.Loads[:min(len(news.Loads), maxLoads)]}
	if b.whole = !c.joined || leaving || now.Sub(c.wholeAt) >= wholeEvery; b.whole {
		c.wholeAt = now
	}
	b.reports = c.Tenants.Roll().Export(now, b.whole)
	changed = b.whole || len(c.placed.items) > 0 || !slices.Equal(b.loads, c.sent.loads) ||
		slices.ContainsFunc(b.reports, tenant.Report.HasSpent) ||
		!slices.EqualFunc(b.reports, c.sent.reports, func(a, b tenant.Report) bool { return a.Tenant == b.Tenant && a.InFlight == b.InFlight })
	if changed {
		c.sent = b
	}
	return b, changed
}

// compose returns the next transaction, and what to call if it succeeds. That reports whether more waits to be sent.
func (c *Cluster) compose(now time.Time, b beat, changed bool) (req *request, delivered func() (more bool)) {
	req = &request{renew: b.whole && c.joined} // not before the keys have proved to be ours
	add := func(s stream, m message) {
		m.sender = c.self
		req.streams[s].add = m.encode()
	}
	if changed {
		add(beats, message{beat: b})
	}
	for s, w := range c.windows {
		req.streams[s].after, req.streams[s].count = w.cursor, w.count
		if b.whole && !w.behind {
			req.streams[s].cut = w.cut
		}
	}
	req.streams[beats].count = 2 * beatsKept // all at once, so that only a peer's latest levels count

	// Only a gateway that has read a stream to its end knows where to trim it, so no other adds to it.
	var placed []placement
	if !c.windows[placements].behind {
		if placed = c.placed.next(now, &c.dictionary); len(placed) > 0 {
			add(placements, message{placements: placed})
		}
	}
	owned, end := c.owned.next()
	if len(owned) > 0 && !c.windows[ownerships].behind {
		add(ownerships, message{ownerships: owned})
	}
	return req, func() bool {
		for _, s := range req.streams {
			c.metrics.sent.Add(float64(len(s.add)))
		}
		if c.placed.pop(len(placed)); req.streams[ownerships].add != nil {
			c.owned.sent(end)
		}
		return len(c.placed.items) > 0 || len(owned) == maxOwnerships
	}
}
