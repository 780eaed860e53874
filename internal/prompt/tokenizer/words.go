package tokenizer

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// goldenRatio spreads the bits of what it multiplies into the top of the product.
const goldenRatio = 0x9E3779B97F4A7C15

// inlineWordBytes is the longest word that fits in a slot of a wordTable, beside its length.
const inlineWordBytes = 11

// wordBatch is about as many loads as a core can have waiting for memory.
const wordBatch = 24

// wordTable maps words to ids. Nearly all the words of a text are short enough to lie in the slot itself, where a
// lookup costs one cache miss and not the three of a Go map.
type wordTable struct {
	slots []wordSlot
	shift int
	long  map[string]uint32
}

// wordSlot holds a word's bytes, padded with zeros, and its length in the last byte. An empty one has a tail of 0.
type wordSlot struct {
	head uint64
	tail uint32
	id   uint32
}

func newWordTable(words int) wordTable {
	size := bits.Len(uint(words + words/2 + 1))
	return wordTable{make([]wordSlot, 1<<size), 64 - size, map[string]uint32{}}
}

// pack returns text[:n] as a slot holds it.
func pack(text []byte, n int) (head uint64, tail uint32) {
	if len(text) <= inlineWordBytes {
		var padded [inlineWordBytes + 1]byte
		copy(padded[:], text)
		text = padded[:]
	}
	head = binary.LittleEndian.Uint64(text) & (1<<uint(8*n) - 1)
	return head, binary.LittleEndian.Uint32(text[8:])&(1<<uint(8*max(n-8, 0))-1) | uint32(n)<<24
}

// home is where the search for a word begins.
func (t *wordTable) home(head uint64, tail uint32) int {
	mixed := head*goldenRatio + uint64(tail)
	return int((mixed ^ mixed>>32) * goldenRatio >> (t.shift & 63))
}

// slot returns the slot that holds text[:n], or else the empty one where it belongs.
func (t *wordTable) slot(text []byte, n int) (slot *wordSlot, head uint64, tail uint32) {
	head, tail = pack(text, n)
	for i := t.home(head, tail); ; i = (i + 1) & (len(t.slots) - 1) {
		if slot = &t.slots[i]; (slot.head == head && slot.tail == tail) || slot.tail == 0 {
			return slot, head, tail
		}
	}
}

// prefetch brings into the CPU's cache the slots of up to wordBatch words, of these lengths, with which text begins.
// Lookups would wait for memory one after another, and these loads wait together. The result only keeps them from being
// optimised away.
//
//go:noinline
func (t *wordTable) prefetch(text []byte, lengths []int) (sum uint32) {
	var homes [wordBatch]int
	for i, n := range lengths {
		homes[i], text = t.home(pack(text, min(n, inlineWordBytes))), text[n:]
	}
	for _, home := range homes[:len(lengths)] {
		sum += t.slots[home].id
	}
	return sum
}

func (t *wordTable) set(word []byte, id uint32) {
	if len(word) > inlineWordBytes {
		t.long[string(word)] = id
		return
	}
	slot, head, tail := t.slot(word, len(word))
	*slot = wordSlot{head, tail, id}
}

// get looks up text[:n].
func (t *wordTable) get(text []byte, n int) (id uint32, ok bool) {
	if n > inlineWordBytes {
		id, ok = t.long[string(text[:n])]
		return id, ok
	}
	slot, _, _ := t.slot(text, n)
	return slot.id, slot.tail != 0
}

func (t *wordTable) all() iter.Seq2[string, uint32] {
	return func(yield func(string, uint32) bool) {
		var word []byte
		for _, slot := range t.slots {
			word = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(word[:0], slot.head), slot.tail)
			if slot.tail != 0 && !yield(string(word[:slot.tail>>24]), slot.id) {
				return
			}
		}
		for word, id := range t.long {
			if !yield(word, id) {
				return
			}
		}
	}
}
