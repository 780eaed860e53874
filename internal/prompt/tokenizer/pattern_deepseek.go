package tokenizer

import "unicode/utf8"

// DeepSeek V3 splits three times. Its file has real line breaks in the last pattern.
const (
	regexDeepSeekDigits = `\p{N}{1,3}`
	regexDeepSeekCJK    = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
	regexDeepSeekWords  = "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+" +
		"|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
)

// isolator is a pattern that only sets some characters apart. It leaves every cut to the pattern that comes after it.
type isolator struct{}

func (isolator) cutsAt([]byte, int) bool { return true }
func (isolator) isolates()               {}

// digitsPattern sets apart runs of up to maxDigits digits. It also serves as the Digits pre-tokenizer.
type digitsPattern struct {
	isolator
	*classTable
	digits    class
	maxDigits int
}

func (p *digitsPattern) wordLen(text []byte) int {
	n := p.skipUpTo(text, 0, p.digits, p.maxDigits)
	if n > 0 {
		return n
	}
	for n < len(text) {
		if c := text[n]; c < utf8.RuneSelf && c-'0' > 9 {
			n++
			continue
		}
		c, size := p.at(text, n)
		if c&p.digits != 0 {
			break
		}
		n += size
	}
	return n
}

// cjkPattern sets apart runs of common Chinese characters and kana.
type cjkPattern struct{ isolator }

func (cjkPattern) wordLen(text []byte) int {
	isCJK := func(r rune) bool { return 0x4E00 <= r && r <= 0x9FA5 || 0x3040 <= r && r <= 0x30FF }
	r, n := utf8.DecodeRune(text)
	inside := isCJK(r)
	for n < len(text) {
		if !inside {
			n = skipASCII(text, n)
		}
		r, size := utf8.DecodeRune(text[n:])
		if isCJK(r) != inside {
			break
		}
		n += size
	}
	return n
}

type deepSeekPattern struct{ *classTable }

func (p *deepSeekPattern) wordLen(text []byte) int {
	const letters, signs = classLetter | classMark, classPunct | classSymbol
	first, n := p.at(text, 0)
	if first&letters != 0 {
		return p.skip(text, n, letters)
	}
	if first&signs != 0 {
		if text[0] < utf8.RuneSelf {
			for n < len(text) && (text[n]|0x20)-'a' < 26 {
				n++
			}
			if n > 1 {
				return n
			}
		}
		return skipNewlines(text, p.skip(text, n, signs))
	}
	switch second, size := p.at(text, n); {
	case second&letters != 0 && !isNewline(text[0]):
		return p.skip(text, n+size, letters)
	case second&signs != 0 && text[0] == ' ':
		return skipNewlines(text, p.skip(text, n+size, signs))
	case first == classSpace:
		return p.blankLen(text)
	}
	// Nothing matches numbers and control characters, except that the last of them may lead some letters.
	end := p.skip(text, n, classOther|classNumber)
	if next, _ := p.at(text, end); next&letters != 0 {
		_, size := p.before(text, end)
		return end - size
	}
	return end
}

func (p *deepSeekPattern) cutsAt(text []byte, i int) bool {
	return p.spaceAfterWord(text, i) || p.wordAfterLine(text, i)
}
