package tokenizer

import (
	"bytes"
	"unicode/utf8"
)

// The split patterns that have a scanner, spelled as tokenizer.json spells them.
const (
	regexContraction = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	regexSpaces      = `\s*[\r\n]+|\s+(?!\S)|\s+`

	regexGPT2   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	regexLlama3 = regexContraction + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + regexSpaces
	regexQwen2  = regexContraction + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + regexSpaces
	regexQwen35 = regexContraction + `|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + regexSpaces
)

// pattern splits text into words exactly as its regular expression would, without backtracking. Text between two
// matches is a word too.
type pattern interface {
	// wordLen measures the first word of text, which is not empty.
	wordLen(text []byte) int
	// cutsAt reports whether text[:i] and text[i:] yield the same words apart as together, whatever surrounds text
	// and whether or not they are normalised first. It is asked only before a space or after a line feed, with
	// 0 < i < len(text), and may miss such points.
	cutsAt(text []byte, i int) bool
}

// patternFor returns nil for an expression that has no scanner. A total pattern leaves no text between its matches.
func patternFor(regex string) (p pattern, total bool) {
	classes := loadClasses()
	switch regex {
	case regexGPT2:
		return &gpt2Pattern{classes}, true
	case regexLlama3:
		return &cl100kPattern{classes, classLetter, 3}, true
	case regexQwen2:
		return &cl100kPattern{classes, classLetter, 1}, true
	case regexQwen35:
		return &cl100kPattern{classes, classLetter | classMark, 1}, true
	case regexO200k:
		return &casedPattern{classes, true, 3}, true
	case regexTekken:
		return &casedPattern{classes, false, 1}, true
	case regexDeepSeekDigits:
		return &digitsPattern{classTable: classes, digits: classNumber, maxDigits: 3}, false
	case regexDeepSeekCJK:
		return cjkPattern{}, false
	case regexDeepSeekWords:
		return &deepSeekPattern{classes}, false
	}
	return nil, false
}

type gpt2Pattern struct{ *classTable }

func (p *gpt2Pattern) wordLen(text []byte) int {
	if text[0] == '\'' {
		if n := contractionLen(text, false); n > 0 {
			return n
		}
	}
	start := 0
	if text[0] == ' ' && len(text) > 1 {
		start = 1
	}
	switch c, size := p.at(text, start); {
	case c&classLetter != 0:
		return p.skip(text, start+size, classLetter)
	case c&classNumber != 0:
		return p.skip(text, start+size, classNumber)
	case c&classSign != 0:
		return p.skip(text, start+size, classSign)
	}
	return spacesLen(text, p.skip(text, 0, classSpace))
}

func (p *gpt2Pattern) cutsAt(text []byte, i int) bool { return p.spaceAfterWord(text, i) }

// cl100kPattern is the family of Llama 3 and Qwen, which differ in how many digits make a word and in whether marks
// count as letters.
type cl100kPattern struct {
	*classTable
	letters   class
	maxDigits int
}

func (p *cl100kPattern) wordLen(text []byte) int {
	if text[0] == '\'' {
		if n := contractionLen(text, true); n > 0 {
			return n
		}
	}
	first, n := p.at(text, 0)
	if first&p.letters != 0 {
		return p.skip(text, n, p.letters)
	}
	if first&classNumber != 0 {
		return p.skipUpTo(text, n, classNumber, p.maxDigits-1)
	}
	second, size := p.at(text, n)
	if second&p.letters != 0 && !isNewline(text[0]) {
		return p.skip(text, n+size, p.letters)
	}
	if signs := classSign &^ p.letters; first&signs != 0 || text[0] == ' ' && second&signs != 0 {
		return skipNewlines(text, p.skip(text, n, signs))
	}
	return p.blankLen(text)
}

func (p *cl100kPattern) cutsAt(text []byte, i int) bool {
	return p.spaceAfterWord(text, i) || p.wordAfterLine(text, i)
}

// spaceAfterWord finds a space after a character that is not white space. A word can have a space only at its start
// or among other white space, the patterns look ahead only from white space and never look back, and NFC neither
// joins a space to what precedes it nor moves anything across one.
func (t *classTable) spaceAfterWord(text []byte, i int) bool {
	c, _ := t.before(text, i)
	return text[i] == ' ' && c != classSpace
}

// wordAfterLine finds a line that starts with something other than white space. With regexSpaces, white space that
// ends in a line break is split alike whatever follows it.
func (t *classTable) wordAfterLine(text []byte, i int) bool {
	c, _ := t.at(text, i)
	return text[i-1] == '\n' && c != classSpace
}

// blankLen applies regexSpaces to text, which starts with white space.
func (t *classTable) blankLen(text []byte) int {
	end := t.skip(text, 0, classSpace)
	for i := end; i > 0; i-- {
		if isNewline(text[i-1]) {
			return i
		}
	}
	return spacesLen(text, end)
}

func skipNewlines(text []byte, i int) int {
	for i < len(text) && isNewline(text[i]) {
		i++
	}
	return i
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
	if len(text) < 2 || text[0] != '\'' {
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
