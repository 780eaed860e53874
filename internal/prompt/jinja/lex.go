package jinja

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEOF tokenKind = iota
	tokenText
	tokenPrint // {{
	tokenTag   // {%
	tokenEnd   // }} or %}
	tokenName
	tokenOperator
	tokenString
	tokenNumber
)

type token struct {
	kind  tokenKind
	line  int
	text  string
	value Value // of a number
}

// space matches what Python's \s does.
const space = `[\t-\r\x1c-\x20\x85\p{Z}]`

var (
	rawStart = regexp.MustCompile(`^` + space + `*raw` + space + `*(-?)%}`)
	rawEnd   = regexp.MustCompile(`{%([-+]?)` + space + `*endraw` + space + `*([-+]?)%}`)
)

type lexer struct {
	src    string
	pos    int
	line   int
	tokens []token
}

// lex splits a template into tokens, with white space control already applied to its text.
func lex(source string) []token {
	if !utf8.ValidString(source) {
		panic(failAt(1, ErrSyntax, "the template is not valid UTF-8"))
	}
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	l := lexer{src: strings.TrimSuffix(source, "\n"), line: 1}
	for l.pos < len(l.src) {
		l.textAndTag()
	}
	l.emit(tokenEOF, "")
	return l.tokens
}

func (l *lexer) rest() string { return l.src[l.pos:] }

func (l *lexer) advance(n int) {
	l.line += strings.Count(l.rest()[:n], "\n")
	l.pos += n
}

func (l *lexer) skipSpace() {
	l.advance(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), IsSpace)))
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind: kind, line: l.line, text: text})
}

func (l *lexer) fail(format string, a ...any) failure { return failAt(l.line, ErrSyntax, format, a...) }

func (l *lexer) textAndTag() {
	rest := l.rest()
	at := 0
	for at+1 < len(rest) && (rest[at] != '{' || strings.IndexByte("{%#", rest[at+1]) < 0) {
		at++
	}
	if at+1 >= len(rest) {
		l.text(len(rest), "+", false)
		return
	}
	opener, sign := rest[at+1], leadingSign(rest[at+2:])
	l.text(at, sign, opener != '{')
	l.advance(2 + len(sign))
	switch opener {
	case '#':
		l.comment()
	case '{':
		l.emit(tokenPrint, "{{")
		l.inside("}}")
	default:
		if !l.raw() {
			l.emit(tokenTag, "{%")
			l.inside("%}")
		}
	}
}

func leadingSign(s string) string {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[:1]
	}
	return ""
}

// text emits the n bytes before a tag that opens with sign.
func (l *lexer) text(n int, sign string, isBlock bool) {
	text := l.rest()[:n]
	if sign == "-" {
		text = strings.TrimRightFunc(text, IsSpace)
	} else if sign == "" && isBlock {
		lineAt := strings.LastIndexByte(text, '\n') + 1
		startsLine := lineAt > 0 || l.pos == 0 || l.src[l.pos-1] == '\n'
		if startsLine && strings.TrimLeftFunc(text[lineAt:], IsSpace) == "" {
			text = text[:lineAt]
		}
	}
	if text != "" {
		l.emit(tokenText, text)
	}
	l.advance(n)
}

// trimAfter drops the white space that follows a tag that closed with sign.
func (l *lexer) trimAfter(sign string, isBlock bool) {
	if sign == "-" {
		l.skipSpace()
	} else if sign == "" && isBlock && strings.HasPrefix(l.rest(), "\n") {
		l.advance(1)
	}
}

func (l *lexer) comment() {
	end := strings.Index(l.rest(), "#}")
	if end < 0 {
		if l.rest() == "" {
			return
		}
		panic(l.fail("the comment is never closed"))
	}
	sign := leadingSign(l.rest()[max(end-1, 0):])
	l.advance(end + 2)
	l.trimAfter(sign, true)
}

func (l *lexer) raw() bool {
	start := rawStart.FindStringSubmatch(l.rest())
	if start == nil {
		return false
	}
	l.advance(len(start[0]))
	l.trimAfter(start[1], false)
	rest := l.rest()
	end := rawEnd.FindStringSubmatchIndex(rest)
	if end == nil {
		panic(l.fail("the raw block is never closed"))
	}
	l.text(end[0], rest[end[2]:end[3]], true)
	l.advance(end[1] - end[0])
	l.trimAfter(rest[end[4]:end[5]], true)
	return true
}

// inside emits the tokens of a tag, up to a closer that stands outside all brackets.
func (l *lexer) inside(closer string) {
	for open := 0; ; {
		l.skipSpace()
		rest := l.rest()
		if rest == "" {
			panic(l.fail("the template ends where %q is expected", closer))
		}
		sign := leadingSign(rest)
		if open == 0 && strings.HasPrefix(rest[len(sign):], closer) && (sign != "+" || closer == "%}") {
			l.emit(tokenEnd, closer)
			l.advance(len(sign) + len(closer))
			l.trimAfter(sign, closer == "%}")
			return
		}
		switch r, _ := utf8.DecodeRuneInString(rest); {
		case r == '"' || r == '\'':
			l.stringLiteral()
		case '0' <= r && r <= '9':
			l.numberLiteral()
		case r == '_' || unicode.IsLetter(r):
			n := len(rest) - len(strings.TrimLeftFunc(rest, isNamePart))
			l.emit(tokenName, rest[:n])
			l.advance(n)
		default:
			open += l.operator(r)
		}
	}
}

func isNamePart(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.In(r, unicode.Mn, unicode.Mc)
}

// operator emits the operator that starts with r, and returns the change in the number of open brackets.
func (l *lexer) operator(r rune) int {
	op := l.rest()[:min(2, len(l.rest()))]
	switch op {
	case "//", "**", "==", "!=", "<=", ">=":
	default:
		if !strings.ContainsRune("+-*/%~[](){}<>=.:|,", r) {
			panic(l.fail("unexpected character %q", r))
		}
		op = op[:1]
	}
	l.emit(tokenOperator, op)
	l.advance(len(op))
	switch r {
	case '(', '[', '{':
		return 1
	case ')', ']', '}':
		return -1
	}
	return 0
}
