package cluster

import (
	"errors"
	"time"

	"github.com/inferrail/inferrail/internal/router"
)

// maxImportedHashes bounds the memory of the placements that wait for the end of a reply. A few bytes can stand for a
// long prompt.
const maxImportedHashes = 1 << 21

// receive takes in all that an exchange brought.
func (c *Cluster) receive(now time.Time, rep *reply) {
	if c.wasEmptied(rep) {
		c.Log.Info("the store has lost what it held, and is being filled again")
		c.rewind()
		c.dictionary.advance(reachBytes + 1) // nothing may refer to what newcomers cannot read
		c.owned.sent(0)
		c.review(now)
		return
	}
	var heard []aged
	for _, e := range rep.entries[beats] {
		if m := c.open(rep, e); m.message != nil && m.sender != c.self {
			heard = append(heard, m)
		}
		c.windows[beats].cursor = e.id
	}
	c.hear(now, heard)
	c.review(now)
	c.route(rep)

	for _, e := range rep.entries[ownerships] {
		if m := c.open(rep, e); m.message != nil && m.sender != c.self {
			for _, o := range m.ownerships {
				c.Learn(o.response, o.replica, o.tenant)
			}
		}
	}
	c.windows[placements].read(rep.entries[placements])
	c.windows[ownerships].read(rep.entries[ownerships])
}

// wasEmptied reports whether the store, or one of its streams, has begun anew. Its ids may then be below the cursors.
func (c *Cluster) wasEmptied(rep *reply) bool {
	emptied := c.epoch != "" && rep.epoch != c.epoch
	for s, id := range rep.added {
		emptied = emptied || id != entryID{} && !id.after(c.windows[s].cursor)
	}
	c.epoch = rep.epoch
	return emptied
}

// open decodes an entry. If that fails it counts it, and returns no message. Ages are by the store's clock alone, so the
// gateways' clocks need not agree.
func (c *Cluster) open(rep *reply, e entry) aged {
	c.metrics.received.Add(float64(len(e.data)))
	m, err := decode(e.data)
	if errors.Is(err, errVersion) {
		c.metrics.ignore(otherVersion, 1)
	} else if err != nil {
		c.metrics.ignore(garbage, 1)
	}
	now := uint64(max(rep.now.UnixMilli(), 0))
	return aged{m, time.Duration(min(now-min(e.id.ms, now), uint64(keptUnused.Milliseconds()))) * time.Millisecond}
}

// route gives the router each live peer's load with its new placements, and all older placements as mere history.
func (c *Cluster) route(rep *reply) {
	recent, held := map[string][]router.Placement{}, 0
	for _, e := range rep.entries[placements] {
		c.dictionary.advance(e.size())
		m := c.open(rep, e)
		if m.message == nil {
			continue
		}
		sender := c.peers[m.sender]
		for _, p := range m.placements {
			c.dictionary.learn(p.blocks)
			c.dictionary.learn(p.outline)
			if m.sender == c.self || !c.expand(&p) {
				continue
			}
			if p.Age += m.age; sender != nil && sender.live && p.Age < silentAfter && held < maxImportedHashes {
				recent[m.sender], held = append(recent[m.sender], p.Placement), held+hashesOf(&p.Placement)
			} else {
				c.metrics.ignore(unusable, c.Dispatcher.Recall([]router.Placement{p.Placement}))
			}
		}
	}
	for name, p := range c.peers {
		if p.live && (p.fresh || len(recent[name]) > 0) {
			c.metrics.ignore(unusable, c.Dispatcher.Import(name, router.News{Loads: p.last.loads, Placements: recent[name]}))
		}
		p.fresh = false
	}
}

// expand fills in a placement's hashes, or counts it if they start with some that the store no longer holds.
func (c *Cluster) expand(p *placement) (ok bool) {
	if p.Blocks, ok = c.dictionary.expand(p.blocks); ok {
		p.Outline, ok = c.dictionary.expand(p.outline)
	}
	if !ok {
		c.metrics.ignore(incomplete, 1)
	}
	return ok
}
