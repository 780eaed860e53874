// Package exact mirrors what each target's KV cache holds, from the events that engines publish. It is part of the
// router core and imports only kv.
//
// All targets share one prefix tree whose nodes are segments of blocks. A fork may leave a segment anywhere, so none is
// ever split, and a block keeps its place for as long as anyone holds it or anything after it. That lets each target's
// table lead from an engine's id straight to the place, which is all that a removal gives to go by.
package exact

import (
	"slices"
	"sort"

	"github.com/inferrail/inferrail/internal/kv"
)

const (
	tiers = len(kv.Match{})
	// A segment's length is bounded, so that an offset fits in an entry and growing one copies little.
	offsetBits       = 12
	maxSegmentBlocks = 1 << offsetBits
)

// Index is the tree. It is not safe for concurrent use.
type Index struct {
	starts map[uint64]*segment // by the key of the first hash
	blocks int                 // the room that the segments have
	path   []step              // of the latest lookup
	placed []kv.Hash           // by the latest store
}

type segment struct {
	hashes []kv.Hash
	depth  int32 // the blocks before it
	parent *segment
	// forks counts the segments that continue this one, and kept the blocks up to the last that any has started from.
	forks, kept int32
	holders     []holder
}

// holder sums up a share inside its segment, so that a lookup follows no pointer per target.
type holder struct {
	slot int32
	// By tier: the leading blocks that are in it or a faster one, and the blocks up to the last that is in it.
	prefix, end [tiers]uint16
	share       *share
}

type step struct {
	*segment
	shared int
}

// New returns an empty index.
func New() *Index { return &Index{starts: map[uint64]*segment{}} }

// Empty reports whether no mirror holds anything.
func (x *Index) Empty() bool { return len(x.starts) == 0 }

// Bytes estimates the memory of the tree, without that of the mirrors.
func (x *Index) Bytes() int {
	const perSegment, perBlock = 120, 16
	return len(x.starts)*perSegment + x.blocks*perBlock
}

func key(h kv.Hash) uint64 { return h.Lo + h.Hi*0x9e3779b97f4a7c15 }

// Depth is how far into a prompt one mirror reaches, in blocks and by tier.
type Depth struct {
	whole   [tiers]int32 // with no block missing
	deepest [tiers]int32 // whatever is missing before
}

// Lookup returns the depth of each of so many slots, in dst's memory.
func (x *Index) Lookup(dst []Depth, slots int, blocks []kv.Hash) []Depth {
	dst = slices.Grow(dst[:0], slots)[:slots]
	clear(dst)
	clear(x.path)
	x.path = x.path[:0]
	for depth := int32(0); int(depth) < len(blocks); {
		s := x.starts[key(blocks[depth])]
		if s == nil {
			break
		}
		shared := int32(s.shared(blocks[depth:]))
		x.path = append(x.path, step{s, int(shared)})
		for i := range s.holders {
			h := &s.holders[i]
			d := &dst[h.slot]
			for tier := range tiers {
				if d.whole[tier] == depth {
					d.whole[tier] += min(int32(h.prefix[tier]), shared)
				}
				if h.end[tier] > 0 {
					d.deepest[tier] = depth + min(int32(h.end[tier]), shared)
				}
			}
		}
		depth += shared
	}
	return dst
}

// shared counts the leading blocks that the segment has in common with blocks, of which the first is known to be one.
func (s *segment) shared(blocks []kv.Hash) int {
	n := min(len(s.hashes), len(blocks))
	if s.hashes[n-1] == blocks[n-1] {
		return n
	}
	return max(sort.Search(n-1, func(i int) bool { return s.hashes[i] != blocks[i] }), 1)
}

// place is the end of a prefix: a segment, and how many of its blocks belong to it. The zero value is the empty prefix.
type place struct {
	*segment
	n int
}

func (p place) hash() kv.Hash { return p.hashes[p.n-1] }

func (p place) blocks() int {
	if p.segment == nil {
		return 0
	}
	return int(p.depth) + p.n
}

// above returns the end of the prefix that the place's segment continues.
func (p place) above() place {
	if p.parent == nil {
		return place{}
	}
	return place{p.parent, int(p.depth - p.parent.depth)}
}

// walker goes down the tree, and adds the blocks that it lacks.
type walker struct {
	place
	index *Index
	fresh bool // it has added one, so nothing can lie ahead
}

// step moves on to the next block. ahead is how many more are expected to follow it.
func (w *walker) step(h kv.Hash, ahead int) {
	x, s := w.index, w.segment
	if !w.fresh {
		if s != nil && w.n < len(s.hashes) && s.hashes[w.n] == h {
			w.n++
			return
		}
		if fork := x.starts[key(h)]; fork != nil {
			w.place = place{fork, 1}
			return
		}
		w.fresh = true
	}
	if s == nil || w.n < len(s.hashes) || w.n == maxSegmentBlocks {
		fork := &segment{depth: int32(w.blocks()), parent: s}
		if s != nil {
			s.forks, s.kept = s.forks+1, max(s.kept, int32(w.n))
		}
		x.starts[key(h)], s, w.place = fork, fork, place{fork, 0}
	}
	x.blocks -= cap(s.hashes)
	s.hashes = append(roomFor(s.hashes, 1, ahead), h)
	x.blocks += cap(s.hashes)
	w.n++
}

// roomFor makes room for n more items, and if it has to move them, for those expected. It adds less than append would,
// since most segments stop growing soon.
func roomFor[T any](items []T, n, expected int) []T {
	if len(items)+n <= cap(items) {
		return items
	}
	size := min(len(items)+n+max(expected, len(items)/4), maxSegmentBlocks)
	return append(slices.Grow([]T(nil), size), items...)
}

// cut shortens items, and lets go of their memory once most of it is unused.
func cut[T any](items []T, n int) []T {
	if n > 0 && n < cap(items)/4 && cap(items) > 32 {
		return slices.Clone(items[:n])
	}
	return items[:n]
}

// trim drops the blocks at a segment's end that nobody needs, and the segment with its last one.
func (x *Index) trim(s *segment) {
	for ; s != nil; s = s.parent {
		needed := int(s.kept)
		for i := 0; i < len(s.holders) && needed < len(s.hashes); i++ {
			needed = max(needed, len(s.holders[i].share.marks))
		}
		x.blocks -= cap(s.hashes)
		if needed > 0 {
			s.hashes = cut(s.hashes, needed)
			x.blocks += cap(s.hashes)
			return
		}
		if delete(x.starts, key(s.hashes[0])); s.parent != nil {
			if s.parent.forks--; s.parent.forks > 0 {
				return
			}
			s.parent.kept = 0
		}
	}
}
