// Package promtext picks the samples of a few metrics out of a Prometheus text page.
//
// An engine's page is mostly histogram buckets that a router has no use for, and it is read ten times a second for
// each replica. So only lines with a wanted name are parsed; the rest cost a search for their end. The package
// imports nothing of this module.
package promtext

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
)

// MaxNames is the most names that one Scanner looks for.
const MaxNames = 64

// A Scanner looks for a fixed set of names. It is immutable, so goroutines may share one.
type Scanner struct {
	names []string
	// shortest is the length of the shortest name. The two tables give, for each byte value, the set of names that
	// have it in the middle and at the end of that span, which rules out most lines in two lookups.
	shortest    int
	middle, end [256]uint64
}

// NewScanner returns a Scanner for up to MaxNames names, which must not be empty. Names match whole: a histogram's
// sum is asked for as "name_sum".
func NewScanner(names ...string) *Scanner {
	if len(names) == 0 || len(names) > MaxNames {
		panic("promtext: a Scanner takes 1 to 64 names")
	}
	s := &Scanner{names: names, shortest: len(names[0])}
	for _, name := range names {
		s.shortest = min(s.shortest, len(name))
	}
	for i, name := range names {
		s.middle[name[s.shortest/2]] |= 1 << i
		s.end[name[s.shortest-1]] |= 1 << i
	}
	return s
}

// A Sample is one line of a page. It points into the page, and is valid for as long as that is unchanged.
type Sample struct {
	// Name is the position of the metric's name among those given to NewScanner.
	Name   int
	Value  float64
	labels []byte
}

// Scan calls visit for each sample with a wanted name, in the page's order. It stops at the first such line that is
// malformed, and checks no other line. It does not allocate.
func (s *Scanner) Scan(page []byte, visit func(Sample)) error {
	for number := 1; len(page) > 0; number++ {
		line := page
		if i := bytes.IndexByte(page, '\n'); i >= 0 {
			line, page = page[:i], page[i+1:]
		} else {
			page = nil
		}
		name, rest := s.match(skipBlanks(line))
		if name < 0 {
			continue
		}
		sample, err := parseSample(name, rest)
		if err != nil {
			return fmt.Errorf("line %d: %s %w", number, s.names[name], err)
		}
		visit(sample)
	}
	return nil
}

// match returns which name the line has, or -1, and the line from its labels on.
func (s *Scanner) match(line []byte) (name int, rest []byte) {
	if len(line) < s.shortest || line[0] == '#' {
		return -1, nil
	}
	if line[0] == '{' {
		return s.matchQuoted(line), line
	}
	for set := s.middle[line[s.shortest/2]] & s.end[line[s.shortest-1]]; set != 0; set &= set - 1 {
		i := bits.TrailingZeros64(set)
		n := len(s.names[i])
		if n <= len(line) && (n == len(line) || !isNameByte(line[n])) && string(line[:n]) == s.names[i] {
			return i, skipBlanks(line[n:])
		}
	}
	return -1, nil
}

// matchQuoted handles the form that has the name among the labels: {"name",label="value"} 1.
func (s *Scanner) matchQuoted(line []byte) int {
	for rest := line[1:]; ; {
		item, after, ok := nextLabel(rest)
		if !ok {
			return -1
		}
		if item.bare {
			for i, name := range s.names {
				if string(item.name) == name {
					return i
				}
			}
			return -1
		}
		rest = after
	}
}

// parseSample reads the labels, if any, and the value. A timestamp or an exemplar after the value is ignored.
func parseSample(name int, rest []byte) (Sample, error) {
	sample := Sample{Name: name}
	if len(rest) > 0 && rest[0] == '{' {
		sample.labels = rest[1:]
		rest = rest[1:]
		for ok := true; ok; {
			_, rest, ok = nextLabel(rest)
		}
		if len(rest) == 0 || rest[0] != '}' {
			return Sample{}, errors.New("has malformed labels")
		}
		rest = skipBlanks(rest[1:])
	}
	end := 0
	for end < len(rest) && rest[end] != ' ' && rest[end] != '\t' && rest[end] != '\r' {
		end++
	}
	var err error
	if sample.Value, err = strconv.ParseFloat(string(rest[:end]), 64); err != nil {
		return Sample{}, errors.New("has a value that is not a number")
	}
	return sample, nil
}

func skipBlanks(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	return b
}

func isNameByte(c byte) bool {
	return c|0x20-'a' < 26 || c == '_' || c-'0' < 10 || c == ':'
}
