package jinja

import (
	"strings"
	"unsafe"
)

// growable is the buffer behind the result of a concatenation. A string that reaches its end can be extended in
// place, which makes building a prompt in a variable linear. Bytes once written never change.
type growable struct{ buf []byte }

// shortString is the length below which a copy costs less than a buffer.
const shortString = 64

// join returns the string left followed by right.
func (s *state) join(left Value, right string) Value {
	size := len(left.str) + len(right)
	g := refOf[growable](left)
	switch {
	case right == "":
		return left
	case size < shortString || left.str == "":
		s.allocate(min(size, shortString))
		return left.withText(left.str + right)
	case g == nil || len(g.buf) != len(left.str):
		s.allocate(size + 2*shortString)
		g = &growable{append(make([]byte, 0, size+shortString), left.str...)}
	case size > cap(g.buf):
		s.allocate(size + len(left.str))
		g.buf = append(make([]byte, 0, size+len(left.str)), left.str...)
	}
	s.scan(len(right))
	g.buf = append(g.buf, right...)
	return Value{kindString, left.num, unsafe.String(unsafe.SliceData(g.buf), size), g}
}

func (s *state) add(x, y Value) Value {
	switch {
	case x.kind == kindString && y.kind == kindString:
		if x.num != y.num { // Markup escapes the plain text that is added to it
			x, y = s.escape(x), s.escape(y)
		}
		return s.join(x, y.str)
	case x.kind == y.kind && (x.kind == kindList || x.kind == kindTuple):
		left, right := refOf[sequence](x), y.items()
		items := left.items
		if left.spare && len(items)+len(right) <= cap(items) {
			left.spare = false
			s.allocate((len(right) + 1) * valueBytes)
		} else {
			items = append(s.newItems(2*len(items)+len(right)), items...)
		}
		return Value{kind: x.kind, ref: &sequence{items: append(items, right...), spare: true}}
	}
	return s.arithmetic("+", x, y)
}

func (s *state) binary(op string, x, y Value) Value {
	repeatable := func(v Value) bool { return kindString <= v.kind && v.kind <= kindTuple }
	switch {
	case op == "%" && x.kind == kindString:
		return s.percentFormat(x, y)
	case op == "*" && repeatable(x):
		return s.repeat(x, y.mustInt())
	case op == "*" && repeatable(y):
		return s.repeat(y, x.mustInt())
	case op == "-" && (x.kind == kindKeys || x.kind == kindItems):
		panic(unsupported("sets"))
	}
	return s.arithmetic(op, x, y)
}

func (s *state) repeat(v Value, times int) Value {
	times = max(times, 0)
	if v.kind == kindString {
		return v.withText(s.repeatText(v.str, times))
	}
	size := len(v.items()) * times
	items := s.newItems(size)
	for len(items) < size {
		items = append(items, v.items()...)
	}
	return sequenceOf(v.kind, items)
}

func (s *state) repeatText(text string, times int) string {
	times = max(times, 0)
	s.allocate(len(text) * times)
	return strings.Repeat(text, times)
}

// escape is markupsafe.escape.
func (s *state) escape(v Value) Value {
	if v.isMarkup() {
		return v
	}
	text, mark := s.str(v), len(s.out)
	s.walk(len(text))
	for {
		at := strings.IndexAny(text, `&<>'"`)
		if at < 0 {
			s.write(text)
			return markup(s.cut(mark))
		}
		s.write(text[:at])
		s.write([...]string{"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"}[strings.IndexByte(`&<>'"`, text[at])])
		text = text[at+1:]
	}
}
