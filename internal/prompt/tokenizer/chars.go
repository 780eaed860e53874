package tokenizer

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// metaspace is how a SentencePiece-style vocabulary writes a space. Rather than turn each space of a text into it,
// this package turns it into a space, in the vocabulary and in the few texts that have one.
const metaspace = "▁"

// charModel is what a SentencePiece-style model, whose symbols are characters, adds to BPE. It is also a pattern.
// Such a model merges a text as a single word, but where no merge joins two neighbours, the text on each side can
// be merged alone.
type charModel struct {
	wide     map[rune]uint32 // the tokens that are one character outside ASCII
	fallback [256]uint32     // the tokens <0x00> to <0xFF>, or noID
	unknown  uint32          // or noID
	fuse     bool            // a run of unknown characters is one token
	standIns map[uint32]bool // fallback and unknown

	splitsAtSpace bool
	joins         [256][256]bool // by the bytes on each side of a position
}

func newCharModel(vocab vocabulary, ascii *[256]uint32, p pipeline) (*charModel, error) {
	m := &charModel{
		wide: map[rune]uint32{}, unknown: noID, fuse: p.fuseUnknown, standIns: map[uint32]bool{},
		splitsAtSpace: p.splitsAtSpace,
	}
	for token, id := range vocab {
		if r, size := utf8.DecodeRuneInString(token); size > 1 && size == len(token) {
			m.wide[r] = id
		}
	}
	if p.unknown != "" {
		id, ok := vocab[p.unknown]
		if !ok {
			return nil, fmt.Errorf("tokenizer.json: model.vocab lacks the unk_token %.60q", p.unknown)
		}
		m.unknown, m.standIns[id] = id, true
	}
	complete := true
	for c := range m.fallback {
		m.fallback[c] = noID
		if id, ok := vocab[fmt.Sprintf("<0x%02X>", c)]; ok && p.byteFallback {
			m.fallback[c], m.standIns[id] = id, true
		}
		complete = complete && (m.fallback[c] != noID || ascii[c] != noID)
	}
	// A character that is dropped or unknown ties its neighbours together, so a vocabulary that may meet one is cut
	// only between characters that it has.
	for a := range m.joins {
		for b := range m.joins[a] {
			m.joins[a][b] = !utf8.RuneStart(byte(b)) || !complete && (ascii[a] == noID || ascii[b] == noID)
		}
		m.joins[a][' '] = m.joins[a][' '] && !m.splitsAtSpace
	}
	return m, nil
}

// noteMerge takes the halves as the vocabulary spells them.
func (m *charModel) noteMerge(left, right []byte) {
	a, b := left[len(left)-1], right[0]
	if bytes.HasSuffix(left, []byte(metaspace)) {
		a = ' '
	}
	if bytes.HasPrefix(right, []byte(metaspace)) {
		b = ' '
	}
	m.joins[a][b] = b != ' ' || !m.splitsAtSpace
}

func (m *charModel) wordLen(text []byte) int {
	last := text[0]
	for i, c := range text[1:] {
		if !m.joins[last][c] {
			return i + 1
		}
		last = c
	}
	return len(text)
}

// cutsAt does not allow for NFC, which could change the neighbours.
func (m *charModel) cutsAt(text []byte, i int) bool {
	return !m.joins[text[i-1]][text[i]] &&
		!bytes.HasSuffix(text[:i], []byte(metaspace)) && !bytes.HasPrefix(text[i:], []byte(metaspace))
}

// spell gives a character its token, or else those of its bytes, or else the unknown token, or else none. As in
// Hugging Face's BPE, an unknown token is held back until a character that has a token of its own.
func (m *charModel) spell(dst []uint32, word []byte, ascii *[256]uint32) []uint32 {
	held := false
	for len(word) > 0 {
		id, size := ascii[word[0]], 1
		if word[0] >= utf8.RuneSelf {
			id, size = m.wideID(word)
		}
		char := word[:size]
		switch word = word[size:]; {
		case id != noID:
			if held {
				dst, held = append(dst, m.unknown), false
			}
			dst = append(dst, id)
		case !slices.ContainsFunc(char, func(c byte) bool { return m.fallback[c] == noID }):
			for _, c := range char {
				dst = append(dst, m.fallback[c])
			}
		case held && !m.fuse:
			dst = append(dst, m.unknown)
		default:
			held = m.unknown != noID
		}
	}
	if held {
		dst = append(dst, m.unknown)
	}
	return dst
}

func (m *charModel) wideID(word []byte) (id uint32, size int) {
	r, size := utf8.DecodeRune(word)
	if id, ok := m.wide[r]; ok && size > 1 {
		return id, size
	}
	return noID, size
}

// appendSpaced reports false for a token that no text can become.
func appendSpaced(dst []byte, token string) ([]byte, bool) {
	if strings.Contains(token, " ") || !utf8.ValidString(token) {
		return dst, false
	}
	return appendWithSpaces(dst, []byte(token)), true
}

// appendWithSpaces appends text with a space for each metaspace.
func appendWithSpaces(dst, text []byte) []byte {
	for {
		before, after, found := bytes.Cut(text, []byte(metaspace))
		if dst = append(dst, before...); !found {
			return dst
		}
		dst, text = append(dst, ' '), after
	}
}
