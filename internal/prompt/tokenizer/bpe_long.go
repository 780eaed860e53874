package tokenizer

import (
	"math/bits"
	"slices"
)

// firstWindow is how many symbols of a long word are merged at a time, so that the work stays in the CPU's cache.
const firstWindow = 2048

// symbol is a token in a window that is being merged.
type symbol struct {
	id, joined uint32 // joined is what it would become with the next one
	prev, next int32
}

// mergeLong merges a word window by window, in linear time.
//
// Tokens are the encoding of their text exactly if each two neighbours are the encoding of theirs. So each window
// starts at a token of the one before, well short of that one's end, and if it starts with that token again the two
// fit together. If not, which takes a chain of merges that reaches a long way back, wider windows are tried.
func (b *bpe) mergeLong(dst, spelled []uint32, window int, s *scratch) []uint32 {
	out, anchor := dst, uint32(noID)
	for rest := spelled; ; {
		symbols := b.mergeWindow(rest[:min(window, len(rest))], s)
		if anchor != noID && symbols[0].id != anchor {
			break
		}
		limit, last := int32(window-window/8-1), len(symbols) == len(rest)
		if last {
			limit = int32(len(symbols))
		}
		at := int32(0)
		for ; at < limit && symbols[at].next <= limit; at = symbols[at].next {
			out = append(out, symbols[at].id)
		}
		if last {
			return out
		}
		if at == 0 || symbols[at].prev == 0 {
			break
		}
		at = symbols[at].prev
		out, anchor, rest = out[:len(out)-1], symbols[at].id, rest[at:]
	}
	return b.mergeLong(dst, spelled, 16*window, s)
}

// mergeWindow returns the tokens as a list linked from the first symbol.
func (b *bpe) mergeWindow(spelled []uint32, s *scratch) []symbol {
	end, leaves := int32(len(spelled)), int32(1)<<bits.Len(uint(len(spelled)-1))
	s.symbols, s.ranks = slices.Grow(s.symbols[:0], len(spelled)), slices.Grow(s.ranks[:0], 2*int(leaves))
	symbols, ranks := s.symbols[:end], s.ranks[:2*leaves]
	for at := range leaves {
		m := merge{rank: noRank}
		if at+1 < end {
			m = b.merges.get(spelled[at], spelled[at+1])
		}
		if at < end {
			symbols[at] = symbol{spelled[at], m.id, at - 1, at + 1}
		}
		ranks[leaves+at] = uint64(m.rank)<<32 | uint64(at)
	}
	for i := leaves - 1; i > 0; i-- {
		ranks[i] = min(ranks[2*i], ranks[2*i+1])
	}
	for ranks[1]>>32 != noRank {
		at := int32(uint32(ranks[1]))
		left := &symbols[at]
		gone := left.next
		left.id, left.next = left.joined, symbols[gone].next
		before, after := merge{rank: noRank}, merge{rank: noRank}
		if left.next < end {
			symbols[left.next].prev = at
			after = b.merges.get(left.id, symbols[left.next].id)
		}
		if left.prev >= 0 {
			before = b.merges.get(symbols[left.prev].id, left.id)
			symbols[left.prev].joined = before.id
			ranks.set(left.prev, before.rank)
		}
		left.joined = after.id
		ranks.set(gone, noRank)
		ranks.set(at, after.rank)
	}
	return symbols
}

// rankTree is a tournament of ranks, each with its position in the low half, whose winner is at index 1. Unlike a
// heap, it is updated without a branch that the CPU could guess wrong.
type rankTree []uint64

func (t rankTree) set(at int32, rank uint32) {
	i, best := uint(len(t)/2)+uint(at), uint64(rank)<<32|uint64(at)
	for t[i] = best; i > 1; i /= 2 {
		best = min(best, t[i^1])
		t[i/2] = best
	}
}
