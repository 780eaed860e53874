package jinja

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const digits = `\d+(?:_\d+)*`

var (
	floatLiteral = regexp.MustCompile(`^` + digits + `(?:(?:\.` + digits + `)?[eE][-+]?` + digits + `|\.` + digits + `)`)
	intLiteral   = regexp.MustCompile(`^(?i:0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*)`)
)

func (l *lexer) numberLiteral() {
	var text string
	if l.src[l.pos-1] != '.' { // a.0.1 is two lookups
		text = floatLiteral.FindString(l.rest())
	}
	value, ok := Number(strings.ReplaceAll(text, "_", ""))
	if text == "" {
		text = intLiteral.FindString(l.rest())
		value, ok = parseInteger(strings.ReplaceAll(text, "_", ""), 0)
	}
	if !ok {
		panic(l.fail("the number has too many digits"))
	}
	l.tokens = append(l.tokens, token{kind: tokenNumber, line: l.line, text: text, value: value})
	l.advance(len(text))
}

func (l *lexer) stringLiteral() {
	rest := l.rest()
	var text []byte
	for at := 1; at < len(rest); {
		switch c := rest[at]; {
		case c == rest[0]:
			l.emit(tokenString, string(text))
			l.advance(at + 1)
			return
		case c == '\\' && at+1 < len(rest):
			decoded, n := l.escape(rest[at+1:])
			text, at = append(text, decoded...), at+1+n
		default:
			text, at = append(text, c), at+1
		}
	}
	panic(l.fail("the string is never closed"))
}

// escape decodes what follows a backslash, and says how many bytes of s it took.
func (l *lexer) escape(s string) (string, int) {
	r, size := utf8.DecodeRuneInString(s)
	if at := strings.IndexRune(`\'"abfnrtv`, r); at >= 0 {
		return "\\'\"\a\b\f\n\r\t\v"[at : at+1], 1
	}
	switch {
	case r == '\n':
		return "", 1
	case r == 'x' || r == 'u' || r == 'U':
		end := 1 + 2<<strings.IndexRune("xuU", r)
		code, err := strconv.ParseUint(s[1:min(end, len(s))], 16, 32)
		if err != nil || end > len(s) || code > utf8.MaxRune {
			panic(l.fail(`bad \%c escape`, r))
		}
		if !utf8.ValidRune(rune(code)) {
			panic(failAt(l.line, ErrUnsupported, "a surrogate in a string"))
		}
		return string(rune(code)), end
	case r == 'N':
		panic(failAt(l.line, ErrUnsupported, `the \N escape`))
	case '0' <= r && r <= '7':
		var code rune
		for size = 0; size < min(3, len(s)) && '0' <= s[size] && s[size] <= '7'; size++ {
			code = code<<3 | rune(s[size]-'0')
		}
		return string(code), size
	case r >= utf8.RuneSelf:
		// Jinja2 escapes the character before it decodes the literal, and the two backslashes then cancel.
		return escapeRune(r), size
	}
	return `\` + s[:1], 1
}

// escapeRune spells a character as Python's repr does.
func escapeRune(r rune) string {
	switch {
	case r <= 0xff:
		return fmt.Sprintf(`\x%02x`, r)
	case r <= 0xffff:
		return fmt.Sprintf(`\u%04x`, r)
	}
	return fmt.Sprintf(`\U%08x`, r)
}
