// Package jsonview checks a JSON document in one pass and notes where each value lies, so that the rest of the
// request path can look things up without scanning or copying it again. It imports nothing from this module.
//
// It accepts what the engines' json.loads does: repeated names, unpaired surrogates, NaN and Infinity, and a byte
// order mark. Whether text is valid UTF-8 is left to the engine. The scanner is ours because a prompt is mostly long
// strings, which it crosses several times faster than jsontext (see BenchmarkParse).
package jsonview

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Limits on a document. MaxValues leaves room for a prompt of four million token ids, and keeps the notes to 64 MiB.
const (
	MaxDepth  = 512
	MaxValues = 4 << 20
)

// firstNodes are enough for a chat of a few messages, however long.
const firstNodes = 32

type document struct {
	src   []byte
	nodes []node // in the order written; an object's names are nodes too
}

type node struct {
	start, end uint32 // in src
	next       uint32 // the first node that is not inside this one
	kind       Kind
	escaped    bool // a string with a backslash in it
}

// Parse returns the root of src, which must stay unchanged while any of its values is in use. Errors give a position
// and never quote the document.
func Parse(src []byte) (Value, error) {
	if len(src) > math.MaxInt32 {
		return Value{}, errors.New("it is larger than 2 GiB")
	}
	s := scanner{src: src, nodes: make([]node, 0, firstNodes)}
	s.skip("\xef\xbb\xbf")
	if err := s.value(0); err != nil {
		return Value{}, err
	}
	if s.skipSpace(); s.pos < len(src) {
		return Value{}, s.expected("the end")
	}
	return Value{doc: &document{src, s.nodes}}, nil
}

type scanner struct {
	src   []byte
	pos   int
	nodes []node
}

func (s *scanner) value(depth int) error {
	switch len(s.nodes) {
	case firstNodes:
		s.nodes = slices.Grow(s.nodes, min((len(s.src)-s.pos)/256, 4096)) // about what a conversation has
	case MaxValues:
		return fmt.Errorf("it holds more than %d values", MaxValues)
	}
	s.skipSpace()
	at, n := len(s.nodes), node{start: uint32(s.pos)}
	s.nodes = append(s.nodes, n)
	var err error
	switch {
	case s.skip(`"`):
		n.kind = String
		n.escaped, err = s.text()
	case s.skip("{"):
		n.kind, err = Object, s.container(depth, "}")
	case s.skip("["):
		n.kind, err = Array, s.container(depth, "]")
	case s.skip("null"):
		n.kind = Null
	case s.skip("true") || s.skip("false"):
		n.kind = Bool
	default:
		n.kind, err = Number, s.number()
	}
	n.end, n.next = uint32(s.pos), uint32(len(s.nodes))
	s.nodes[at] = n
	return err
}

// container reads the rest of an object or an array.
func (s *scanner) container(depth int, closer string) error {
	if depth == MaxDepth {
		return fmt.Errorf("it is nested more than %d deep", MaxDepth)
	}
	if s.skipSpace(); s.skip(closer) {
		return nil
	}
	for {
		if closer == "}" {
			if err := s.name(); err != nil {
				return err
			}
		}
		if err := s.value(depth + 1); err != nil {
			return err
		}
		if s.skipSpace(); s.skip(closer) {
			return nil
		}
		if !s.skip(",") {
			return s.expected("',' or '" + closer + "'")
		}
	}
}

func (s *scanner) name() error {
	if s.skipSpace(); s.pos == len(s.src) || s.src[s.pos] != '"' {
		return s.expected("a name in double quotes")
	}
	if err := s.value(0); err != nil {
		return err
	}
	if s.skipSpace(); !s.skip(":") {
		return s.expected("':'")
	}
	return nil
}

// text reads the rest of a string.
func (s *scanner) text() (escaped bool, err error) {
	for start := s.pos; ; {
		rest := s.src[s.pos:]
		if !isUnicodeEscape(rest) {
			_, n := crossSimple(nil, rest, false)
			s.pos, rest = s.pos+n, rest[n:]
		}
		switch {
		case len(rest) == 0:
			return false, s.expected("a closing quote")
		case rest[0] == '"':
			s.pos++
			return bytes.IndexByte(s.src[start:s.pos], '\\') >= 0, nil
		case rest[0] != '\\':
			return false, s.expected(`an escape such as \n in place of a control character`)
		case !isUnicodeEscape(rest) || hexRune(rest[2:6]) < 0:
			return false, s.expected("a valid escape")
		}
		s.pos += 6
	}
}

func (s *scanner) number() error {
	if s.skip("NaN") {
		return nil
	}
	if s.skip("-"); s.skip("Infinity") {
		return nil
	}
	if !s.skip("0") && !s.skipDigits() {
		return s.expected("a value")
	}
	if s.skip(".") && !s.skipDigits() {
		return s.expected("a digit")
	}
	if s.skip("e") || s.skip("E") {
		if _ = s.skip("+") || s.skip("-"); !s.skipDigits() {
			return s.expected("a digit")
		}
	}
	return nil
}

func (s *scanner) skipDigits() bool {
	start := s.pos
	for s.pos < len(s.src) && '0' <= s.src[s.pos] && s.src[s.pos] <= '9' {
		s.pos++
	}
	return s.pos > start
}

func (s *scanner) skipSpace() {
	for s.pos < len(s.src) {
		if c := s.src[s.pos]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return
		}
		s.pos++
	}
}

func (s *scanner) skip(word string) bool {
	if !bytes.HasPrefix(s.src[s.pos:], []byte(word)) {
		return false
	}
	s.pos += len(word)
	return true
}

func (s *scanner) expected(what string) error {
	if s.pos == len(s.src) {
		return fmt.Errorf("it ends after %d bytes, where %s was expected", s.pos, what)
	}
	return fmt.Errorf("expected %s at byte %d", what, s.pos+1)
}
