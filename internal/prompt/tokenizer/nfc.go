package tokenizer

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// Hangul syllables are composed by arithmetic (The Unicode Standard, section 3.12).
const (
	firstSyllable, syllables = 0xAC00, leads * vowels * tails
	firstLead, leads         = 0x1100, 19
	firstVowel, vowels       = 0x1161, 21
	noTail, tails            = 0x11A7, 28
)

// normalizer is NFC as Hugging Face's tokenizers have it. It takes its data from package norm, but cannot be that
// package: it knows only the characters of Unicode 9.0, and never breaks up a long run of marks with U+034F.
type normalizer struct {
	// active holds the characters that may change, move, or join the one before them. Text can be cut before any other.
	active     [(unicode.MaxRune + 1) / 64]uint64
	order      map[rune]uint8 // canonical combining classes, where not 0
	parts      map[rune][]rune
	composites map[[2]rune]rune
}

// mark is a character of decomposed text, with its combining class.
type mark struct {
	r     rune
	order uint8
}

var loadNormalizer = sync.OnceValue(func() *normalizer {
	n := &normalizer{order: map[rune]uint8{}, parts: map[rune][]rune{}, composites: map[[2]rune]rune{}}
	activate := func(r rune) { n.active[r/64] |= 1 << (r % 64) }
	var buf []byte
	rangetable.Visit(rangetable.Assigned("9.0.0"), func(r rune) {
		buf = utf8.AppendRune(buf[:0], r)
		props := norm.NFD.Properties(buf)
		if props.CCC() != 0 {
			n.order[r] = props.CCC()
			activate(r)
		}
		if props.Decomposition() == nil {
			return
		}
		parts := []rune(string(props.Decomposition()))
		n.parts[r] = parts
		if !norm.NFC.IsNormal(buf) {
			activate(r)
			return
		}
		last := len(parts) - 1
		base, _ := utf8.DecodeRuneInString(norm.NFC.String(string(parts[:last])))
		n.composites[[2]rune{base, parts[last]}] = r
		activate(parts[last])
	})
	for i := range rune(vowels) {
		activate(firstVowel + i)
	}
	for i := range rune(tails - 1) {
		activate(noTail + 1 + i)
	}
	return n
})

func (n *normalizer) isActive(r rune) bool { return n.active[r/64]&(1<<(r%64)) != 0 }

// normalize returns text itself if it has no active character, and otherwise its normal form, held in s.
func (n *normalizer) normalize(s *scratch, text []byte) []byte {
	out, done := s.normal[:0], 0
	for i := skipASCII(text, 0); i < len(text); i = skipASCII(text, i) {
		r, size := utf8.DecodeRune(text[i:])
		if !n.isActive(r) {
			i += size
			continue
		}
		start := i
		s.marks = s.marks[:0]
		if base, width := utf8.DecodeLastRune(text[:i]); base != utf8.RuneError {
			s.marks, start = n.decompose(s.marks, base), i-width
		}
		for ; n.isActive(r); r, size = utf8.DecodeRune(text[i:]) {
			s.marks, i = n.decompose(s.marks, r), i+size
		}
		out, done = append(out, text[done:start]...), i
		for _, m := range n.compose(s.marks) {
			out = utf8.AppendRune(out, m.r)
		}
	}
	if done == 0 {
		return text
	}
	s.normal = append(out, text[done:]...) //nolint:gocritic // out is s.normal, grown
	return s.normal
}

// decompose leaves Hangul syllables whole, since they would only be put together again.
func (n *normalizer) decompose(marks []mark, r rune) []mark {
	parts, ok := n.parts[r]
	if !ok {
		return append(marks, mark{r, n.order[r]})
	}
	for _, part := range parts {
		marks = append(marks, mark{part, n.order[part]})
	}
	return marks
}

// compose puts marks in canonical order and joins each to its base unless one of its class stands between them.
func (n *normalizer) compose(marks []mark) []mark {
	for i := 0; i < len(marks); i++ {
		start := i
		for i < len(marks) && marks[i].order != 0 {
			i++
		}
		sortMarks(marks[start:i])
	}
	out, base := marks[:0], -1
	for _, m := range marks {
		if last := len(out) - 1; base >= 0 && (base == last || out[last].order < m.order) {
			if r, ok := n.join(out[base].r, m.r); ok {
				out[base].r = r
				continue
			}
		}
		if m.order == 0 {
			base = len(out)
		}
		out = append(out, m)
	}
	return out
}

// sortMarks is a stable sort by combining class, in linear time.
func sortMarks(marks []mark) {
	if len(marks) <= 32 {
		slices.SortStableFunc(marks, func(a, b mark) int { return cmp.Compare(a.order, b.order) })
		return
	}
	var next [256]int
	for _, m := range marks {
		next[m.order]++
	}
	at := 0
	for order, count := range next {
		next[order], at = at, at+count
	}
	for _, m := range slices.Clone(marks) {
		marks[next[m.order]] = m
		next[m.order]++
	}
}

func (n *normalizer) join(a, b rune) (rune, bool) {
	if lead, vowel := a-firstLead, b-firstVowel; 0 <= lead && lead < leads && 0 <= vowel && vowel < vowels {
		return firstSyllable + (lead*vowels+vowel)*tails, true
	}
	if s, tail := a-firstSyllable, b-noTail; 0 <= s && s < syllables && s%tails == 0 && 0 < tail && tail < tails {
		return a + tail, true
	}
	r, ok := n.composites[[2]rune{a, b}]
	return r, ok
}

// skipASCII returns where the run of ASCII that starts at text[i] ends.
func skipASCII(text []byte, i int) int {
	const highBits = 0x8080808080808080
	for i+8 <= len(text) && binary.LittleEndian.Uint64(text[i:])&highBits == 0 {
		i += 8
	}
	for i < len(text) && text[i] < utf8.RuneSelf {
		i++
	}
	return i
}
