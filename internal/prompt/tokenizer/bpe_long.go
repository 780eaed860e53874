package tokenizer

import (
	"math"
	"slices"
)

// firstWindow is how many symbols of a long word are merged at a time, so that the queue stays in the CPU's cache.
const firstWindow = 2048

// symbol is a token in a window that is being merged.
type symbol struct {
	id         uint32
	withNext   merge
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
		symbols := b.mergeByQueue(rest[:min(window, len(rest))], s)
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

// mergeByQueue returns the tokens as a list linked from the first symbol. An entry stays queued when its pair
// changes, and is known as stale by its rank.
func (b *bpe) mergeByQueue(spelled []uint32, s *scratch) []symbol {
	s.symbols, s.queue = slices.Grow(s.symbols[:0], len(spelled)), s.queue[:0]
	symbols, end := s.symbols[:len(spelled)], int32(len(spelled))
	for at := range end {
		symbols[at] = symbol{spelled[at], merge{rank: noRank}, at - 1, at + 1}
		if at+1 < end {
			symbols[at].withNext = b.merges.get(spelled[at], spelled[at+1])
		}
	}
	for at := range end {
		s.queue.push(symbols[at].withNext.rank, at)
	}
	for len(s.queue) > 0 {
		rank, at := s.queue.pop()
		left := &symbols[at]
		if left.withNext.rank != rank {
			continue
		}
		right := &symbols[left.next]
		left.id, left.next = left.withNext.id, right.next
		left.withNext.rank, right.withNext.rank = noRank, noRank
		if left.next < end {
			symbols[left.next].prev = at
			left.withNext = b.merges.get(left.id, symbols[left.next].id)
			s.queue.push(left.withNext.rank, at)
		}
		if left.prev >= 0 {
			before := &symbols[left.prev]
			before.withNext = b.merges.get(before.id, left.id)
			s.queue.push(before.withNext.rank, left.prev)
		}
	}
	return symbols
}

// mergeQueue is a binary heap of ranks and positions. container/heap would allocate for each entry.
type mergeQueue []uint64

func (q *mergeQueue) push(rank uint32, at int32) {
	if rank == noRank {
		return
	}
	entry := uint64(rank)<<32 | uint64(at)
	*q = append(*q, entry)
	heap, i := *q, len(*q)-1
	for ; i > 0 && heap[(i-1)/2] > entry; i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = entry
}

func (q *mergeQueue) pop() (rank uint32, at int32) {
	heap, n := *q, len(*q)-1
	top, last, i := heap[0], heap[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if heap[child+1] < heap[child] {
			child++
		}
		if heap[child] >= last {
			break
		}
		heap[i] = heap[child]
	}
	heap[i], *q = last, heap[:n]
	return uint32(top >> 32), int32(top & math.MaxInt32)
}
