// Package tokenizer turns text into the token ids that transformers gives it, for models with a byte-level or a
// SentencePiece-style BPE tokenizer, and remembers the ids of text that repeats. A pipeline that it does not implement
// is refused when it is loaded. Of this module it may import only lru and wire/jsonview.
//
// Text passes through four steps: added tokens are cut out, what lies between them is normalised, patterns split
// that into words, and each word's symbols are merged into tokens.
package tokenizer

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// MaxWordBytes bounds a run of text that must be merged as one word.
const MaxWordBytes = 2 << 20

// ErrLongWord is Encode's error for a word of more than MaxWordBytes.
var ErrLongWord = errors.New("the text has an unbroken run of more than 2 MiB")

// Tokenizer is one model's tokenizer. It never changes, and is safe for concurrent use.
type Tokenizer struct {
	outer, inner  matcher     // added tokens that are looked for in the text as given; see nestMatchers
	nfc           *normalizer // nil without NFC
	spacesEarly   bool
	prependsSpace bool
	late          matcher // added tokens that are looked for in normalised text
	prefix        prefixScheme
	stages        []stage
	bpe           *bpe
	cuts          cutRule
	breaks        bool // wherever an outer token stands, it is found, and the text on either side does not bear on it

	before, after []uint32
	special       map[string]string
	scratch       sync.Pool // of *scratch
}

// place is where a part of a text stands, which decides whether some tokenizers put a space before it.
type place uint8

const (
	textStart place = iota
	afterToken
	afterCut
)

// encodeFunc appends the ids of a part of a text, which is not empty.
type encodeFunc func(dst []uint32, text []byte, where place) ([]uint32, error)

// scratch is the working memory of one call.
type scratch struct {
	normal, spaced, prefixed []byte
	marks                    []mark
	spelled                  []uint32
	symbols                  []symbol
	ranks                    rankTree
	regexDeadline            time.Time
}

// maxPooledItems keeps one huge text from pinning its working memory.
const maxPooledItems = 1 << 16

func (t *Tokenizer) borrow() *scratch {
	if s, ok := t.scratch.Get().(*scratch); ok {
		return s
	}
	return new(scratch)
}

func (t *Tokenizer) release(s *scratch) {
	if max(cap(s.normal), cap(s.spaced), cap(s.prefixed), cap(s.marks), cap(s.spelled)) <= maxPooledItems {
		s.regexDeadline = time.Time{}
		t.scratch.Put(s)
	}
}

// Encode appends text's ids to dst, without the special tokens of Frame. Bytes that are not UTF-8 count as symbols.
// On an error, which is ErrLongWord or wraps ErrPattern, it returns dst as it was.
func (t *Tokenizer) Encode(dst []uint32, text []byte) ([]uint32, error) {
	return t.encodeAt(dst, text, textStart)
}

func (t *Tokenizer) encodeAt(dst []uint32, text []byte, where place) ([]uint32, error) {
	s := t.borrow()
	defer t.release(s)
	return t.outer.split(dst, text, where, func(dst []uint32, piece []byte, where place) ([]uint32, error) {
		return t.encodePiece(s, dst, piece, where)
	})
}

// NextBreak returns the first position from at on where a special token starts, or len(text). The ids of a text are those
// of the part before such a break and then those of the rest. A tokenizer for which that may not hold has no breaks.
func (t *Tokenizer) NextBreak(text []byte, at int) int {
	if !t.breaks || at >= len(text) {
		return len(text)
	}
	s := search{matcher: &t.outer, text: text}
	for at = s.next(at); at < len(text); at = s.next(at + 1) {
		if token, _ := t.outer.root.longest(text[at:]); token != nil {
			break
		}
	}
	return at
}

// encodePiece encodes text that lies between outer tokens.
func (t *Tokenizer) encodePiece(s *scratch, dst []uint32, piece []byte, where place) ([]uint32, error) {
	plain := func(dst []uint32, text []byte, where place) ([]uint32, error) {
		return t.encodeWords(s, dst, t.addPrefix(s, text, where), t.stages)
	}
	return t.inner.split(dst, piece, where, func(dst []uint32, text []byte, where place) ([]uint32, error) {
		return t.late.split(dst, t.normalize(s, text, where), where, plain)
	})
}

// normalize returns text itself or a copy in s.
func (t *Tokenizer) normalize(s *scratch, text []byte, where place) []byte {
	if t.nfc != nil {
		text = t.nfc.normalize(s, text)
	}
	if t.spacesEarly {
		text = respace(&s.spaced, text, t.prependsSpace && where != afterCut, true)
	}
	return text
}

