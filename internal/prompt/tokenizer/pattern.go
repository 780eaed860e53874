package tokenizer

import (
	"bytes"
	"unicode/utf8"
)

// The split patterns that have a scanner, spelled as tokenizer.json spells them.
const (
	regexGPT2   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	regexLlama3 = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	regexQwen2  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// pattern splits text into words exactly as its regular expression would, without backtracking.
type pattern interface {
	// wordLen measures the first word of text, which is not empty.
	wordLen(text []byte) int
	// cutsAt reports whether text[:i] and text[i:] yield the same words apart as together, whatever surrounds text
	// and whether or not they are normalised first. It needs 0 < i < len(text), and may miss such points.
	cutsAt(text []byte, i int) bool
}

// patternFor returns nil for an expression that has no scanner.
func patternFor(regex string) pattern {
	switch regex {
	case regexGPT2:
		return gpt2Pattern{loadClasses()}
	case regexLlama3:
		return cl100kPattern{loadClasses(), 3}
	case regexQwen2:
		return cl100kPattern{loadClasses(), 1}
	}
	return nil
}

type gpt2Pattern struct{ *classTable }

func (p gpt2Pattern) wordLen(text []byte) int {
	if n := contractionLen(text, false); n > 0 {
		return n
	}
	start := 0
	if text[0] == ' ' && len(text) > 1 {
		start = 1
	}
	switch c, _ := p.at(text, start); {
	case c&classLetter != 0:
		return p.skip(text, start, classLetter)
	case c == classNumber:
		return p.skip(text, start, classNumber)
	case c != classSpace:
		return p.skip(text, start, classOther|classMark)
	}
	return spacesLen(text, p.skip(text, 0, classSpace))
}

func (p gpt2Pattern) cutsAt(text []byte, i int) bool { return p.spaceAfterWord(text, i) }

// cl100kPattern is the family of Llama 3 and Qwen, which differ in how many digits make a word.
type cl100kPattern struct {
	*classTable
	maxDigits int
}

func (p cl100kPattern) wordLen(text []byte) int {
	if n := contractionLen(text, true); n > 0 {
		return n
	}
	first, n := p.at(text, 0)
	if first&classLetter != 0 {
		return p.skip(text, n, classLetter)
	}
	if first == classNumber {
		for range p.maxDigits - 1 {
			if c, size := p.at(text, n); c == classNumber {
				n += size
			}
		}
		return n
	}
	second, size := p.at(text, n)
	if second&classLetter != 0 && !isNewline(text[0]) {
		return p.skip(text, n+size, classLetter)
	}
	const symbols = classOther | classMark
	if first&symbols != 0 || text[0] == ' ' && second&symbols != 0 {
		n = p.skip(text, n, symbols)
		for n < len(text) && isNewline(text[n]) {
			n++
		}
		return n
	}
	end := p.skip(text, n, classSpace)
	for i := end; i > 0; i-- {
		if isNewline(text[i-1]) {
			return i
		}
	}
	return spacesLen(text, end)
}

// cutsAt also cuts where a line starts with something other than white space. No word goes on from a line break to
// such a character, and white space that ends in a line break is split alike whatever follows it.
func (p cl100kPattern) cutsAt(text []byte, i int) bool {
	if text[i-1] == '\n' {
		c, _ := p.at(text, i)
		return c != classSpace
	}
	return p.spaceAfterWord(text, i)
}

// spaceAfterWord finds a space after a character that is not white space. A word can have a space only at its start
// or among other white space, the patterns look ahead only from white space and never look back, and NFC neither
// joins a space to what precedes it nor moves anything across one.
func (t *classTable) spaceAfterWord(text []byte, i int) bool {
	if text[i] != ' ' {
		return false
	}
	r, _ := utf8.DecodeLastRune(text[:i])
	return t[r] != classSpace
}

// spacesLen applies `\s+(?!\S)|\s+` to the white space text[:end]: its last character is left for the next word.
func spacesLen(text []byte, end int) int {
	if _, size := utf8.DecodeLastRune(text[:end]); end < len(text) && size < end {
		return end - size
	}
	return end
}

// contractionLen matches `'s|'t|'re|'ve|'m|'ll|'d`, and returns 0 if text starts with none of them.
func contractionLen(text []byte, anyCase bool) int {
	if text[0] != '\'' || len(text) < 2 {
		return 0
	}
	const longS = "'ſ" // the one character outside ASCII that folds to any of these letters
	var fold byte
	if anyCase {
		if bytes.HasPrefix(text, []byte(longS)) {
			return len(longS)
		}
		fold = 'a' - 'A'
	}
	var next byte
	switch text[1] | fold {
	case 's', 't', 'm', 'd':
		return 2
	case 'r', 'v':
		next = 'e'
	case 'l':
		next = 'l'
	default:
		return 0
	}
	if len(text) > 2 && text[2]|fold == next {
		return 3
	}
	return 0
}

func isNewline(c byte) bool { return c == '\n' || c == '\r' }
