package tokenizer

import "unicode/utf8"

const (
	regexEndsLower   = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+`
	regexStartsUpper = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*`
	regexCasedRest   = ` ?[^\s\p{L}\p{N}]+[\r\n/]*|` + regexSpaces

	regexO200k = regexEndsLower + regexContraction + `?|` + regexStartsUpper + regexContraction + `?|\p{N}{1,3}|` +
		regexCasedRest
	regexTekken = regexEndsLower + `|` + regexStartsUpper + `|\p{N}|` + regexCasedRest
)

// casedPattern is the family of gpt-oss (o200k) and Mistral (tekken), in which a capital after a small letter starts
// a new word.
type casedPattern struct {
	*classTable
	contractions bool // "'s" and the like belong to the word before them
	maxDigits    int
}

const (
	classEitherCase = classCaseless | classMark
	classUpperLike  = classUpper | classTitle | classEitherCase
	classLowerLike  = classLower | classEitherCase
)

func (p *casedPattern) wordLen(text []byte) int {
	first, n := p.at(text, 0)
	if first&(classLetter|classMark) != 0 {
		return p.lettersEnd(text, 0)
	}
	if first&classNumber != 0 {
		return p.skipUpTo(text, n, classNumber, p.maxDigits-1)
	}
	second, _ := p.at(text, n)
	if second&(classLetter|classMark) != 0 && !isNewline(text[0]) {
		return p.lettersEnd(text, n)
	}
	if first&classSign != 0 || text[0] == ' ' && second&classSign != 0 {
		n = p.skip(text, n, classSign)
		for n < len(text) && (isNewline(text[n]) || text[n] == '/') {
			n++
		}
		return n
	}
	return p.blankLen(text)
}

// lettersEnd finds the end of the word whose letters start at text[i]. If no small letter follows its capitals, the
// first alternative backs up to the last character that is of either case; without one, the second takes them all.
func (p *casedPattern) lettersEnd(text []byte, i int) int {
	end := 0
	for i < len(text) {
		c, size := p.classTable[text[i]], 1
		if text[i] >= utf8.RuneSelf {
			c, size = p.at(text, i)
		}
		if c&classLower != 0 {
			end = p.skip(text, i+size, classLowerLike)
		}
		if c&classUpperLike == 0 {
			break
		}
		if i += size; c&classEitherCase != 0 {
			end = i
		}
	}
	if end == 0 {
		end = i
	}
	if p.contractions && end < len(text) && text[end] == '\'' {
		end += contractionLen(text[end:], true)
	}
	return end
}

func (p *casedPattern) cutsAt(text []byte, i int) bool {
	return p.spaceAfterWord(text, i) || text[i] != '/' && p.wordAfterLine(text, i)
}