// addPrefix does what Metaspace and ByteLevel do before they split.
func (t *Tokenizer) addPrefix(s *scratch, text []byte, where place) []byte {
	hasMetaspaces := t.bpe.chars != nil && !t.spacesEarly
	wanted := t.prefix == prefixAlways && where != afterCut || t.prefix == prefixFirst && where == textStart
	wanted = wanted && text[0] != ' ' && (!hasMetaspaces || !bytes.HasPrefix(text, []byte(metaspace)))
	return respace(&s.prefixed, text, wanted, hasMetaspaces)
}

// respace puts a space before text and turns its metaspaces into spaces, each if asked. It copies to buf only if it must.
func respace(buf *[]byte, text []byte, prepend, metaspaces bool) []byte {
	if metaspaces = metaspaces && bytes.Contains(text, []byte(metaspace)); !prepend && !metaspaces {
		return text
	}
	if *buf = (*buf)[:0]; prepend {
		*buf = append(*buf, ' ')
	}
	if metaspaces {
		*buf = appendWithSpaces(*buf, text)
	} else {
		*buf = append(*buf, text...)
	}
	return *buf
}

// addsSpace reports whether a text's ids depend on its place.
func (t *Tokenizer) addsSpace() bool { return t.prependsSpace || t.prefix != prefixNever }

// encodeWords splits text by each of the stages in turn, and merges the words that come of it.
func (t *Tokenizer) encodeWords(s *scratch, dst []uint32, text []byte, stages []stage) (_ []uint32, err error) {
	switch {
	case len(stages) == 0 && len(text) > MaxWordBytes:
		return dst, ErrLongWord
	case len(stages) == 0:
		return t.bpe.encode(dst, text, len(text), s), nil
	case stages[0].regex != nil:
		err = stages[0].regex.each(text, &s.regexDeadline, func(word []byte) (err error) {
			dst, err = t.encodeWords(s, dst, word, stages[1:])
			return err
		})
		return dst, err
	case len(stages) == 1:
		return t.encodeByPattern(s, dst, text, stages[0].pattern)
	}
	for pattern := stages[0].pattern; len(text) > 0 && err == nil; {
		n := pattern.wordLen(text)
		dst, err = t.encodeWords(s, dst, text[:n], stages[1:])
		text = text[n:]
	}
	return dst, err
}

// encodeByPattern is encodeWords for a last stage that is a pattern, which nearly all text goes through.
func (t *Tokenizer) encodeByPattern(s *scratch, dst []uint32, text []byte, p pattern) ([]uint32, error) {
	var batch [wordBatch]int
	for len(text) > 0 {
		lengths := batch[:0]
		for rest := text; len(rest) > 0 && len(lengths) < wordBatch; {
			n := p.wordLen(rest)
			lengths, rest = append(lengths, n), rest[n:]
		}
		t.bpe.whole.prefetch(text, lengths)
		for _, n := range lengths {
			if n > MaxWordBytes {
				return dst, ErrLongWord
			}
			dst, text = t.bpe.encode(dst, text, n, s), text[n:]
		}
	}
	return dst, nil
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
// A tokenizer whose normalizer puts a space before every text gives that space a token besides.
func (t *Tokenizer) Words() []Word {
	// The patterns split between a letter and a space, so only an added token could join two different words.
	joiners := slices.DeleteFunc(slices.Concat(t.outer.tokens, t.inner.tokens, t.late.tokens), func(token string) bool {
		return !strings.Contains(token[1:], " ")
	})
	var words []Word
	for text, id := range t.bpe.whole.all() {
		if len(text) < 4 || text[0] != ' ' || strings.ContainsFunc(text[1:], func(r rune) bool { return r < 'a' || r > 'z' }) {
			continue
		}
		joins := slices.ContainsFunc(joiners, func(token string) bool {
			head, _, _ := strings.Cut(token[1:], " ")
			return strings.HasSuffix(text, token[:1]+head)
		})
		if joins || t.bpe.chars != nil && t.bpe.chars.joins[text[len(text)-1]][' '] {
			continue
		}
		if ids, _ := t.encodeAt(nil, []byte(text+text), afterCut); slices.Equal(ids, []uint32{id, id}) {
			words = append(words, Word{id, text})
		}
	}
	slices.SortFunc(words, func(a, b Word) int { return cmp.Compare(a.ID, b.ID) })
	return words
}
