package tokenizer

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// inlineWordBytes is the longest word that fits in a slot of a wordTable, beside its length.
const inlineWordBytes = 11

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
	size := bits.Len(uint(words + words/2))
	return wordTable{make([]wordSlot, 1<<size), 64 - size, map[string]uint32{}}
}

func (t *wordTable) slot(word []byte) (slot *wordSlot, key wordSlot) {
	const goldenRatio = 0x9E3779B97F4A7C15
	key.tail = uint32(len(word)) << 24
	for i, c := range word {
		if i < 8 {
			key.head |= uint64(c) << (8 * i)
		} else {
			key.tail |= uint32(c) << (8 * (i - 8))
		}
	}
	mixed := key.head*goldenRatio + uint64(key.tail)
	for i := int((mixed ^ mixed>>32) * goldenRatio >> t.shift); ; i = (i + 1) & (len(t.slots) - 1) {
		if slot = &t.slots[i]; slot.tail == 0 || (slot.head == key.head && slot.tail == key.tail) {
			return slot, key
		}
	}
}

func (t *wordTable) set(word []byte, id uint32) {
	if len(word) > inlineWordBytes {
		t.long[string(word)] = id
		return
	}
	slot, key := t.slot(word)
	*slot = wordSlot{key.head, key.tail, id}
}

func (t *wordTable) get(word []byte) (id uint32, ok bool) {
	if len(word) > inlineWordBytes {
		id, ok = t.long[string(word)]
		return id, ok
	}
	slot, _ := t.slot(word)
	return slot.id, slot.tail != 0
}

func (t *wordTable) all() iter.Seq2[string, uint32] {
	return func(yield func(string, uint32) bool) {
		for _, slot := range t.slots {
			word := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, slot.head), slot.tail)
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
