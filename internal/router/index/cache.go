package index

import "github.com/inferrail/inferrail/internal/kv"

// Cache shadows one target's KV cache. As in an engine, the blocks of requests in flight cannot be evicted, and the
// rest go in the order they were released, each prompt's tail first.
type Cache struct {
	index *Index
	slot  int32
	epoch uint32 // counts Clear calls, which void the pins made before them

	capacityTokens int
	heldTokens     int
	pinnedTokens   int
	promisedTokens int // of heldTokens, those that no eviction has made room for yet

	clock, forgotten Stamp

	idle, pinned holding // heads of two rings; idle.next is the next to be evicted
}

// holding is one cache's share in one run.
type holding struct {
	run        *run
	computed   int   // leading blocks that stay if the requests in flight fail
	used       Stamp // when its last request ended
	prev, next *holding
}

// Stamp is a time on one cache's own clock, which moves on by the tokens that are added to the cache, and a little with
// every request.
type Stamp int64

func (h *holding) linkAfter(at *holding) {
	h.prev, h.next = at, at.next
	at.next.prev, at.next = h, h
}

func (h *holding) unlink() {
	h.prev.next, h.next.prev = h.next, h.prev
}

// NewCache adds an empty cache to the index.
func (x *Index) NewCache(capacityTokens int) *Cache {
	c := &Cache{index: x, slot: int32(len(x.caches)), capacityTokens: capacityTokens}
	c.idle.prev, c.idle.next = &c.idle, &c.idle
	c.pinned.prev, c.pinned.next = &c.pinned, &c.pinned
	if last := len(x.free) - 1; last >= 0 {
		c.slot, x.free = x.free[last], x.free[:last]
		x.caches[c.slot] = c
	} else {
		x.caches = append(x.caches, c)
	}
	return c
}

// Close empties the cache, and gives its slot to the next new one. Nothing may be recorded in it afterwards.
func (c *Cache) Close() {
	c.Clear()
	c.index.free = append(c.index.free, c.slot)
}

// Slot is the cache's position in what Lookup returns.
func (c *Cache) Slot() int { return int(c.slot) }

// CapacityTokens is the size that the cache is trimmed to.
func (c *Cache) CapacityTokens() int { return c.capacityTokens }

// HeldTokens is the size of all that the cache holds.
func (c *Cache) HeldTokens() int { return c.heldTokens }

// PinnedTokens is the size of the distinct blocks that requests in flight use.
func (c *Cache) PinnedTokens() int { return c.pinnedTokens }

// Resize sets the capacity, evicting if it has to.
func (c *Cache) Resize(capacityTokens int) {
	c.capacityTokens = capacityTokens
	c.trim()
}

// Clear forgets everything, for an engine that has restarted.
func (c *Cache) Clear() {
	for _, ring := range []*holding{&c.idle, &c.pinned} {
		for ring.next != ring {
			r := ring.next.run
			c.index.drop(r, r.find(c.slot))
		}
	}
	c.heldTokens, c.pinnedTokens, c.promisedTokens = 0, 0, 0
	c.epoch++
	c.forgotten = c.clock
}

// Now reads the cache's clock.
func (c *Cache) Now() Stamp { return c.clock }

// Young reports whether blocks that were last used at one time should have been far from eviction at another.
func (c *Cache) Young(used, at Stamp) bool { return at-used < Stamp(c.capacityTokens/2) }

// ForgetUpTo evicts the idle blocks that have not been used since the given time.
func (c *Cache) ForgetUpTo(t Stamp) {
	// Releases keep the ring in the order of use, with each prompt's tail before its head.
	for h := c.idle.next; h != &c.idle && h.used <= t; h = c.idle.next {
		c.hold(h.run, h.run.find(c.slot), 0)
	}
	c.forgotten = max(c.forgotten, t)
}

// Forgotten is the latest time up to which the cache has been emptied.
func (c *Cache) Forgotten() Stamp { return c.forgotten }

