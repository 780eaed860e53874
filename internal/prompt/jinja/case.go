package jinja

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// Python's case mappings are Unicode's full ones, where one character may become several.

type letterCase uint8

const (
	toLower letterCase = iota
	toUpper
	toTitle
	toFolded
)

func isUpper(r rune) bool { return unicode.IsUpper(r) || unicode.Is(unicode.Other_Uppercase, r) }

func isLower(r rune) bool { return unicode.IsLower(r) || unicode.Is(unicode.Other_Lowercase, r) }

func isCased(r rune) bool { return isLower(r) || isUpper(r) || unicode.IsTitle(r) }

func isCaseIgnorable(r rune) bool {
	const insideWords = "'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a"
	return strings.ContainsRune(insideWords, r) || unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf, unicode.Lm, unicode.Sk)
}

// recase maps each character to the case that choose picks from it and the one before it, which is -1 at the start.
func (s *state) recase(text string, choose func(previous, r rune) letterCase) string {
	s.step(len(text))
	s.allocate(len(text))
	out := make([]byte, 0, len(text))
	previous := rune(-1)
	for at, r := range text {
		switch to := choose(previous, r); {
		case r < utf8.RuneSelf && (to == toUpper || to == toTitle):
			out = append(out, byte(unicode.ToUpper(r)))
		case r < utf8.RuneSelf:
			out = append(out, byte(unicode.ToLower(r)))
		case r == 'Σ' && to == toLower && endsWord(text, at):
			out = append(out, "ς"...)
		default:
			s.step(16)
			out = appendRecased(out, r, to)
		}
		previous = r
	}
	return string(out)
}

// endsWord reports whether the capital sigma at this offset takes its final form.
func endsWord(text string, at int) bool {
	before, _ := utf8.DecodeLastRuneInString(strings.TrimRightFunc(text[:at], isCaseIgnorable))
	after, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text[at+len("Σ"):], isCaseIgnorable))
	return isCased(before) && !isCased(after)
}

func appendRecased(out []byte, r rune, to letterCase) []byte {
	switch {
	case !isCased(r):
		return utf8.AppendRune(out, r)
	case to == toUpper:
		return append(out, cases.Upper(language.Und).String(string(r))...)
	case to == toTitle:
		return append(out, cases.Title(language.Und).String(string(r))...)
	case to == toFolded && unicode.Is(unicode.Cherokee, r): // the one script that folds to capitals
		return utf8.AppendRune(out, unicode.ToUpper(r))
	case to == toFolded:
		return append(out, cases.Fold().String(string(r))...)
	case r == 'İ':
		return append(out, "i\u0307"...)
	}
	return utf8.AppendRune(out, unicode.ToLower(r))
}

func (s *state) lower(text string) string { return s.recase(text, lowerCase) }

func lowerCase(_, _ rune) letterCase { return toLower }

func upperCase(_, _ rune) letterCase { return toUpper }

func foldedCase(_, _ rune) letterCase { return toFolded }

func capitalizedCase(previous, _ rune) letterCase {
	if previous < 0 {
		return toTitle
	}
	return toLower
}

func titleCase(previous, _ rune) letterCase {
	if previous < 0 || !isCased(previous) {
		return toTitle
	}
	return toLower
}

func swappedCase(_, r rune) letterCase {
	if isUpper(r) {
		return toLower
	}
	if isLower(r) {
		return toUpper
	}
	return toTitle
}

// recasing makes a method or a filter of a rule for recase.
func recasing(choose func(previous, r rune) letterCase) builtin {
	return func(s *state, v Value, a args) Value {
		a.none()
		return v.withText(s.recase(s.str(v), choose))
	}
}

// filterTitle differs from str.title in what starts a word.
func filterTitle(s *state, v Value, a args) Value {
	a.none()
	isGap := func(r rune) bool { return IsSpace(r) || strings.ContainsRune("-({[<", r) }
	text, mark := s.str(v), len(s.out)
	for text != "" {
		word := strings.TrimLeftFunc(text, isGap)
		s.walk(len(text) - len(word))
		s.write(text[:len(text)-len(word)])
		end := strings.IndexFunc(word, isGap)
		if end < 0 {
			end = len(word)
		}
		first := firstChar(word)
		s.write(s.recase(first, upperCase))
		s.write(s.lower(word[len(first):end]))
		text = word[end:]
	}
	return String(s.cut(mark))
}

// hasOnlyCase is str.islower or str.isupper.
func (s *state) hasOnlyCase(text string, is func(rune) bool) bool {
	s.step(len(text))
	return strings.ContainsFunc(text, is) && !strings.ContainsFunc(text, func(r rune) bool { return isCased(r) && !is(r) })
}

func (s *state) isTitled(text string) bool {
	s.step(len(text))
	inWord := false
	for _, r := range text {
		if isCased(r) && isLower(r) != inWord {
			return false
		}
		inWord = isCased(r)
	}
	return strings.ContainsFunc(text, isCased)
}
