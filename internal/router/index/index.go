// Package index predicts what each target's KV cache holds, from the prompts that were sent there. It is part of the
// router core and imports only kv.
//
// All targets share one prefix tree whose nodes are runs of blocks. A chained hash names its whole prefix, so a run
// is found by its first hash and compared by binary search, and the cost of a prompt follows the number of forks on
// its path rather than its length.
package index

import (
	"slices"
	"sort"

	"github.com/inferrail/inferrail/internal/kv"
)

// Index is the tree. It is not safe for concurrent use.
type Index struct {
	runs   map[uint64]*run // by first hash
	caches []*Cache        // by slot
	blocks int             // that the runs have room for
	free   []int32         // slots whose cache is closed
	spares spares
}

// run is a stretch of blocks with no fork in it. It lives while some cache holds a part of it. A cache that holds any
// of a run holds all of its ancestors.
type run struct {
	// Half of each hash is kept, which halves the index and what a booking writes. Among a million blocks, one lookup
	// in ten trillion meets a false match, and that costs one wrong prediction.
	hashes      []uint64
	memory      []uint64 // from spares; hashes is its end
	blockTokens int
	parent      *run
	holders     []holder
	use         use
}

// holder is kept inside its run, so that a lookup follows no pointer per target.
type holder struct {
	slot   int32
	blocks int32 // leading blocks of the run that a lookup credits
	pins   int32 // requests in flight through the run; while there are any, all of it counts as held
	*holding
}

// New returns an empty index.
func New() *Index {
	return &Index{runs: map[uint64]*run{}, spares: spares{bySize: map[int][][]uint64{}}}
}

// Bytes estimates the memory of the tree.
func (x *Index) Bytes() int {
	const perRun, perBlock = 240, 8
	return len(x.runs)*perRun + (x.blocks+x.spares.blocks)*perBlock
}

// Depth is how many leading blocks of a prompt a cache holds, and how many of those a request in flight uses.
type Depth struct{ Held, Pinned int32 }

// Lookup returns each cache's depth, by slot, in dst's memory. If the prompt leaves the tree at a fork, it describes
// the prefix up to there.
func (x *Index) Lookup(dst []Depth, blocks []kv.Hash) ([]Depth, kv.Trunk) {
	dst = slices.Grow(dst[:0], len(x.caches))[:len(x.caches)]
	clear(dst)
	var last *run
	depth := 0
	for depth < len(blocks) {
		r := x.runs[blocks[depth].Lo]
		if r == nil {
			break
		}
		shared := r.shared(blocks[depth:])
		for _, h := range r.holders {
			d := &dst[h.slot]
			if d.Held = int32(depth) + min(h.blocks, int32(shared)); h.pins > 0 {
				d.Pinned = d.Held
			}
		}
		if shared < len(r.hashes) {
			return dst, kv.Trunk{}
		}
		last, depth = r, depth+shared
	}
	if last == nil {
		return dst, kv.Trunk{}
	}
	return dst, last.use.trunk(depth)
}

// shared counts the leading blocks that the run has in common with blocks.
func (r *run) shared(blocks []kv.Hash) int {
	n := min(len(r.hashes), len(blocks))
	if r.hashes[n-1] == blocks[n-1].Lo {
		return n
	}
	return sort.Search(n-1, func(i int) bool { return r.hashes[i] != blocks[i].Lo })
}

// insert makes blocks a path of whole runs. It returns the last of them, and how many blocks are new to the tree.
func (x *Index) insert(blocks []kv.Hash, blockTokens int) (last *run, added int) {
	for len(blocks) > 0 {
		r := x.runs[blocks[0].Lo]
		if r == nil {
			r = x.newRun(len(blocks), blockTokens, last)
			for i, h := range blocks {
				r.hashes[i] = h.Lo
			}
			x.runs[blocks[0].Lo], added = r, len(blocks)
			if last != nil {
				last.use.branches++
			}
		} else if shared := r.shared(blocks); shared < len(r.hashes) {
			r = x.split(r, shared)
		}
		x.reweigh(r, blockTokens)
		last, blocks = r, blocks[len(r.hashes):]
	}
	return last, added
}

// reweigh sets what a run's blocks stand for. For content keys that is an estimate, and a system prompt that was recorded
// before it had been learned must not keep the wrong size for as long as it lives.
func (x *Index) reweigh(r *run, blockTokens int) {
	if change := blockTokens - r.blockTokens; change != 0 {
		for _, h := range r.holders {
			c := x.caches[h.slot]
			if c.heldTokens += int(h.blocks) * change; h.pins > 0 {
				c.pinnedTokens += int(h.blocks) * change
			}
		}
		r.blockTokens = blockTokens
	}
}

func (x *Index) newRun(blocks, blockTokens int, parent *run) *run {
	memory := x.spares.take(blocks)
	x.blocks += cap(memory)
	return &run{hashes: memory, memory: memory, blockTokens: blockTokens, parent: parent}
}

// split cuts a run after n blocks and returns the upper part. The lower part keeps its identity, because children
// and pins point at it.
func (x *Index) split(lower *run, n int) *run {
	// The copy keeps a short, long-lived prefix from holding on to the memory of a long prompt.
	upper := x.newRun(n, lower.blockTokens, lower.parent)
	copy(upper.hashes, lower.hashes)
	upper.use = lower.use
	upper.use.branches = 1
	lower.hashes, lower.parent = lower.hashes[n:], upper
	x.runs[upper.hashes[0]] = upper

	upper.holders = make([]holder, len(lower.holders))
	remaining := lower.holders[:0]
	for i, h := range lower.holders {
		if int(h.blocks) <= n {
			h.run, upper.holders[i] = upper, h
			continue
		}
		above := &holding{run: upper, computed: min(h.computed, n), used: h.used}
		above.linkAfter(h.holding) // an engine evicts a prompt from its tail
		upper.holders[i] = holder{h.slot, int32(n), h.pins, above}
		h.blocks, h.computed = h.blocks-int32(n), max(h.computed-n, 0)
		remaining = append(remaining, h)
	}
	clear(lower.holders[len(remaining):])
	if lower.holders = remaining; len(remaining) > 0 {
		x.runs[lower.hashes[0]] = lower
	} else {
		x.blocks -= cap(lower.memory)
	}
	return upper
}

// find returns the position of a cache among the run's holders, or -1.
func (r *run) find(slot int32) int {
	for i := range r.holders {
		if r.holders[i].slot == slot {
			return i
		}
	}
	return -1
}

// drop removes a run's holder, and the run with its last one.
func (x *Index) drop(r *run, i int) {
	last := len(r.holders) - 1
	r.holders[i].unlink()
	r.holders[i], r.holders[last] = r.holders[last], holder{}
	if r.holders = r.holders[:last]; last == 0 {
		delete(x.runs, r.hashes[0])
		x.blocks -= cap(r.memory)
		x.spares.keep(r.memory)
	}
}
