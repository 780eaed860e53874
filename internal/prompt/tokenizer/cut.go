package tokenizer

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// A long piece is cut once it has minCutBytes, at a point chosen among the next cutWindowBytes.
const (
	minCutBytes    = 1024
	cutWindowBytes = 1024
	minTailBytes   = 256 // a piece that is only this much longer is not worth a second lookup
)

// cutRule finds the points where text between outer tokens can be cut without changing any id. They lie before a
// space or after a line feed.
type cutRule struct {
	patterns []pattern // all must allow a cut; there are none if no cut is known to be safe
	// An added token could lie across a cut, or end at it, when this byte is before the space or after the line feed.
	noSpaceAfter, noLineBefore [256]bool
}

func newCutRule(t *Tokenizer, late map[string]*addedToken) (r cutRule) {
	if t.nfc != nil && t.bpe.chars != nil {
		return cutRule{}
	}
	for i, stage := range t.stages {
		if _, isolates := stage.pattern.(interface{ isolates() }); stage.regex != nil || isolates && i == len(t.stages)-1 {
			return cutRule{}
		}
		r.patterns = append(r.patterns, stage.pattern)
	}
	var noSpaces, noLines bool
	for _, text := range t.inner.tokens {
		for i := 1; i < len(text); i++ {
			r.noSpaceAfter[text[i-1]] = r.noSpaceAfter[text[i-1]] || text[i] == ' '
			r.noLineBefore[text[i]] = r.noLineBefore[text[i]] || text[i-1] == '\n'
		}
		if last := text[len(text)-1]; t.addsSpace() { // the text after a token gets one, and that after a cut does not
			r.noSpaceAfter[last], noLines = true, noLines || last == '\n'
		}
	}
	// These are found in normalised text, so the bytes beside a cut say nothing about them.
	for text, token := range late {
		if token.flags != 0 {
			return cutRule{}
		}
		noSpaces, noLines = noSpaces || strings.Contains(text[1:], " "), noLines || strings.Contains(text, "\n")
	}
	for c := range 256 {
		r.noSpaceAfter[c], r.noLineBefore[c] = r.noSpaceAfter[c] || noSpaces, r.noLineBefore[c] || noLines
	}
	return r
}

// allows needs 0 < i < len(text).
func (r *cutRule) allows(text []byte, i int) bool {
	before, after := text[i-1], text[i]
	atSpace, atLine := after == ' ', before == '\n'
	if !atSpace && !atLine || atSpace && r.noSpaceAfter[before] || atLine && r.noLineBefore[after] {
		return false
	}
	for _, p := range r.patterns {
		if !p.cutsAt(text, i) {
			return false
		}
	}
	return len(r.patterns) > 0
}

// pieceLen measures the first piece of text. Encoding the pieces one by one gives the ids of the whole.
func (r *cutRule) pieceLen(text []byte) int {
	if len(text) <= minCutBytes+minTailBytes || len(r.patterns) == 0 {
		return len(text)
	}
	at := landmark(text[:min(len(text), minCutBytes+cutWindowBytes)])
	for at < len(text) && (text[at] != ' ' && text[at-1] != '\n' || !r.allows(text, at)) {
		at++
	}
	return at
}

// landmark picks one in four of the line or sentence ends after minCutBytes, by the text just before them. Two texts
// that differ only near their start soon pick the same one, and share every piece from there on. Without any it
// returns minCutBytes, which still serves texts that differ only near their end.
func landmark(text []byte) int {
	for _, end := range [...]byte{'\n', '.'} {
		for at := minCutBytes; ; {
			i := bytes.IndexByte(text[at:], end)
			if i < 0 {
				break
			}
			if at += i + 1; binary.LittleEndian.Uint64(text[at-8:])*goldenRatio>>62 == 0 {
				return at
			}
		}
	}
	return minCutBytes
}
