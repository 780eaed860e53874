package jinja

import (
	"slices"
	"strconv"
	"strings"
)

func sequenceFilter(name string) builtin {
	switch name {
	case "list":
		return func(s *state, v Value, a args) Value { return identity(s, List(s.iterate(v)), a) }
	case "first":
		return filterFirst
	case "last":
		return filterLast
	case "reverse":
		return filterReverse
	case "join":
		return filterJoin
	case "sum":
		return filterSum
	case "items":
		return lazily(produceItems)
	case "map":
		return lazily(produceMapped)
	case "select", "reject", "selectattr", "rejectattr":
		return lazily(selecting(name[0] == 's', strings.HasSuffix(name, "attr")))
	case "batch":
		return lazily(produceBatches)
	case "slice":
		return lazily(produceSlices)
	case "unique":
		return lazily(produceUnique)
	case "sort":
		return filterSort
	case "dictsort":
		return filterDictSort
	case "groupby":
		return filterGroupBy
	case "min":
		return extreme(-1)
	case "max":
		return extreme(1)
	}
	return nil
}

type producer func(s *state, v Value, a args) []Value

// lazily makes a filter that returns a generator.
func lazily(produce producer) builtin {
	return func(s *state, v Value, a args) Value {
		a.values = s.clone(a.values)
		return s.generate(func() []Value { return produce(s, v, a) })
	}
}

func filterFirst(s *state, v Value, a args) Value {
	a.none()
	switch {
	case v.kind == kindString && v.str != "":
		return String(firstChar(v.str))
	case v.kind == kindGenerator:
		if g := s.start(v); len(g.rest) > 0 {
			first := g.rest[0]
			g.rest = g.rest[1:]
			return first
		}
	default:
		if items := s.iterate(v); len(items) > 0 {
			return items[0]
		}
	}
	return undefined("the first item")
}

func filterLast(s *state, v Value, a args) Value {
	a.none()
	switch v.kind {
	case kindString:
		return s.item(v, Int(-1))
	case kindGenerator:
		panic(wrongType(v, "a sequence"))
	default:
		if items := s.iterate(v); len(items) > 0 {
			return items[len(items)-1]
		}
		return undefined("the last item")
	}
}

func filterReverse(s *state, v Value, a args) Value {
	a.none()
	if v.kind == kindString {
		return s.slice(v, None(), None(), Int(-1))
	}
	items := s.clone(s.iterate(v))
	slices.Reverse(items)
	if v.kind == kindGenerator {
		return List(items)
	}
	return s.generate(func() []Value { return items })
}

// pathKey reads one part of a path, where digits are an index.
func pathKey(part string) Value {
	if n, err := strconv.ParseUint(part, 10, 31); err == nil {
		return Int(int64(n))
	}
	return String(part)
}

// pick follows the dotted path that a filter's attribute argument names. fallback, if set, replaces what is undefined.
func (s *state) pick(v, path, fallback Value) Value {
	lookup := func(key Value) {
		if v = s.item(v, key); v.kind == kindUndefined && !fallback.isUnset() {
			v = fallback
		}
	}
	if path.kind == kindString {
		s.walk(len(path.str))
		for part := range strings.SplitSeq(path.str, ".") {
			if part != "" && part[0] <= '9' {
				lookup(pathKey(part))
			} else {
				lookup(String(part))
			}
		}
	} else if !path.isUnset() {
		lookup(path)
	}
	return v
}

func filterJoin(s *state, v Value, a args) Value {
	p := a.bind(0, "d", "attribute")
	between, mark := s.str(p[0].or(String(""))), len(s.out)
	for i, item := range s.visit(v) {
		if i > 0 {
			s.write(between)
		}
		s.writeStr(s.pick(item, p[1], None()))
	}
	return String(s.cut(mark))
}

func filterSum(s *state, v Value, a args) Value {
	p := a.bind(0, "attribute", "start")
	total := p[1].or(Int(0))
	if total.kind == kindString {
		panic(fail("sum cannot add strings"))
	}
	lost := 0.0 // Python 3.12 compensates for rounding when it adds floats
	for _, item := range s.visit(v) {
		item = s.pick(item, p[0], None())
		next := s.add(total, item)
		if total.kind == kindFloat && item.kind == kindFloat {
			large, small := total.float(), item.float()
			if max(large, -large) < max(small, -small) {
				large, small = small, large
			}
			lost += large - next.float() + small
		}
		total = next
	}
	if lost != 0 && isFinite(lost) {
		return Float(total.float() + lost)
	}
	return total
}

func produceItems(s *state, v Value, a args) []Value {
	a.none()
	if v.kind == kindUndefined {
		return nil
	}
	if v.kind != kindDict {
		panic(wrongType(v, "a dict"))
	}
	return s.view(v.dict(), kindItems)
}

// named takes the name of a filter or a test from the front of the arguments.
func named(a args, find func(string) builtin) (builtin, args) {
	if len(a.positional()) == 0 {
		panic(fail("the name of a filter is missing"))
	}
	f := find(a.values[0].mustString())
	if f == nil {
		f = func(*state, Value, args) Value { panic(fail("there is no filter or test of the name given")) }
	}
	return f, args{a.values[1:], a.keywords}
}

func produceMapped(s *state, v Value, a args) []Value {
	if !v.Truth() {
		return nil
	}
	f := builtin(func(s *state, item Value, a args) Value {
		p := a.bind(1, "attribute", "default")
		return s.pick(item, p[0], p[1])
	})
	if len(a.positional()) > 0 || !slices.Contains(a.keywords, "attribute") {
		f, a = named(a, filterNamed)
	}
	items := s.clone(s.visit(v))
	for i, item := range items {
		items[i] = f(s, item, a)
	}
	return items
}

func selecting(keep, byAttribute bool) producer {
	return func(s *state, v Value, a args) (kept []Value) {
		if !v.Truth() {
			return nil
		}
		path, test := None(), builtin(func(_ *state, item Value, _ args) Value { return item })
		if byAttribute {
			if len(a.positional()) == 0 {
				panic(fail("the name of an attribute is missing"))
			}
			path, a.values = a.values[0], a.values[1:]
		}
		if len(a.positional()) > 0 {
			test, a = named(a, testNamed)
		}
		for _, item := range s.visit(v) {
			if s.step(2); test(s, s.pick(item, path, None()), a).Truth() == keep {
				kept = s.push(kept, item)
			}
		}
		return kept
	}
}

func produceBatches(s *state, v Value, a args) (batches []Value) {
	p := a.bind(1, "linecount", "fill_with")
	if !p[0].isSmallInt() || p[0].num < 1 {
		panic(unsupported("batches whose size is not a positive integer"))
	}
	size := p[0].mustInt()
	for items := range slices.Chunk(s.iterate(v), size) {
		batch := List(items)
		if !p[1].isUnset() {
			batch = s.add(batch, s.repeat(List([]Value{p[1]}), size-len(items)))
		}
		batches = s.push(batches, batch)
	}
	return batches
}

func produceSlices(s *state, v Value, a args) (columns []Value) {
	p := a.bind(1, "slices", "fill_with")
	items, count := s.iterate(v), p[0].mustInt()
	if count == 0 {
		panic(fail("division by zero"))
	}
	size, longer := len(items)/count, len(items)%count
	for i := range count {
		column := List(items[i*size+min(i, longer) : (i+1)*size+min(i+1, longer)])
		if !p[1].isUnset() && i >= longer {
			column = s.add(column, List([]Value{p[1]}))
		}
		columns = s.push(columns, column)
	}
	return columns
}
