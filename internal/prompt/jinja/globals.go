package jinja

import (
	"math"
	"strconv"
	"strings"
)

// maxRange is the sandbox's own limit on range.
const maxRange = 100_000

// global returns what a name means when the caller does not set it.
func global(name string) Value {
	var f builtin
	switch name {
	case "range":
		f = globalRange
	case "dict":
		f = globalDict
	case "namespace":
		f = func(s *state, v Value, a args) Value { return Value{kind: kindNamespace, ref: globalDict(s, v, a).ref} }
	case "joiner":
		f = globalJoiner
	case "cycler":
		f = globalCycler
	case "lipsum", "self":
		f = declined(name)
	case "raise_exception":
		f = func(s *state, _ Value, _ args) Value {
			panic(fail("the template raised %.300q", literalText(s.site.list)))
		}
	case "strftime_now":
		f = func(s *state, _ Value, a args) Value {
			mark := len(s.out)
			s.strftime(a.bind(1, "format")[0].mustString(), s.now())
			return String(s.cut(mark))
		}
	default:
		return undefined(name)
	}
	return Value{kind: kindFunction, str: name, ref: f}
}

// literalText returns a message as the template spells it, without the values that it would put in.
func literalText(parts []*expr) string {
	var text strings.Builder
	for _, e := range parts {
		switch {
		case e.kind == exprConst && e.value.kind == kindString:
			text.WriteString(e.value.str)
		case e.kind == exprSum || e.kind == exprConcat:
			text.WriteString(literalText([]*expr{e.x}))
			text.WriteString(literalText(e.list))
		default:
			text.WriteString("...")
		}
	}
	return text.String()
}

func globalRange(s *state, _ Value, a args) Value {
	p := a.bind(1, "", "", "")
	if p[1].kind == kindAbsent {
		p[0], p[1] = Int(0), p[0]
	}
	start, stop, stride := p[0].mustInt(), p[1].mustInt(), p[2].or(Int(1)).mustInt()
	if stride == 0 {
		panic(fail("the step of a range is zero"))
	}
	count := int(max(0, math.Ceil(float64(stop-start)/float64(stride))))
	if count > maxRange {
		panic(fail("a range may have at most %d items", maxRange))
	}
	if max(start, -start, stop, -stop, stride, -stride) == math.MaxInt32 {
		panic(unsupported("a range beyond 32 bits"))
	}
	items := s.newItems(count)
	for i := range count {
		items = append(items, integer(start+i*stride))
	}
	v := sequenceOf(kindRange, items)
	v.str = "range(" + strconv.Itoa(start) + ", " + strconv.Itoa(stop)
	if stride != 1 {
		v.str += ", " + strconv.Itoa(stride)
	}
	v.str += ")"
	return v
}

func globalDict(s *state, _ Value, a args) Value {
	if len(a.positional()) > 1 {
		panic(fail("expected at most one positional argument"))
	}
	s.allocate(valueBytes)
	d := NewDict(len(a.keywords))
	for _, from := range a.positional() {
		switch from.kind {
		case kindUndefined:
			panic(wrongType(from, ""))
		case kindDict:
			from = List(s.view(from.dict(), kindItems))
		default:
		}
		for _, item := range s.iterate(from) {
			pair := s.iterate(item)
			if len(pair) != 2 {
				panic(fail("a dict is made of pairs"))
			}
			s.setItem(d, pair[0], pair[1])
		}
	}
	for i, v := range a.keywordValues() {
		s.setItem(d, String(a.keywords[i]), v)
	}
	return d.Value()
}

func globalJoiner(s *state, _ Value, a args) Value {
	s.allocate(2 * valueBytes)
	between, next := a.bind(0, "sep")[0].or(String(", ")), String("")
	return Value{kind: kindFunction, ref: builtin(func(_ *state, _ Value, a args) (v Value) {
		a.none()
		v, next = next, between
		return v
	})}
}

type cycler struct {
	items []Value
	at    int
}

func globalCycler(s *state, _ Value, a args) Value {
	if len(a.positionalOnly()) == 0 {
		panic(fail("a cycler needs items"))
	}
	return Value{kind: kindCycler, ref: &cycler{items: s.clone(a.values)}}
}

func cyclerMethod(name string) builtin {
	switch name {
	case "next":
		return func(_ *state, v Value, a args) Value {
			a.none()
			c := refOf[cycler](v)
			current := c.items[c.at]
			c.at = (c.at + 1) % len(c.items)
			return current
		}
	case "reset":
		return func(_ *state, v Value, a args) Value {
			a.none()
			refOf[cycler](v).at = 0
			return None()
		}
	}
	return nil
}
