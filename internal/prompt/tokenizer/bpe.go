package tokenizer

import (
	"math"
	"math/bits"
	"slices"
)

const (
	noID   = math.MaxUint32
	noRank = math.MaxUint32
	// maxShortWord is the length up to which searching for the best merge beats keeping a queue.
	maxShortWord = 48
)

// bpe merges a word's bytes into tokens: always the pair of lowest rank, and the leftmost of several.
type bpe struct {
	byteIDs [256]uint32 // noID for a byte that the vocabulary lacks
	whole   wordTable   // words that are known to end as one token
	merges  mergeTable
}

// merge says when a pair of tokens joins, and into what.
type merge struct{ rank, id uint32 }

// symbol is a token in a word that is being merged.
type symbol struct {
	id         uint32
	withNext   merge
	prev, next int32 // positions, for long words only
}

func (b *bpe) encode(dst []uint32, word []byte, s *scratch) []uint32 {
	if len(word) == 1 && b.byteIDs[word[0]] != noID {
		return append(dst, b.byteIDs[word[0]])
	}
	if id, ok := b.whole.get(word); ok {
		return append(dst, id)
	}
	b.spell(s, word)
	if len(s.symbols) <= maxShortWord {
		return b.mergeShort(dst, s.symbols)
	}
	return b.mergeLong(dst, s)
}

// spell sets s.symbols to word's bytes. Like Hugging Face's BPE, it drops a byte that has no token.
func (b *bpe) spell(s *scratch, word []byte) {
	symbols := s.symbols[:0]
	if cap(symbols) < len(word) {
		symbols = make([]symbol, 0, max(len(word), maxShortWord))
	}
	for _, c := range word {
		id, n := b.byteIDs[c], len(symbols)
		if id == noID {
			continue
		}
		if n > 0 {
			symbols[n-1].withNext = b.merges.get(symbols[n-1].id, id)
		}
		symbols = append(symbols, symbol{id, merge{rank: noRank}, int32(n - 1), int32(n + 1)})
	}
	s.symbols = symbols
}

func (b *bpe) mergeShort(dst []uint32, symbols []symbol) []uint32 {
	for {
		at, best := -1, uint32(noRank)
		for i := range symbols {
			if rank := symbols[i].withNext.rank; rank < best {
				at, best = i, rank
			}
		}
		if at < 0 {
			break
		}
		id := symbols[at].withNext.id
		symbols = append(symbols[:at], symbols[at+1:]...)
		symbols[at] = symbol{id: id, withNext: merge{rank: noRank}}
		if at+1 < len(symbols) {
			symbols[at].withNext = b.merges.get(id, symbols[at+1].id)
		}
		if at > 0 {
			symbols[at-1].withNext = b.merges.get(symbols[at-1].id, id)
		}
	}
	for i := range symbols {
		dst = append(dst, symbols[i].id)
	}
	return dst
}

// mergeLong takes n log n time. An entry stays queued when its pair changes, and is known as stale by its rank.
func (b *bpe) mergeLong(dst []uint32, s *scratch) []uint32 {
	symbols, end := s.symbols, int32(len(s.symbols))
	s.queue = slices.Grow(s.queue[:0], len(symbols))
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
	for at := int32(0); at < end; at = symbols[at].next {
		dst = append(dst, symbols[at].id)
	}
	return dst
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

// mergeTable maps pairs of ids to merges by open addressing, so that a lookup is usually one cache line.
type mergeTable struct {
	slots []mergeSlot
	shift int
}

type mergeSlot struct {
	pair  uint64 // inverted, so that no real pair is 0
	merge merge
}

func newMergeTable(merges int) mergeTable {
	size := bits.Len(uint(2*merges + 1))
	return mergeTable{make([]mergeSlot, 1<<size), 64 - size}
}

func (t *mergeTable) slot(left, right uint32) (slot *mergeSlot, pair uint64) {
	const goldenRatio = 0x9E3779B97F4A7C15
	pair = ^(uint64(left)<<32 | uint64(right))
	for i := int(pair * goldenRatio >> t.shift); ; i = (i + 1) & (len(t.slots) - 1) {
		if slot = &t.slots[i]; slot.pair == pair || slot.pair == 0 {
			return slot, pair
		}
	}
}

func (t *mergeTable) set(left, right uint32, m merge) {
	slot, pair := t.slot(left, right)
	*slot = mergeSlot{pair, m}
}

func (t *mergeTable) get(left, right uint32) merge {
	if slot, _ := t.slot(left, right); slot.pair != 0 {
		return slot.merge
	}
	return merge{rank: noRank}
}
