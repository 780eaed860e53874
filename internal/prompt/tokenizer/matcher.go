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
	// Bit n of follows[c] says that a token has c as byte n+1, or is shorter. It rules out most of the < in code.
	follows [256]uint8
	tokens  []string // sorted
	// keepsSpaces says that a space in the text stands for a metaspace, which lstrip and rstrip leave alone.
	keepsSpaces bool
}

// trie is a prefix tree whose chains are collapsed into labels.
type trie struct {
	label  string
	token  *addedToken // nil if none ends here
	firsts []byte      // the first byte of each child's label
	kids   []trie
}

// newMatcher takes tokens by the text to look for, which is not empty.
func newMatcher(tokens map[string]*addedToken) matcher {
	m := matcher{tokens: slices.Sorted(maps.Keys(tokens))}
	var ended uint8
	for _, text := range m.tokens {
		m.starts[text[0]] = true
		for n := range min(len(text)-1, 3) {
			m.follows[text[n+1]] |= 1 << n
		}
		ended |= 0xFF << (len(text) - 1)
	}
	for c := range m.follows {
		m.follows[c] |= ended
	}
	m.root.grow(m.tokens, 0, tokens)
	return m
}

// grow adds children for the sorted tokens, which are longer than the depth bytes that they share.
func (t *trie) grow(tokens []string, depth int, byText map[string]*addedToken) {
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
			kid.token, group = byText[first], group[1:]
		}
		kid.grow(group, end, byText)
		t.firsts, t.kids, tokens = append(t.firsts, first[depth]), append(t.kids, kid), tokens[n:]
	}
}

// longest returns the longest token that text starts with, or nil.
func (t *trie) longest(text []byte) (token *addedToken, length int) {
	for at := 0; at < len(text); {
		i := slices.Index(t.firsts, text[at])
		if i < 0 {
			break
		}
		t = &t.kids[i]
		if end := at + len(t.label); end > len(text) || string(text[at:end]) != t.label {
			break
		}
		if at += len(t.label); t.token != nil {
			token, length = t.token, at
		}
	}
	return token, length
}

// startsWithin reports whether, in some text, one of m's tokens could be found inside other or across its end,
// starting no earlier than its byte from.
func (m *matcher) startsWithin(other string, from int) bool {
	for at := from; at < len(other); at++ {
		if !m.starts[other[at]] {
			continue
		}
		rest := other[at:]
		if token, _ := m.root.longest([]byte(rest)); token != nil {
			return true
		}
		i, _ := slices.BinarySearch(m.tokens, rest)
		if at > 0 && i < len(m.tokens) && strings.HasPrefix(m.tokens[i], rest) {
			return true
		}
	}
	return false
}

// maxFastStarts is how many first bytes are each searched for alone, which is far quicker than a look at every byte.
const maxFastStarts = 4

// search is one pass of a matcher over a text.
type search struct {
	*matcher
	text     []byte
	ahead    [maxFastStarts]int // each first byte's next position, plus 1
	spaceEnd int                // the end of the white space that rstrip crossed last
}

// next returns the first position from at on where a token could start, or len(text).
func (s *search) next(at int) int {
	if len(s.root.firsts) > maxFastStarts {
		for at < len(s.text) && !s.starts[s.text[at]] {
			at++
		}
		return at
	}
	first := len(s.text)
	for i, c := range s.root.firsts {
		if s.ahead[i] <= at {
			s.ahead[i] = s.nextWith(c, at) + 1
		}
		first = min(first, s.ahead[i]-1)
	}
	return first
}

// nextWith is next for the tokens that start with c.
func (s *search) nextWith(c byte, at int) int {
	for text, follows := s.text, &s.follows; ; at++ {
		n := bytes.IndexByte(text[at:], c)
		if n < 0 {
			return len(text)
		}
		if at += n; at+3 >= len(text) || follows[text[at+1]]&(follows[text[at+2]]>>1)&(follows[text[at+3]]>>2)&1 != 0 {
			return at
		}
	}
}

// split appends the ids of text's added tokens to dst, and has between append those of the text around them, which
// it tells where that text stands. On an error it returns dst as it was.
func (m *matcher) split(dst []uint32, text []byte, where place, between encodeFunc) (_ []uint32, err error) {
	s, out, done := search{matcher: m, text: text}, dst, 0
	for at := s.next(0); at < len(text); at = s.next(at) {
		token, length := m.root.longest(text[at:])
		if token == nil {
			at++
			continue
		}
		start, end := at, at+length
		if at = end; token.flags != 0 {
			var found bool
			if start, end, found = s.applyFlags(token.flags, done, start, end); !found {
				continue
			}
		}
		if done < start {
			if out, err = between(out, text[done:start], where); err != nil {
				return dst, err
			}
		}
		out, done, where = append(out, token.id), end, afterToken
	}
	if done < len(text) {
		if out, err = between(out, text[done:], where); err != nil {
			return dst, err
		}
	}
	return out, nil
}

// applyFlags widens or discards the match text[start:end]. The text before done is spoken for. As in Hugging Face's
// tokenizers, the search goes on from the end of the match, so it finds tokens in the white space that rstrip took.
func (s *search) applyFlags(flags tokenFlags, done, start, end int) (newStart, newEnd int, found bool) {
	classes := loadClasses()
	if flags&singleWord != 0 {
		before, _ := classes.before(s.text, start)
		if after, _ := classes.at(s.text, end); (before|after)&flagWord != 0 {
			return start, end, false
		}
	}
	if flags&stripLeft != 0 {
		for start = max(start, done); start > done; {
			c, size := classes.before(s.text, start)
			if c != classSpace || s.keepsSpaces && s.text[start-1] == ' ' {
				break
			}
			start -= size
		}
	}
	if flags&stripRight != 0 {
		for end = max(end, s.spaceEnd); ; {
			c, size := classes.at(s.text, end)
			if c != classSpace || s.keepsSpaces && s.text[end] == ' ' {
				break
			}
			end += size
		}
		s.spaceEnd = end
	}
	return start, end, start < end
}
