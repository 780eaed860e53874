// Package tokenizer turns text into the token ids that transformers gives it, for models with a byte-level BPE
// tokenizer, and remembers the ids of text that repeats. A pipeline that it does not implement is refused when it is
// loaded. Of this module it may import only wire/jsonview.
//
// Text passes through four stages: added tokens are cut out, what lies between them is normalised, a pattern splits
// that into words, and each word's bytes are merged into tokens.
package tokenizer

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
)

// MaxWordBytes bounds a run of text that the split pattern leaves whole. Merging takes about 40 bytes of memory for
// each byte of a word.
const MaxWordBytes = 2 << 20

// ErrLongWord is the only error of Encode.
var ErrLongWord = errors.New("the text has an unbroken run of more than 2 MiB")

// Tokenizer is one model's tokenizer. It never changes, and is safe for concurrent use.
type Tokenizer struct {
	added     matcher     // added tokens that are looked for in the text as given
	nfc       *normalizer // nil if the text is not normalised
	addedLate matcher     // added tokens that are looked for after that
	pattern   pattern
	bpe       *bpe

	before, after []uint32
	special       map[string]string
	scratch       sync.Pool // of *scratch
}

// scratch is the working memory of one call.
type scratch struct {
	normal  []byte
	marks   []mark
	symbols []symbol
	queue   mergeQueue
}

// maxPooledItems keeps one huge text from pinning its working memory.
const maxPooledItems = 1 << 16

// Encode appends text's ids to dst, without the special tokens of Frame. Bytes that are not UTF-8 count as symbols.
// On an error it returns dst as it was.
func (t *Tokenizer) Encode(dst []uint32, text []byte) ([]uint32, error) {
	return t.added.split(dst, text, t.encodePiece)
}

// encodePiece encodes text that lies between added tokens.
func (t *Tokenizer) encodePiece(dst []uint32, piece []byte) ([]uint32, error) {
	s, ok := t.scratch.Get().(*scratch)
	if !ok {
		s = new(scratch)
	}
	if t.nfc != nil {
		piece = t.nfc.normalize(s, piece)
	}
	dst, err := t.addedLate.split(dst, piece, func(dst []uint32, text []byte) ([]uint32, error) {
		for len(text) > 0 {
			n := t.pattern.wordLen(text)
			if n > MaxWordBytes {
				return nil, ErrLongWord
			}
			dst, text = t.bpe.encode(dst, text[:n], s), text[n:]
		}
		return dst, nil
	})
	if max(cap(s.normal), cap(s.marks), cap(s.symbols)) <= maxPooledItems {
		t.scratch.Put(s)
	}
	return dst, err
}

// Frame returns the ids that add_special_tokens puts before and after a text. The caller must not change them.
func (t *Tokenizer) Frame() (before, after []uint32) { return t.before, t.after }

// SpecialTokens returns the texts of bos_token, eos_token and the like, as a chat template sees them.
func (t *Tokenizer) SpecialTokens() map[string]string { return maps.Clone(t.special) }

// Word is a token that is a space and three or more of the letters a to z.
type Word struct {
	ID   uint32
	Text string
}

// Words lists, in order of id, the words that encode as themselves wherever they stand in a concatenation of them.
func (t *Tokenizer) Words() []Word {
	// Every pattern splits between a letter and a space, so only an added token could join two words.
	joiners := slices.Concat(t.added.spaced, t.addedLate.spaced)
	var words []Word
	for text, id := range t.bpe.whole.all() {
		if len(text) < 4 || text[0] != ' ' || strings.ContainsFunc(text[1:], func(r rune) bool { return r < 'a' || r > 'z' }) {
			continue
		}
		joins := slices.ContainsFunc(joiners, func(token string) bool {
			head, _, _ := strings.Cut(token[1:], " ")
			return strings.HasSuffix(text, token[:1]+head)
		})
		if ids, _ := t.Encode(nil, []byte(text)); !joins && len(ids) == 1 && ids[0] == id {
			words = append(words, Word{id, text})
		}
	}
	slices.SortFunc(words, func(a, b Word) int { return cmp.Compare(a.ID, b.ID) })
	return words
}
