package prompt

import (
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/prompt/chat"
)

// simModel is builtin:sim. It has no vocabulary: a token's id is a hash of its text. Whether a byte starts a token
// depends on that byte and the ones before it alone, so text added at the end never moves a boundary.
type simModel struct {
	converter *chat.Renderer // for the APIs that engines convert to chats
}

const (
	simMaxLetters = 7
	simMaxDigits  = 3
	simMaxMarker  = 16
)

func (simModel) frame() (before, after []uint32)   { return nil, nil }
func (simModel) nextBreak(text []byte, _ int) int  { return len(text) }
func (simModel) cacheStats() (hits, misses uint64) { return 0, 0 }

func (simModel) tokenize(dst []uint32, text []byte) ([]uint32, error) {
	for len(text) > 0 {
		n := simTokenLen(text)
		dst, text = append(dst, simID(text[:n])), text[n:]
	}
	return dst, nil
}

// simID stays below 2³¹, since clients hold token ids in signed integers.
func simID(token []byte) uint32 { return uint32(xxh3.Hash(token) >> 33) }

// simTokenLen measures text's first token: a <|marker|>, or an optional space and then letters, digits or one other
// character.
func simTokenLen(text []byte) int {
	if len(text) > 1 && text[0] == '<' && text[1] == '|' {
		n := runEnd(text, 2, simMaxMarker, isLetter)
		n = runEnd(text, n, 1, func(c byte) bool { return c == '|' })
		return runEnd(text, n, 1, func(c byte) bool { return c == '>' })
	}
	n := 0
	if text[0] == ' ' {
		if n++; len(text) == 1 || text[1] <= ' ' || text[1] == '<' {
			return 1
		}
	}
	switch c := text[n]; {
	case isLetter(c):
		return runEnd(text, n, simMaxLetters, isLetter)
	case isDigit(c):
		return runEnd(text, n, simMaxDigits, isDigit)
	case c < utf8.RuneSelf:
		return n + 1
	}
	return runEnd(text, n+1, utf8.UTFMax-1, func(c byte) bool { return !utf8.RuneStart(c) })
}

// runEnd skips up to limit bytes of one sort, starting at text[at].
func runEnd(text []byte, at, limit int, belongs func(byte) bool) int {
	end := min(len(text), at+limit)
	for at < end && belongs(text[at]) {
		at++
	}
	return at
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
func isDigit(c byte) bool  { return c-'0' < 10 }

// words spells made-up words of two syllables, most with a closing consonant.
func (simModel) words(n int) []Word {
	const (
		consonants = "bdfgklmnprstvz"
		vowels     = "aeiou"
		total      = len(consonants) * len(vowels) * len(consonants) * len(vowels) * (len(consonants) + 1)
		stride     = 30011 // coprime with total, so it visits every word, and neighbours look unalike
	)
	var words []Word
	seen := map[uint32]bool{}
	for i, code := 0, 0; i < total && len(words) < n; i, code = i+1, (code+stride)%total {
		text, rest := []byte{' '}, code
		for _, letters := range [...]string{consonants, vowels, consonants, vowels} {
			text, rest = append(text, letters[rest%len(letters)]), rest/len(letters)
		}
		if rest < len(consonants) {
			text = append(text, consonants[rest])
		}
		if id := simID(text); !seen[id] {
			seen[id] = true
			words = append(words, Word{id, string(text)})
		}
	}
	return words
}
