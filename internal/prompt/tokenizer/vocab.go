package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// vocabulary maps tokens, as tokenizer.json spells them, to ids.
type vocabulary map[string]uint32

func readVocabulary(v jsonview.Value) (vocabulary, error) {
	if v.Kind() != jsonview.Object || v.Len() == 0 {
		return nil, errors.New("model.vocab must map tokens to ids")
	}
	vocab := make(vocabulary, v.Len())
	ids := make([]uint32, 0, v.Len())
	for token, value := range v.Members() {
		id, ok := readID(value)
		if !ok {
			return nil, fmt.Errorf("model.vocab: token %.40q has no valid id", token.Text())
		}
		vocab[token.Text()], ids = id, append(ids, id)
	}
	slices.Sort(ids)
	if len(slices.Compact(ids)) != len(vocab) {
		return nil, errors.New("model.vocab repeats a token or an id")
	}
	return vocab, nil
}

func readID(v jsonview.Value) (uint32, bool) {
	id, ok := v.Int()
	return uint32(id), ok && 0 <= id && id <= math.MaxInt32
}

func newBPE(vocab vocabulary, merges jsonview.Value, p pipeline) (*bpe, error) {
	if merges.Kind() != jsonview.Array {
		return nil, errors.New("tokenizer.json: model.merges must be a list")
	}
	b := &bpe{merges: newMergeTable(merges.Len()), whole: newWordTable(len(vocab))}
	for c := range b.byteIDs {
		b.byteIDs[c] = noID
	}
	appendText := appendSpaced
	if p.byteLevel {
		appendText = newAlphabet().appendBytes
	}
	var text []byte
	var words []vocabWord
	for token, id := range vocab {
		start, ok := len(text), false
		if text, ok = appendText(text, token); !ok || len(text) == start {
			continue
		}
		words = append(words, vocabWord{id, uint32(start), uint32(len(text))})
		if len(text) == start+1 {
			b.byteIDs[text[start]] = id
		}
	}
	// Common words have low ids, and those that come first get the slots that are tried first.
	slices.SortFunc(words, func(a, b vocabWord) int { return cmp.Compare(a.id, b.id) })

	var err error
	if !p.byteLevel {
		b.chars, err = newCharModel(vocab, &b.byteIDs, p)
	} else if (p.unknown != "" || p.byteFallback) && b.lacksTextByte() {
		err = declined("a byte-level vocabulary that needs unk_token or byte_fallback")
	}
	if err == nil {
		err = b.readMerges(newTokenIndex(vocab), merges)
	}
	if err != nil {
		return nil, err
	}

	var s scratch
	var ids []uint32
	for _, word := range words {
		// Merging does not lead to every token, so without ignore_merges the short cut is taken only where it is seen to.
		if !p.ignoreMerges {
			s.spelled = b.spell(s.spelled[:0], text[word.start:word.end])
			if ids = b.merge(ids[:0], s.spelled, &s); len(ids) != 1 || ids[0] != word.id {
				continue
			}
		}
		b.whole.set(text[word.start:word.end], word.id)
	}
	return b, nil
}

// vocabWord is a token whose text lies in a shared buffer.
type vocabWord struct{ id, start, end uint32 }

// alphabet maps the characters that a byte-level vocabulary is spelled in to their bytes, and others to -1.
type alphabet []int16

// newAlphabet lets each printable Latin-1 character stand for itself. The other bytes, in order, start at U+0100.
func newAlphabet() alphabet {
	a := make(alphabet, 256)
	for c := range int16(256) {
		if a[c] = c; c <= ' ' || 0x7F <= c && c <= 0xA0 || c == 0xAD {
			a[c] = -1
			a = append(a, c)
		}
	}
	return a
}

// appendBytes reports false for a token that is not spelled in the alphabet, and which no text can therefore become.
func (a alphabet) appendBytes(dst []byte, token string) ([]byte, bool) {
	for _, r := range token {
		if int(r) >= len(a) || a[r] < 0 {
			return dst, false
		}
		dst = append(dst, byte(a[r]))
	}
	return dst, true
}

// lacksTextByte reports whether some byte that UTF-8 uses has no token.
func (b *bpe) lacksTextByte() bool {
	const firstLead, lastLead = 0xC2, 0xF4
	return slices.Contains(b.byteIDs[:utf8.RuneSelf+64], noID) || slices.Contains(b.byteIDs[firstLead:lastLead+1], noID)
}
