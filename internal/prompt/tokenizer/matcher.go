package tokenizer

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

// matcher finds added tokens: the leftmost first, and the longest of those that start there.
type matcher struct {
	root   trie
	starts [256]bool // the tokens' first bytes
	spaced []string  // the tokens with a space or line break inside, which could lie across a boundary of words
}

// trie is a prefix tree whose chains are collapsed into labels.
type trie struct {
	label   string
	isToken bool
	id      uint32
	firsts  []byte // the first byte of each child's label
	kids    []trie
}

// newMatcher takes tokens that are not empty.
func newMatcher(ids map[string]uint32) matcher {
	var m matcher
	tokens := slices.Sorted(maps.Keys(ids))
	for _, token := range tokens {
		m.starts[token[0]] = true
		if strings.Contains(token[1:], " ") || strings.Contains(token[:len(token)-1], "\n") {
			m.spaced = append(m.spaced, token)
		}
	}
	m.root.grow(tokens, 0, ids)
	return m
}

// grow adds children for the sorted tokens, which are longer than the depth bytes that they share.
func (t *trie) grow(tokens []string, depth int, ids map[string]uint32) {
	for len(tokens) > 0 {
		n := 1
		for n < len(tokens) && tokens[n][depth] == tokens[0][depth] {
			n++
		}
		group, first, last := tokens[:n], tokens[0], tokens[n-1]
		end := depth + 1
		for end < len(first) && first[end] == last[end] {
			end++
		}
		kid := trie{label: first[depth:end]}
		if end == len(first) {
			kid.isToken, kid.id, group = true, ids[first], group[1:]
		}
		kid.grow(group, end, ids)
		t.firsts, t.kids, tokens = append(t.firsts, first[depth]), append(t.kids, kid), tokens[n:]
	}
}

// longest returns the longest token that text starts with, or a length of 0.
func (t *trie) longest(text []byte) (id uint32, length int) {
	for at := 0; at < len(text); {
		i := slices.Index(t.firsts, text[at])
		if i < 0 {
			break
		}
		t = &t.kids[i]
		if end := at + len(t.label); end > len(text) || string(text[at:end]) != t.label {
			break
		}
		if at += len(t.label); t.isToken {
			id, length = t.id, at
		}
	}
	return id, length
}

// next returns the first position from at on where a token could start, or len(text).
func (m *matcher) next(text []byte, at int) int {
	switch len(m.root.firsts) {
	case 0:
		return len(text)
	case 1: // nearly every model's tokens all start with '<'
		if i := bytes.IndexByte(text[at:], m.root.firsts[0]); i >= 0 {
			return at + i
		}
		return len(text)
	}
	for at < len(text) && !m.starts[text[at]] {
		at++
	}
	return at
}

// split appends the ids of text's added tokens to dst, and has between append those of the text around them. On an
// error it returns dst as it was.
func (m *matcher) split(dst []uint32, text []byte, between func([]uint32, []byte) ([]uint32, error)) ([]uint32, error) {
	out := dst
	for len(text) > 0 {
		at, id, length := m.find(text)
		if at > 0 {
			var err error
			if out, err = between(out, text[:at]); err != nil {
				return dst, err
			}
		}
		if length > 0 {
			out = append(out, id)
		}
		text = text[at+length:]
	}
	return out, nil
}

// find returns text's first token, or the end of text and a length of 0.
func (m *matcher) find(text []byte) (at int, id uint32, length int) {
	for at = m.next(text, 0); at < len(text); at = m.next(text, at+1) {
		if id, length = m.root.longest(text[at:]); length > 0 {
			break
		}
	}
	return at, id, length
}
