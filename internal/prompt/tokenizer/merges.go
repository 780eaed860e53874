package tokenizer

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// readMerges looks up millions of tokens, nearly each a cache miss. It does so in batches, in loops tight enough for
// the CPU to wait for several at once.
func (b *bpe) readMerges(index tokenIndex, merges jsonview.Value) error {
	const batch = 256
	var text []byte
	var keys []tokenKey // of each merge's left half, right half and result
	rank, total := 0, merges.Len()
	for item := range merges.Items() {
		var cut int
		if text, cut = appendPair(text[:0], item); cut <= 0 || cut == len(text) {
			return fmt.Errorf("tokenizer.json: model.merges[%d] is not a pair of tokens", rank)
		}
		if b.chars != nil {
			b.chars.noteMerge(text[:cut], text[cut:])
		}
		keys = append(keys, keyOf(xxh3.Hash128(text[:cut])), keyOf(xxh3.Hash128(text[cut:])), keyOf(xxh3.Hash128(text)))
		if rank++; rank%batch != 0 && rank < total {
			continue
		}
		index.fillIDs(keys)
		if err := b.addMerges(rank-len(keys)/3, keys); err != nil {
			return err
		}
		keys = keys[:0]
	}
	return nil
}

func (b *bpe) addMerges(firstRank int, keys []tokenKey) error {
	for i := 0; i < len(keys); i += 3 {
		left, right := keys[i].id, keys[i+1].id
		if left == noID || right == noID || keys[i+2].id == noID {
			return fmt.Errorf("tokenizer.json: model.merges[%d] needs a token that model.vocab lacks", firstRank+i/3)
		}
		if b.chars != nil && (b.chars.standIns[left] || b.chars.standIns[right]) {
			return declined("model.merges[%d], which joins a fallback byte or unk_token,", firstRank+i/3)
		}
	}
	for i := 0; i < len(keys); i += 3 {
		b.merges.set(keys[i].id, keys[i+1].id, merge{uint32(firstRank + i/3), keys[i+2].id})
	}
	return nil
}

// appendPair joins the halves of a merge, written "a b" or ["a", "b"], and returns where they meet, or -1.
func appendPair(empty []byte, item jsonview.Value) (text []byte, cut int) {
	if item.Kind() == jsonview.String {
		text = item.AppendText(empty)
		if bytes.Count(text, []byte{' '}) != 1 {
			return text, -1
		}
		cut = bytes.IndexByte(text, ' ')
		return slices.Delete(text, cut, cut+1), cut
	}
	text, halves := empty, 0
	for half := range item.Items() {
		if half.Kind() != jsonview.String {
			return text, -1
		}
		cut, halves = len(text), halves+1
		text = half.AppendText(text)
	}
	if halves != 2 {
		return text, -1
	}
	return text, cut
}

// tokenIndex finds a token's id by 95 bits of its hash, in one cache line. Its length is a power of two.
type tokenIndex []tokenKey

type tokenKey struct {
	low  uint64
	high uint32 // 0 in an empty slot only
	id   uint32
}

func keyOf(hash xxh3.Uint128) tokenKey { return tokenKey{hash.Lo, uint32(hash.Hi) | 1, noID} }

func newTokenIndex(vocab vocabulary) tokenIndex {
	keys := make([]tokenKey, 0, len(vocab))
	for token, id := range vocab {
		key := keyOf(xxh3.HashString128(token))
		key.id = id
		keys = append(keys, key)
	}
	index := make(tokenIndex, 1<<bits.Len(uint(len(vocab)+len(vocab)/2)))
	for _, key := range keys {
		*index.slot(key) = key
	}
	return index
}

func (t tokenIndex) slot(key tokenKey) *tokenKey {
	for i := key.low; ; i++ {
		if slot := &t[i&uint64(len(t)-1)]; slot.low == key.low && slot.high == key.high || slot.high == 0 {
			return slot
		}
	}
}

// fillIDs leaves noID in the keys that it does not find.
func (t tokenIndex) fillIDs(keys []tokenKey) {
	for i := range keys {
		if slot := t.slot(keys[i]); slot.high != 0 {
			keys[i].id = slot.id
		}
	}
}
