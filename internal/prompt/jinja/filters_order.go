package jinja

import (
	"slices"
	"strings"
)

// sortKey is what the filters that compare items take an item for. They ignore case unless told otherwise.
func (s *state) sortKey(key, caseSensitive Value) Value {
	if key.kind == kindString && !caseSensitive.Truth() {
		return String(s.lower(key.str))
	}
	return key
}

// sortBy returns the items beside their keys, in a stable order.
func (s *state) sortBy(items []Value, descending bool, key func(Value) Value) []entry {
	s.allocate(len(items) * 4 * valueBytes)
	keyed := make([]entry, len(items))
	for i, item := range items {
		keyed[i] = entry{key(item), item}
	}
	slices.SortStableFunc(keyed, func(x, y entry) int {
		s.step(4)
		order := s.order(x.key, y.key)
		switch {
		case order == unordered:
			panic(unsupported("sorting NaN"))
		case descending:
			return -order
		}
		return order
	})
	return keyed
}

func valuesOf(keyed []entry) Value {
	items := make([]Value, len(keyed))
	for i, e := range keyed {
		items[i] = e.value
	}
	return List(items)
}

func filterSort(s *state, v Value, a args) Value {
	p := a.bind(0, "reverse", "case_sensitive", "attribute")
	paths := []Value{p[2]}
	if p[2].kind == kindString {
		paths = nil
		for path := range strings.SplitSeq(p[2].str, ",") {
			paths = s.push(paths, String(path))
		}
	}
	return valuesOf(s.sortBy(s.iterate(v), p[0].Truth(), func(item Value) Value {
		keys := s.newItems(len(paths))
		for _, path := range paths {
			keys = append(keys, s.sortKey(s.pick(item, path, None()), p[1]))
		}
		return List(keys)
	}))
}

func filterDictSort(s *state, v Value, a args) Value {
	p := a.bind(0, "case_sensitive", "by", "reverse")
	by := slices.Index([]string{"key", "value"}, p[1].or(String("key")).mustString())
	if by < 0 {
		panic(fail("dictsort sorts by key or by value"))
	}
	if v.kind != kindDict {
		panic(wrongType(v, "a dict"))
	}
	return valuesOf(s.sortBy(s.view(v.dict(), kindItems), p[2].Truth(), func(item Value) Value {
		return s.sortKey(item.items()[by], p[0])
	}))
}

func filterGroupBy(s *state, v Value, a args) Value {
	p := a.bind(1, "attribute", "default", "case_sensitive")
	keyed := s.sortBy(s.iterate(v), false, func(item Value) Value { return s.sortKey(s.pick(item, p[0], p[1]), p[2]) })
	fields := []string{"grouper", "list"}
	var groups []Value
	for len(keyed) > 0 {
		size := 1
		for size < len(keyed) && s.equal(keyed[0].key, keyed[size].key) {
			size++
		}
		pair := append(s.newItems(2), s.pick(keyed[0].value, p[0], p[1]), valuesOf(keyed[:size]))
		groups = s.push(groups, Value{kind: kindTuple, ref: &sequence{items: pair, fields: fields}})
		keyed = keyed[size:]
	}
	return List(groups)
}

func produceUnique(s *state, v Value, a args) (kept []Value) {
	p, seen := a.bind(0, "case_sensitive", "attribute"), NewDict(0)
	for _, item := range s.visit(v) {
		if s.setItem(seen, s.sortKey(s.pick(item, p[1], None()), p[0]), None()); seen.Len() > len(kept) {
			kept = s.push(kept, item)
		}
	}
	return kept
}

// extreme makes min, for a direction of -1, or max.
func extreme(direction int) builtin {
	return func(s *state, v Value, a args) Value {
		p := a.bind(0, "case_sensitive", "attribute")
		best := entry{value: undefined("the extreme of no items")}
		for i, item := range s.visit(v) {
			if key := s.sortKey(s.pick(item, p[1], None()), p[0]); i == 0 || s.order(key, best.key) == direction {
				best = entry{key, item}
			}
		}
		return best.value
	}
}
