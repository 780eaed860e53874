package jinja

import (
	"strings"
	"unicode/utf8"
)

// prettyWidth is the width beyond which pprint breaks a value into lines.
const prettyWidth = 80

// filterPrettyPrint is repr with sorted keys, for a value that fits a line.
func filterPrettyPrint(s *state, v Value, a args) Value {
	a.none()
	text := s.repr(s.withSortedKeys(v))
	if s.charCount(text) > prettyWidth {
		panic(unsupported("pprint of a value that takes more than a line"))
	}
	return String(text)
}

func (s *state) withSortedKeys(v Value) Value {
	s.enter()
	defer s.leave()
	switch v.kind {
	case kindList, kindTuple:
		items := s.newItems(len(v.items()))
		for _, item := range v.items() {
			items = append(items, s.withSortedKeys(item))
		}
		return sequenceOf(v.kind, items)
	case kindDict:
		sorted := NewDict(0)
		for _, e := range s.sortBy(s.view(v.dict(), kindItems), false, func(item Value) Value { return item.items()[0] }) {
			s.setItem(sorted, e.key, s.withSortedKeys(e.value.items()[1]))
		}
		return sorted.Value()
	default:
		return v
	}
}

func filterURLEncode(s *state, v Value, a args) Value {
	a.none()
	mark := len(s.out)
	if v.kind == kindString || !isIterable(v) {
		s.writeURLQuoted(s.str(v), false)
		return String(s.cut(mark))
	}
	if v.kind == kindDict {
		v = List(s.view(v.dict(), kindItems))
	}
	for i, item := range s.visit(v) {
		pair := s.iterate(item)
		if len(pair) != 2 {
			panic(fail("a query is made of pairs"))
		}
		if i > 0 {
			s.write("&")
		}
		s.writeURLQuoted(s.str(pair[0]), true)
		s.write("=")
		s.writeURLQuoted(s.str(pair[1]), true)
	}
	return String(s.cut(mark))
}

func (s *state) writeURLQuoted(text string, inQuery bool) {
	const hex = "0123456789ABCDEF"
	for i := range len(text) {
		switch c := text[i]; {
		case c < utf8.RuneSelf && isAlphanumeric(rune(c)) || strings.IndexByte("_.-~", c) >= 0 || c == '/' && !inQuery:
			s.write(text[i : i+1])
		case c == ' ' && inQuery:
			s.write("+")
		default:
			s.write("%")
			s.write(hex[c>>4:][:1])
			s.write(hex[c&15:][:1])
		}
	}
}
