package exact

import (
	"iter"
	"math/bits"
)

// shardBits splits a table, so that growing one part holds the router up only briefly.
const shardBits = 6

// table maps an engine's ids to entries, none of which is 0. Every id that comes is a miss in the CPU's cache, and Go's
// map would wait for each in turn, at more than all the rest of an event's cost. This one lets warm fetch many at once.
// The zero value is empty.
type table struct {
	shards [1 << shardBits]shard
	size   int
	sink   entry // keeps warm's loads from being optimised away
}

// shard is probed linearly. Its length is a power of two.
type shard struct {
	slots []slot
	used  int
}

type slot struct {
	id    uint64
	entry entry
}

// scatter spreads ids that may be small numbers. Its top bits choose the shard, and the next the slot.
func scatter(id uint64) uint64 { return (id ^ id>>32) * 0x9e3779b97f4a7c15 }

func (s *shard) home(id uint64) int {
	i, _ := bits.Mul64(scatter(id)<<shardBits, uint64(len(s.slots)))
	return int(i)
}

// find returns the position of an id, or else of the free slot where it belongs. There must be slots.
func (s *shard) find(id uint64) int {
	i := s.home(id)
	for s.slots[i].entry != 0 && s.slots[i].id != id {
		i = (i + 1) & (len(s.slots) - 1)
	}
	return i
}

func (s *shard) resize(n int) {
	old := s.slots
	s.slots = make([]slot, n)
	for _, moved := range old {
		if moved.entry != 0 {
			s.slots[s.find(moved.id)] = moved
		}
	}
}

func (t *table) shardOf(id uint64) *shard { return &t.shards[scatter(id)>>(64-shardBits)] }

// warm brings the slots of these ids into the CPU's cache.
func (t *table) warm(ids []uint64) {
	var sink entry
	for _, id := range ids {
		if s := t.shardOf(id); len(s.slots) > 0 {
			sink ^= s.slots[s.home(id)].entry
		}
	}
	t.sink = sink
}

func (t *table) get(id uint64) (e entry, known bool) {
	if s := t.shardOf(id); len(s.slots) > 0 {
		e = s.slots[s.find(id)].entry
	}
	return e, e != 0
}

func (t *table) set(id uint64, e entry) {
	s := t.shardOf(id)
	if 3*s.used >= 2*len(s.slots) {
		s.resize(max(2*len(s.slots), 8))
	}
	at := &s.slots[s.find(id)]
	if at.entry == 0 {
		s.used, t.size = s.used+1, t.size+1
	}
	*at = slot{id, e}
}

// delete removes an id that is there, and moves up those that had been put past it.
func (t *table) delete(id uint64) {
	s := t.shardOf(id)
	hole, mask := s.find(id), len(s.slots)-1
	for i := (hole + 1) & mask; s.slots[i].entry != 0; i = (i + 1) & mask {
		if (i-s.home(s.slots[i].id))&mask >= (i-hole)&mask {
			s.slots[hole], hole = s.slots[i], i
		}
	}
	s.slots[hole] = slot{}
	if s.used, t.size = s.used-1, t.size-1; s.used < len(s.slots)/8 && len(s.slots) > 8 {
		s.resize(len(s.slots) / 2)
	}
}

// all yields what the table holds. The caller may change or delete the id that it has just been given.
func (t *table) all() iter.Seq2[uint64, entry] {
	return func(yield func(uint64, entry) bool) {
		var slots []slot
		for i := range t.shards {
			slots = append(slots[:0], t.shards[i].slots...)
			for _, s := range slots {
				if s.entry != 0 && !yield(s.id, s.entry) {
					return
				}
			}
		}
	}
}

func (t *table) bytes() (n int) {
	for i := range t.shards {
		n += 16 * len(t.shards[i].slots)
	}
	return n
}
