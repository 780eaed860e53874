package tokenizer

import (
	"errors"
	"fmt"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

// A pattern without a scanner may backtrack without end, so one text gets regexTime, and the match that is running
// when that is up gets regexMatchTime.
const (
	regexTime      = 400 * time.Millisecond
	regexMatchTime = 200 * time.Millisecond
)

// ErrPattern is wrapped by Encode's error for a text that a split pattern without a scanner cannot be trusted on.
var ErrPattern = errors.New("the tokenizer's split pattern gave up")

// regexSplit splits by a pattern that has no scanner.
type regexSplit struct {
	regex    *regexp2.Regexp
	dropRest bool // text between matches is left out
}

func newRegexSplit(source string, dropRest bool) (*regexSplit, error) {
	translated, err := translateRegex(source)
	if err != nil {
		return nil, declined("the split pattern %#.300q, which has %v,", source, err)
	}
	regex, err := regexp2.Compile(translated, regexp2.None)
	if err != nil {
		return nil, declined("the split pattern %#.300q, which does not compile,", source)
	}
	regex.MatchTimeout = regexMatchTime
	return &regexSplit{regex, dropRest}, nil
}

// each calls yield with text's words. A zero deadline is set, for this and the later parts of the same text.
func (r *regexSplit) each(text []byte, deadline *time.Time, yield func(word []byte) error) error {
	if deadline.IsZero() {
		*deadline = time.Now().Add(regexTime)
	}
	runes, err := checkedRunes(text)
	if err != nil {
		return err
	}
	done := 0 // runes; text is what remains after them
	take := func(upTo int, keep bool) error {
		n := 0
		for ; done < upTo; done++ {
			_, size := utf8.DecodeRune(text[n:])
			n += size
		}
		word := text[:n]
		if text = text[n:]; n == 0 || !keep {
			return nil
		}
		return yield(word)
	}
	for match, err := r.regex.FindRunesMatch(runes); ; match, err = r.regex.FindNextMatch(match) {
		switch {
		case err != nil || time.Now().After(*deadline): // regexp2's error quotes the text, which must stay out of logs
			return fmt.Errorf("%w: it takes too long on this text", ErrPattern)
		case match == nil:
			return take(len(runes), !r.dropRest)
		case match.Length == 0:
			return fmt.Errorf("%w: it matches the empty string", ErrPattern)
		}
		if err := take(match.Index, !r.dropRest); err != nil {
			return err
		}
		if err := take(match.Index+match.Length, true); err != nil {
			return err
		}
	}
}

// checkedRunes decodes text, unless package unicode, which regexp2 asks, classes a character unlike Hugging Face.
func checkedRunes(text []byte) ([]rune, error) {
	classes, runes := loadClasses(), make([]rune, 0, utf8.RuneCount(text))
	var agreed [256]rune
	for _, r := range string(text) {
		if r >= utf8.RuneSelf && agreed[byte(r)] != r {
			if classes[r]&^(flagWord|flagNumeric) != goClass(r) {
				return nil, fmt.Errorf("%w: a character's class differs between Unicode %s and 16.0", ErrPattern, unicode.Version)
			}
			agreed[byte(r)] = r
		}
		runes = append(runes, r)
	}
	return runes, nil
}

func goClass(r rune) class {
	for i, table := range [...]*unicode.RangeTable{ // in the order of the classes
		unicode.White_Space, unicode.Lu, unicode.Lt, unicode.Ll, unicode.Lm, unicode.Lo,
		unicode.M, unicode.Nd, unicode.N, unicode.P, unicode.S,
	} {
		if unicode.Is(table, r) {
			return classSpace << i
		}
	}
	return classOther
}
