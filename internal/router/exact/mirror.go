package exact

import (
	"math"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

const (
	// MaxIDs bounds one mirror. Lower tiers get no more entries from half of that on.
	MaxIDs = maxShares / 2
	// rememberedIDs is how many of the ids that went last are still understood. An offloading connector may name a block
	// by its id alone after the GPU has let it go.
	rememberedIDs = 1024
	// unannouncedLife is how long a block is believed in if its removal will never be announced.
	unannouncedLife = 10 * time.Minute
)

// Mirror is one target's cache.
type Mirror struct {
	index *Index
	slot  int32

	ids          table
	shares       []*share // by number
	spareNumbers []uint32
	latest       *share // the one last used
	held         [tiers]int

	departed []uint64 // a ring of the ids that went last
	turn     int
	offloads bool     // it has had an event about a lower tier
	expiring []expiry // the oldest first

	joined      bool // it has not seen the cache empty, so it may lack blocks that were stored before it began
	blockTokens int
	// stride divides the depth of every block that a lower tier has announced by id alone. Above 1, such an id stands for
	// a chunk of blocks.
	stride                   int
	stateGroups, stateBlocks int
}

type expiry struct {
	id   uint64
	tier layer
	at   time.Duration
}

// NewMirror returns an empty mirror, which has the given place in what Lookup returns.
func (x *Index) NewMirror(slot int) *Mirror {
	return &Mirror{index: x, slot: int32(slot), joined: true}
}

// Reset forgets everything. joined says that the engine's cache may not be empty.
func (m *Mirror) Reset(joined bool) {
	for _, sh := range m.shares {
		if sh != nil {
			m.drop(sh)
		}
	}
	*m = Mirror{index: m.index, slot: m.slot, joined: joined, offloads: m.offloads, stateGroups: m.stateGroups, stateBlocks: m.stateBlocks}
}

// Joined reports whether the mirror may lack blocks that were stored before it began.
func (m *Mirror) Joined() bool { return m.joined }

// Blocks counts the distinct blocks in each tier.
func (m *Mirror) Blocks() [tiers]int { return m.held }

// BlockTokens is the size of the blocks, or 0 before the first.
func (m *Mirror) BlockTokens() int { return m.blockTokens }

// Bytes estimates the mirror's memory.
func (m *Mirror) Bytes() int {
	const perID, perShare = 6, 90
	return m.ids.bytes() + m.ids.size*perID + len(m.shares)*perShare + cap(m.departed)*8 + cap(m.expiring)*24
}

// Result is what came of a store.
type Result uint8

// The results.
const (
	Placed Result = iota
	// Orphan is a store that continues a block which the mirror does not know.
	Orphan
	// Overflow is a store beyond what any engine's GPU holds, or in blocks of another size than before.
	Overflow
)

// Store applies a store. If it describes its blocks, it returns the hashes of those that it placed, which last until the
// next call, and how many blocks are before them.
func (m *Mirror) Store(now time.Duration, e *kv.Event) (placed []kv.Hash, depth int, result Result) {
	l := m.layerOf(e)
	if m.ids.warm(e.IDs); len(e.Digests) == 0 || len(e.IDs) == 0 {
		m.storeKnown(e, l)
		return nil, 0, Placed
	}
	span := len(e.Digests) / len(e.IDs)
	switch {
	case span == 0 || span > maxSpan || m.ids.size >= MaxIDs || m.blockTokens != 0 && e.BlockTokens != m.blockTokens:
		return nil, 0, Overflow
	case l != layer(kv.GPU) && m.ids.size >= MaxIDs/2:
		m.storeKnown(e, l)
		return nil, 0, Placed
	}
	m.blockTokens = e.BlockTokens
	w, hash := walker{index: m.index}, e.Root
	if e.HasParent {
		parent, known := m.ids.get(e.Parent)
		if !known {
			if l != layer(kv.GPU) {
				m.storeKnown(e, l)
			}
			return nil, 0, Orphan
		}
		w.place = m.placeOf(parent)
		hash = w.hash()
	}
	depth, placed = w.blocks(), m.index.placed[:0]
	for i, id := range e.IDs {
		old, known := m.ids.get(id)
		if known && l != layer(kv.GPU) { // what the GPU said of it is fuller: a connector leaves out the salt
			w = walker{index: m.index, place: m.placeOf(old)}
			hash = w.hash()
		} else {
			for j, digest := range e.Digests[i*span:][:span] {
				if hash = hash.Link(digest); e.Chained {
					hash = digest
				}
				w.step(hash, len(e.Digests)-i*span-j-1)
				placed = append(placed, hash)
			}
		}
		if known && m.placeOf(old) == w.place {
			m.ids.set(id, m.add(old, l))
		} else {
			if !m.name(id, w.place, span, l) {
				return nil, 0, Overflow
			}
			if known { // the id has a new meaning
				m.forget(old)
			}
		}
		if e.Expires {
			m.expiring = append(m.expiring, expiry{id, l, now + unannouncedLife})
		}
	}
	m.index.placed = placed
	return placed, depth, Placed
}

// name enters an id with one copy. It reports false if too many ids lead to that place already.
func (m *Mirror) name(id uint64, p place, span int, l layer) bool {
	sh := m.claim(p)
	if sh.marks[p.n-1][named] == math.MaxUint8 {
		return false
	}
	sh.marks[p.n-1][named]++
	m.ids.set(id, m.add(newEntry(sh, p.n, span), l))
	return true
}

func (m *Mirror) layerOf(e *kv.Event) layer {
	if e.StateGroups == 0 {
		m.offloads = m.offloads || e.Tier != kv.GPU
		return layer(e.Tier)
	}
	m.stateGroups = e.StateGroups
	if m.blockTokens > 0 {
		m.stateBlocks = max(m.stateBlocks, (e.StateTokens+m.blockTokens-1)/m.blockTokens)
	}
	return state
}

func (m *Mirror) storeKnown(e *kv.Event, l layer) {
	for _, id := range e.IDs {
		old, known := m.ids.get(id)
		if !known {
			continue
		}
		if m.ids.set(id, m.add(old, l)); l == layer(kv.CPU) || l == layer(kv.Disk) {
			for n := m.placeOf(old).blocks() / max(old.span(), 1); n > 0; {
				m.stride, n = n, m.stride%n
			}
		}
	}
}

// Adopt enters a block that was stored before the mirror began, given the prompt up to its end. A store that has just
// continued it shows that all of that prompt is on the GPU.
func (m *Mirror) Adopt(id uint64, prefix []kv.Hash) {
	if _, known := m.ids.get(id); known || len(prefix) == 0 {
		return
	}
	w := walker{index: m.index}
	for i, h := range prefix {
		w.step(h, len(prefix)-i-1)
	}
	if m.name(id, w.place, 0, layer(kv.GPU)) {
		for range m.stateGroups {
			e, _ := m.ids.get(id)
			m.ids.set(id, m.add(e, state))
		}
	}
}

// Remove applies a removal.
func (m *Mirror) Remove(e *kv.Event) {
	l := m.layerOf(e)
	m.ids.warm(e.IDs)
	for _, id := range e.IDs {
		m.remove(id, l)
	}
}

func (m *Mirror) remove(id uint64, l layer) {
	e, known := m.ids.get(id)
	if !known || e.copies(l) == 0 {
		return
	}
	if e = m.take(e, l); e.gone() && !m.offloads && len(m.departed) == rememberedIDs {
		m.ids.delete(id) // by now an engine that offloads would have shown it
		m.forget(e)
		return
	}
	if m.ids.set(id, e); !e.gone() {
		return
	}
	if len(m.departed) < rememberedIDs {
		m.departed = append(m.departed, id)
		return
	}
	id, m.departed[m.turn] = m.departed[m.turn], id
	m.turn = (m.turn + 1) % rememberedIDs
	if e, known = m.ids.get(id); known && e.gone() {
		m.ids.delete(id)
		m.forget(e)
	}
}

// Expire removes up to so many of the blocks whose time is up.
func (m *Mirror) Expire(now time.Duration, most int) {
	for ; most > 0 && len(m.expiring) > 0 && (m.expiring[0].at <= now || len(m.expiring) > MaxIDs); most-- {
		m.remove(m.expiring[0].id, m.expiring[0].tier)
		m.expiring = m.expiring[1:]
	}
}

// Clear empties the GPU's cache, after which the mirror knows all that is there.
func (m *Mirror) Clear() {
	if m.joined = false; m.held[kv.CPU]+m.held[kv.Disk] == 0 {
		m.Reset(false)
		return
	}
	for id, e := range m.ids.all() {
		for _, l := range [...]layer{layer(kv.GPU), state} {
			for e.copies(l) > 0 {
				e = m.take(e, l)
			}
		}
		if m.ids.set(id, e); e.gone() {
			m.ids.delete(id)
			m.forget(e)
		}
	}
}

// Match returns the leading blocks of the prompt last looked up that the target holds in each tier or a faster one.
// Where the mirror may lack blocks, or an id stands for several, the deepest block vouches for those before it, since
// engines evict a prompt from its end.
func (m *Mirror) Match(d *Depth) (blocks [tiers]int) {
	for tier := range tiers {
		n := d.whole[tier]
		if tier > 0 && m.stateGroups > 0 {
			n = d.deepest[tier] // the GPU's blocks count only as far as Resumable says
		} else if m.joined || tier > 0 && m.stride > 1 {
			n = max(n, d.deepest[tier])
		}
		blocks[tier] = int(n)
	}
	return blocks
}

// Resumable returns the most blocks of the prompt last looked up, and no more than n, after which a hybrid model has the
// state to go on. Any other model can go on anywhere.
func (m *Mirror) Resumable(n int) int {
	if m.stateGroups == 0 {
		return n
	}
	need, run := max(m.stateBlocks, 1), 0
	if m.joined {
		need = 1
	}
	for i := len(m.index.path) - 1; i >= 0; i-- {
		step := m.index.path[i]
		var marks []mark
		if sh := m.shareIn(step.segment); sh != nil {
			marks = sh.marks
		}
		for at := min(step.shared, n-run-int(step.depth)) - 1; at >= 0; at-- {
			if at >= len(marks) || int(marks[at][state]) < m.stateGroups {
				n, run = int(step.depth)+at, 0
			} else if run++; run == need {
				return n
			}
		}
	}
	return n
}
