package jinja

import "slices"

// attribute is v.name: an attribute if Python has one of that name, and otherwise an item.
func (s *state) attribute(v Value, name string) Value {
	if found, ok := s.ownAttribute(v, name); ok {
		return found
	}
	if v.kind == kindDict {
		if found, ok := v.dict().Get(name); ok {
			return found
		}
	}
	return undefined(name)
}

// ownAttribute is Python's getattr within the sandbox, where a forbidden attribute exists but is undefined.
func (s *state) ownAttribute(v Value, name string) (Value, bool) {
	if method := methodOf(v, name); method != nil {
		s.allocate(2 * valueBytes)
		return Value{kind: kindFunction, ref: &bound{method, v}}, true
	}
	switch v.kind {
	case kindUndefined:
		panic(wrongType(v, ""))
	case kindDict:
		if changesDict(name) {
			return undefined(name), true
		}
	case kindNamespace:
		if name == "" || name[0] != '_' {
			return v.dict().Get(name)
		}
	case kindLoop:
		return s.loopAttribute(refOf[loop](v), name), true
	case kindTuple:
		if at := slices.Index(refOf[sequence](v).fields, name); at >= 0 {
			return v.items()[at], true
		}
	case kindCycler:
		if c := refOf[cycler](v); name == "current" {
			return c.items[c.at], true
		}
	case kindMacro:
		if name == "name" {
			return String(refOf[closure](v).fn.name), true
		}
	default:
		checkRareAttribute(v, name)
	}
	return Value{}, false
}

// changesDict reports whether name is a method that the sandbox forbids.
func changesDict(name string) bool {
	return name == "clear" || name == "pop" || name == "popitem" || name == "setdefault" || name == "update"
}

// item is v[key]: an item if there is one, and otherwise an attribute.
func (s *state) item(v, key Value) Value {
	switch {
	case v.kind == kindDict:
		if h, ok := s.hash(key); ok {
			if found, ok := v.dict().lookup(h); ok {
				return found
			}
		}
	case v.kind == kindUndefined:
		panic(wrongType(v, ""))
	case v.isIndexable() && key.isSmallInt():
		items, at := v.items(), key.mustInt()
		if at < 0 {
			at += len(items)
		}
		if 0 <= at && at < len(items) {
			return items[at]
		}
	case v.kind == kindString && key.isSmallInt():
		if start, ok := s.charOffset(v.str, key.mustInt()); ok && start < len(v.str) {
			return v.withText(firstChar(v.str[start:]))
		}
	}
	if key.kind == kindString {
		if found, ok := s.ownAttribute(v, key.str); ok && found.kind != kindUndefined {
			return found
		}
	}
	return undefined("an item") // the key may be a user's text, which errors must not quote
}

func (s *state) slice(v, from, to, by Value) Value {
	stride := 1
	if !by.isUnset() {
		stride = by.mustInt()
	}
	switch {
	case stride == 0:
		panic(fail("the step of a slice is zero"))
	case v.kind == kindString && stride == 1:
		start, end := s.textBounds(v.str, from, to)
		return v.withText(v.str[start:max(start, end)])
	case v.kind == kindString:
		s.allocate(5 * len(v.str))
		s.walk(len(v.str))
		return v.withText(string(strided([]rune(v.str), from, to, stride)))
	case !v.isIndexable():
		panic(wrongType(v, "something to slice"))
	case stride != 1:
		s.allocate(len(v.items()) * valueBytes)
	}
	s.allocate(valueBytes)
	return sequenceOf(v.kind, strided(v.items(), from, to, stride))
}

// strided is items[from:to:stride]. With a stride of one it shares items.
func strided[T any](items []T, from, to Value, stride int) []T {
	low, high := 0, len(items)
	if stride < 0 {
		low, high = -1, len(items)-1
	}
	clamp := func(bound Value, otherwise int) int {
		if bound.isUnset() {
			return otherwise
		}
		at := bound.mustInt()
		if at < 0 {
			at += len(items)
		}
		return max(low, min(at, high))
	}
	start, end := clamp(from, low), clamp(to, high)
	if stride == 1 {
		return items[start:max(start, end)]
	}
	if stride < 0 {
		start, end = clamp(from, high), clamp(to, low)
	}
	picked := make([]T, 0, max(0, (end-start)/stride)+1)
	for at := start; (end-at)*stride > 0; at += stride {
		picked = append(picked, items[at])
	}
	return picked
}

// generator is what map, select and their like return. As in Python it is always true, has no length, does no work
// until it is read, and can be read once.
type generator struct {
	produce func() []Value // nil once it has run
	rest    []Value
}

func (s *state) generate(produce func() []Value) Value {
	s.allocate(4 * valueBytes)
	return Value{kind: kindGenerator, ref: &generator{produce: produce}}
}

// start returns the generator with its remaining items ready.
func (s *state) start(v Value) *generator {
	g := refOf[generator](v)
	if produce := g.produce; produce != nil {
		g.produce = nil
		s.enter()
		g.rest = produce()
		s.leave()
	}
	return g
}

func isIterable(v Value) bool {
	return kindString <= v.kind && v.kind <= kindDict || v.kind == kindUndefined || v.kind == kindGenerator ||
		v.kind == kindLoop
}

// iterate returns the items of v, which the caller must not change.
func (s *state) iterate(v Value) []Value {
	switch {
	case v.isSequence():
		return v.items()
	case v.kind == kindUndefined:
		return nil
	case v.kind == kindDict:
		return s.view(v.dict(), kindKeys)
	case v.kind == kindString:
		items := s.newItems(s.charCount(v.str))
		for rest := v.str; rest != ""; {
			char := firstChar(rest)
			items, rest = append(items, String(char)), rest[len(char):]
		}
		return items
	case v.kind == kindGenerator:
		g := s.start(v)
		items := g.rest
		g.rest = nil
		return items
	case v.kind == kindLoop:
		panic(unsupported("iterating over the variable loop"))
	}
	panic(wrongType(v, "something to iterate over"))
}

// visit is iterate for a caller that goes through every item without evaluating anything that counts steps.
func (s *state) visit(v Value) []Value {
	items := s.iterate(v)
	s.step(len(items))
	return items
}

func (s *state) length(v Value) int {
	switch {
	case v.isSequence():
		return len(v.items())
	case v.kind == kindString:
		return s.charCount(v.str)
	case v.kind == kindDict:
		return v.dict().Len()
	case v.kind == kindUndefined:
		return 0
	case v.kind == kindLoop:
		return s.loopLength(refOf[loop](v))
	}
	panic(wrongType(v, "something with a length"))
}
