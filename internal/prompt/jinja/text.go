package jinja

import (
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Python counts characters where Go counts bytes. The functions here convert between the two eight bytes at a time,
// and go no further into a string than the position asked for.

// IsSpace is Python's str.isspace.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

func firstChar(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size]
}

// firstWord returns the first eight bytes of text, the first one lowest.
func firstWord(text string) uint64 {
	_ = text[7]
	return uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
		uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
}

// charsInWord counts the characters that start in the first eight bytes of text.
func charsInWord(text string) int {
	w := firstWord(text)
	return 8 - bits.OnesCount64(w&^(w<<1)&0x8080808080808080)
}

func (s *state) charCount(text string) int {
	s.scan(len(text))
	count := 0
	for ; len(text) >= 8; text = text[8:] {
		count += charsInWord(text)
	}
	for i := range len(text) {
		if utf8.RuneStart(text[i]) {
			count++
		}
	}
	return count
}

// charOffset returns where the character at a Python index starts. For an index beyond either end it returns that
// end, and false.
func (s *state) charOffset(text string, index int) (int, bool) {
	if index < 0 {
		at := len(text)
		for ; at > 0 && index < 0; at-- {
			if utf8.RuneStart(text[at-1]) {
				index++
			}
		}
		s.walk(len(text) - at)
		return at, index == 0
	}
	at := 0
	for ; index >= 8 && at+8 <= len(text); at += 8 {
		index -= charsInWord(text[at:])
	}
	for ; at < len(text) && (index > 0 || !utf8.RuneStart(text[at])); at++ {
		if utf8.RuneStart(text[at]) {
			index--
		}
	}
	s.scan(at)
	return at, index == 0
}

// textBounds returns the offsets of text[from:to]. The start may be after the end.
func (s *state) textBounds(text string, from, to Value) (start, end int) {
	end = len(text)
	if !from.isUnset() {
		start, _ = s.charOffset(text, from.mustInt())
	}
	if !to.isUnset() {
		end, _ = s.charOffset(text, to.mustInt())
	}
	return start, end
}

func (s *state) index(text, part string) int {
	at := strings.Index(text, part)
	if at < 0 {
		s.scan(len(text))
	} else {
		s.scan(at + len(part))
	}
	return at
}

func (s *state) lastIndex(text, part string) int {
	at := strings.LastIndex(text, part)
	s.walk(len(text) - at)
	return at
}

// strip removes the characters of chars, or white space if that is unset, from either end or both.
func (s *state) strip(text string, chars Value, left, right bool) string {
	drop := IsSpace
	if !chars.isUnset() {
		set := chars.mustString()
		drop = func(r rune) bool {
			s.scan(len(set))
			return strings.ContainsRune(set, r)
		}
	}
	size := len(text)
	if left {
		text = strings.TrimLeftFunc(text, drop)
	}
	if right {
		text = strings.TrimRightFunc(text, drop)
	}
	s.walk(size - len(text))
	return text
}

func isLineBreak(r rune) bool {
	return '\n' <= r && r <= '\r' || 0x1c <= r && r <= 0x1e || r == 0x85 || r == 0x2028 || r == 0x2029
}

// cutLine returns the first line of text, its ending, and what follows.
func cutLine(text string) (line, ending, rest string) {
	at := strings.IndexFunc(text, isLineBreak)
	if at < 0 {
		return text, "", ""
	}
	if ending = firstChar(text[at:]); strings.HasPrefix(text[at:], "\r\n") {
		ending = "\r\n"
	}
	return text[:at], ending, text[at+len(ending):]
}

// replace is Python's str.replace. A negative count replaces all.
func (s *state) replace(text, old, with string, count int) string {
	s.scan(len(text))
	found := strings.Count(text, old)
	if count >= 0 {
		found = min(found, count)
	}
	if found == 0 {
		return text
	}
	s.step(found)
	s.allocate(len(text) + found*(len(with)-len(old)))
	return strings.Replace(text, old, with, found)
}

// pad brings text to a width. align is one of < > and ^, as in a format, or c for str.center, which differs from ^ in
// where an odd space goes.
func (s *state) pad(text string, width int, fill string, align byte) string {
	gap := width - s.charCount(text)
	if gap <= 0 {
		return text
	}
	left := 0
	switch align {
	case '>':
		left = gap
	case '^':
		left = gap / 2
	case 'c':
		left = gap/2 + gap&width&1
	}
	s.allocate(len(text))
	return s.repeatText(fill, left) + text + s.repeatText(fill, gap-left)
}
