package tokenizer

import (
	"math"
	"math/bits"
)

const (
	noID = math.MaxUint32
	// A short word's pairs are compared as a rank with the position in its low bits.
	positionBits = 6
	noRank       = math.MaxUint32 >> positionBits // above the count of values in any file
	// maxShortWord is the length up to which searching for the best merge beats keeping a rankTree.
	maxShortWord = 1<<positionBits - 1
)

// bpe merges a word's symbols into tokens: always the pair of lowest rank, and the leftmost of several.
type bpe struct {
	byteIDs [256]uint32 // the token that a byte is by itself, or noID
	chars   *charModel  // nil if the symbols are bytes
	whole   wordTable   // words that are known to end as one token
	merges  mergeTable
}

// merge says when a pair of tokens joins, and into what.
type merge struct{ rank, id uint32 }

// encode appends the ids of the word text[:n]. It is given the text after the word so that it can read in whole
// machine words.
func (b *bpe) encode(dst []uint32, text []byte, n int, s *scratch) []uint32 {
	if id, ok := b.whole.get(text, n); ok {
		return append(dst, id)
	}
	s.spelled = b.spell(s.spelled[:0], text[:n])
	return b.merge(dst, s.spelled, s)
}

// spell appends the ids of word's symbols. Like Hugging Face's BPE, it drops a byte that has no token.
func (b *bpe) spell(dst []uint32, word []byte) []uint32 {
	if b.chars != nil {
		return b.chars.spell(dst, word, &b.byteIDs)
	}
	for _, c := range word {
		if id := b.byteIDs[c]; id != noID {
			dst = append(dst, id)
		}
	}
	return dst
}

func (b *bpe) merge(dst, spelled []uint32, s *scratch) []uint32 {
	switch {
	case len(spelled) < 2:
		return append(dst, spelled...)
	case len(spelled) <= maxShortWord:
		return b.mergeShort(dst, spelled)
	}
	return b.mergeLong(dst, spelled, firstWindow, s)
}

// mergeShort takes 1 to maxShortWord symbols.
func (b *bpe) mergeShort(dst, spelled []uint32) []uint32 {
	const size, none = maxShortWord + 1, noRank << positionBits
	var ids, joined, keys [size]uint32
	n := copy(ids[:], spelled)
	pair := func(left, right int) {
		m := b.merges.get(ids[left%size], ids[right%size])
		keys[left%size], joined[left%size] = m.rank<<positionBits|uint32(left), m.id
	}
	for i := range n - 1 {
		pair(i, i+1)
	}
	live := uint64(1)<<n - 1 // the positions where a token starts
	for {
		best := uint32(none)
		for _, key := range keys[:n-1] {
			best = min(best, key)
		}
		if best == none {
			break
		}
		at := int(best % size)
		after := live &^ (2<<at - 1)
		gone := bits.TrailingZeros64(after) % size
		live, after = live&^(1<<gone), after&(after-1)
		ids[at], keys[at], keys[gone] = joined[at], none, none
		if after != 0 {
			pair(at, bits.TrailingZeros64(after))
		}
		if at > 0 {
			pair(bits.Len64(live&(1<<at-1))-1, at)
		}
	}
	for ; live != 0; live &= live - 1 {
		dst = append(dst, ids[bits.TrailingZeros64(live)%size])
	}
	return dst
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
	t := mergeTable{make([]mergeSlot, 1<<size), 64 - size}
	for i := range t.slots {
		t.slots[i].merge.rank = noRank
	}
	return t
}

func (t *mergeTable) slot(pair uint64) *mergeSlot {
	for i := int(pair * goldenRatio >> (t.shift & 63)); ; i = (i + 1) & (len(t.slots) - 1) {
		if slot := &t.slots[i]; slot.pair == pair || slot.pair == 0 {
			return slot
		}
	}
}

func (t *mergeTable) set(left, right uint32, m merge) {
	pair := ^(uint64(left)<<32 | uint64(right))
	*t.slot(pair) = mergeSlot{pair, m}
}

// get returns a rank of noRank for tokens that do not join.
func (t *mergeTable) get(left, right uint32) merge {
	return t.slot(^(uint64(left)<<32 | uint64(right))).merge
}