// Pin is a prompt in flight. The zero Pin holds nothing.
type Pin struct {
	last           *run
	epoch          uint32
	added          int
	promisedTokens int
	reused         Stamp
}

// Added returns the tokens that the cache lacked of the prompt.
func (p *Pin) Added() int { return p.added }

// Reused returns when the deepest blocks that the prompt found in the cache had last been used. It reports false if it
// found none, or only a promise: those of a request in flight.
func (p *Pin) Reused() (Stamp, bool) { return p.reused, p.reused > 0 }

// Record notes that a prompt is on its way to the target. Its blocks count as held from now on, since a later request
// finds them computed by the time its own turn comes. serial numbers the model's requests. The caller must Release
// the pin once.
func (c *Cache) Record(blocks []kv.Hash, blockTokens int, serial uint64) Pin {
	last, added := c.index.insert(blocks, blockTokens)
	before, reused, found := c.heldTokens, Stamp(0), false
	for r := last; r != nil; r = r.parent {
		r.use.visit(serial, added*blockTokens)
		i := r.find(c.slot)
		if i < 0 {
			i = len(r.holders)
			r.holders = append(r.holders, holder{slot: c.slot, holding: &holding{run: r}})
			r.holders[i].linkAfter(&c.pinned)
		} else if h := &r.holders[i]; !found {
			if found = true; h.pins == 0 {
				reused = h.used
			}
		}
		h := &r.holders[i]
		if h.pins++; h.pins == 1 {
			h.unlink()
			h.linkAfter(&c.pinned)
			c.pinnedTokens += len(r.hashes) * r.blockTokens
			c.hold(r, i, len(r.hashes))
		}
	}
	pin := Pin{last, c.epoch, c.heldTokens - before, c.heldTokens - before, reused}
	c.clock += Stamp(pin.promisedTokens)
	if c.promisedTokens += pin.promisedTokens; pin.promisedTokens <= c.capacityTokens/2 {
		c.MakeRoom(&pin)
	}
	return pin
}

// MakeRoom evicts for a recorded prompt. Record does so at once, since the next request will find those blocks gone
// by its turn. But eviction cannot be taken back, and the longest prompts are the ones that engines refuse, so for one
// that would displace over half the cache it is left to the caller, for when the engine has computed it.
func (c *Cache) MakeRoom(pin *Pin) {
	if pin.epoch == c.epoch {
		c.promisedTokens, pin.promisedTokens = c.promisedTokens-pin.promisedTokens, 0
		c.trim()
	}
}

// Release ends a pin. If the engine did not compute the prompt, whatever only this request added is taken back.
func (c *Cache) Release(pin *Pin, computed bool) {
	if pin.epoch != c.epoch {
		return
	}
	c.clock++
	for r := pin.last; r != nil; r = r.parent {
		i := r.find(c.slot)
		h := &r.holders[i]
		if computed {
			h.computed = len(r.hashes)
		}
		if h.pins--; h.pins == 0 {
			h.unlink()
			h.linkAfter(c.idle.prev)
			h.used = c.clock
			c.pinnedTokens -= len(r.hashes) * r.blockTokens
			c.hold(r, i, h.computed)
		}
	}
	c.MakeRoom(pin)
}

// hold sets how many blocks of a run its holder i has.
func (c *Cache) hold(r *run, i, blocks int) {
	c.heldTokens += (blocks - int(r.holders[i].blocks)) * r.blockTokens
	if r.holders[i].blocks = int32(blocks); blocks == 0 {
		c.index.drop(r, i)
	}
}

func (c *Cache) trim() {
	limit := c.capacityTokens + c.promisedTokens
	for c.heldTokens > limit && c.idle.next != &c.idle {
		h := c.idle.next
		r := h.run
		excess := (c.heldTokens - limit + r.blockTokens - 1) / r.blockTokens
		h.computed = max(h.computed-excess, 0)
		c.hold(r, r.find(c.slot), h.computed)
	}
}
