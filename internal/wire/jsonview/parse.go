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
const firstNodes = 28

type document struct {
	src   []byte
	nodes []node // in the order written; an object's names are nodes too
	first [firstNodes]node
}

type node struct {
	start, end uint32 // in src
	next       uint32 // the first node that is not inside this one
	kind       Kind
	escaped    bool // a string with a backslash in it
	// lengths has a bit for the length of each of an object's names. Most lookups are for a field that a request lacks.
	lengths uint16
}

// innerLen is the length of a string as it is written, without its quotes.
func (n *node) innerLen() int { return int(n.end-n.start) - len(`""`) }

func lengthBit(n int) uint16 { return 1 << (uint(n) % 16) }

// Parse returns the root of src, which must stay unchanged while any of its values is in use. Errors give a position
// and never quote the document.
func Parse(src []byte) (Value, error) {
	s := scanner{src: src}
	root, err := s.root()
	if s.skipSpace(); err == nil && s.pos < len(src) {
		return Value{}, s.expected("the end")
	}
	return root, err
}

// ParseFirst is Parse for the value that src begins with, whatever follows it.
func ParseFirst(src []byte) (Value, error) { return (&scanner{src: src}).root() }

type scanner struct {
	src   []byte
	pos   int
	nodes []node
}

func (s *scanner) root() (Value, error) {
	if len(s.src) > math.MaxInt32 {
		return Value{}, errors.New("it is larger than 2 GiB")
	}
	doc := &document{src: s.src}
	s.nodes = doc.first[:0]
	s.skip("\xef\xbb\xbf")
	if err := s.value(0); err != nil {
		return Value{}, err
	}
	doc.nodes = s.nodes
	return Value{doc: doc}, nil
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
	case s.skipByte('"'):
		n.kind = String
		n.escaped, err = s.text()
	case s.skipByte('{'):
		n.kind = Object
		n.lengths, err = s.container(depth, '}')
	case s.skipByte('['):
		n.kind = Array
		_, err = s.container(depth, ']')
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
func (s *scanner) container(depth int, closer byte) (lengths uint16, _ error) {
	if depth == MaxDepth {
		return 0, fmt.Errorf("it is nested more than %d deep", MaxDepth)
	}
	if s.skipSpace(); s.skipByte(closer) {
		return 0, nil
	}
	for {
		if closer == '}' {
			if err := s.name(); err != nil {
				return 0, err
			} else if name := &s.nodes[len(s.nodes)-1]; name.escaped {
				lengths = math.MaxUint16
			} else {
				lengths |= lengthBit(name.innerLen())
			}
		}
		if err := s.value(depth + 1); err != nil {
			return 0, err
		}
		if s.skipSpace(); s.skipByte(closer) {
			return lengths, nil
		}
		if !s.skipByte(',') {
			return 0, s.expected("',' or '" + string(rune(closer)) + "'")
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
	if s.skipSpace(); !s.skipByte(':') {
		return s.expected("':'")
	}
	return nil
}

// text reads the rest of a string.
func (s *scanner) text() (escaped bool, err error) {
	const shortBytes = 32 // names and roles are, and need no vectors
	opening := s.src[s.pos:min(s.pos+shortBytes, len(s.src))]
	if n := plainLen(opening); n < len(opening) && opening[n] == '"' {
		s.pos += n + 1
		return false, nil
	}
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

func (s *scanner) skipByte(c byte) bool {
	if s.pos == len(s.src) || s.src[s.pos] != c {
		return false
	}
	s.pos++
	return true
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
