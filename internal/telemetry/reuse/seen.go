package reuse

import "github.com/inferrail/inferrail/internal/kv"

const (
	// seenSlots of four bytes are all the memory that past prompts take.
	seenSlots = 1 << 21
	// stride is the distance in blocks between the marks along a prompt.
	stride = 16
)

// seen stands in for a cache without limit. A block's hash vouches for all before it, so a prompt need only be marked at
// every stride-th block, and at each block of the two stretches where a later one is likely to part from it: where it
// parted from the earlier ones, and its end. A new mark overwrites what was in its slot, so old prompts fade.
type seen []uint32

// mark records a block, and reports whether it was there.
func (s seen) mark(h kv.Hash) bool {
	slot, tag := &s[h.Lo&uint64(len(s)-1)], uint32(h.Hi)|1
	was := *slot
	*slot = tag
	return was == tag
}

// visit records a prompt, and returns how many of its leading blocks an earlier one had. The first prompt to part from
// another in mid-stretch is credited less than a stride too little.
func (s seen) visit(blocks []kv.Hash) (depth int) {
	for end := stride; end <= len(blocks); end += stride {
		if s.mark(blocks[end-1]) {
			depth = end
		}
	}
	parting, last := depth, len(blocks)/stride*stride
	depth = max(depth, s.markStretch(blocks, parting))
	if last != parting {
		depth = max(depth, s.markStretch(blocks, last))
	}
	return depth
}

// markStretch marks the blocks from start up to the next stride-th, and returns the depth of the last that was known, or 0.
func (s seen) markStretch(blocks []kv.Hash, start int) (depth int) {
	for i := start; i < min(start+stride-1, len(blocks)); i++ {
		if s.mark(blocks[i]) {
			depth = i + 1
		}
	}
	return depth
}
