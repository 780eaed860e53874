package jinja

import (
	"math"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonWriter is json.dumps.
type jsonWriter struct {
	*state
	asciiOnly, sortKeys, indented bool
	indent, comma, colon          string
}

// filterToJSON is transformers' tojson, which unlike Jinja2's keeps the order of keys and does not escape HTML.
func filterToJSON(s *state, v Value, a args) Value {
	mark := len(s.out)
	s.writeJSON(v, a)
	return String(s.cut(mark))
}

func (s *state) writeJSON(v Value, a args) {
	p := a.bind(0, "ensure_ascii", "indent", "separators", "sort_keys")
	w := jsonWriter{state: s, asciiOnly: p[0].Truth(), sortKeys: p[3].Truth(), comma: ", ", colon: ": "}
	if indent := p[1]; !indent.isUnset() && v.kind != kindString {
		w.indented, w.comma, w.indent = true, ",", s.indentation(indent)
	}
	if !p[2].isUnset() {
		separators := s.iterate(p[2])
		if len(separators) != 2 {
			panic(fail("tojson needs two separators"))
		}
		w.comma, w.colon = separators[0].mustString(), separators[1].mustString()
	}
	w.value(v, 0)
}

// indentation reads an indent that is given as text or as a number of spaces.
func (s *state) indentation(v Value) string {
	if v.kind == kindString {
		return v.str
	}
	return s.repeatText(" ", v.mustInt())
}

func (w *jsonWriter) value(v Value, level int) {
	w.enter()
	switch v.kind {
	case kindString:
		w.quoted(v.str)
	case kindList, kindTuple:
		w.write("[")
		for i, item := range v.items() {
			w.separate(i > 0, level+1)
			w.value(item, level+1)
		}
		w.close("]", len(v.items()), level)
	case kindDict:
		w.object(v.dict().entries, level)
	default:
		w.write(w.scalar(v))
	}
	w.leave()
}

func (w *jsonWriter) object(entries []entry, level int) {
	if w.sortKeys {
		w.allocate(len(entries) * 2 * valueBytes)
		entries = slices.Clone(entries)
		slices.SortStableFunc(entries, func(x, y entry) int { return w.order(x.key, y.key) })
	}
	w.write("{")
	for i, e := range entries {
		w.separate(i > 0, level+1)
		if e.key.kind == kindString {
			w.quoted(e.key.str)
		} else {
			w.quoted(w.scalar(e.key))
		}
		w.write(w.colon)
		w.value(e.value, level+1)
	}
	w.close("}", len(entries), level)
}

func (w *jsonWriter) separate(comma bool, level int) {
	if comma {
		w.write(w.comma)
	}
	if w.indented {
		w.write("\n")
		for range level {
			w.write(w.indent)
		}
	}
}

func (w *jsonWriter) close(bracket string, count, level int) {
	if count > 0 {
		w.separate(false, level)
	}
	w.write(bracket)
}

func (w *jsonWriter) scalar(v Value) string {
	switch f := v.float(); {
	case v.kind == kindNone:
		return "null"
	case v.kind == kindBool:
		return [...]string{"false", "true"}[v.num]
	case v.kind == kindInt || v.kind == kindBig:
		return w.intText(v, 10)
	case v.kind != kindFloat:
		panic(wrongType(v, "a value that JSON can hold"))
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	default:
		w.step(8)
		return floatRepr(f)
	}
}

func (w *jsonWriter) quoted(text string) {
	w.step(len(text) / 8)
	w.write(`"`)
	done := 0
	for at := 0; at < len(text); {
		if at += w.plainBytes(text[at:]); at == len(text) {
			break
		}
		if c := text[at]; c >= ' ' && c != '"' && c != '\\' && (c < 0x7f || !w.asciiOnly) {
			at++
			continue
		}
		w.write(text[done:at])
		if text[at] == '\n' { // by far the most common
			w.write(`\n`)
			at++
			done = at
			continue
		}
		r, size := utf8.DecodeRuneInString(text[at:])
		w.escaped(r)
		at += size
		done = at
	}
	w.write(text[done:])
	w.write(`"`)
}

// plainBytes skips, eight at a time, bytes that need no escape. It may stop short of the first that does.
func (w *jsonWriter) plainBytes(text string) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	at := 0
	for ; at+8 <= len(text) && !w.asciiOnly; at += 8 {
		x := firstWord(text[at:])
		if found := ((x - ones*' ') | (x ^ ones*'"' - ones) | (x ^ ones*'\\' - ones)) &^ x & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	return at
}

func (w *jsonWriter) escaped(r rune) {
	const hex = "0123456789abcdef"
	switch at := slices.Index([]rune{'\n', '"', '\\', '\t', '\r', '\b', '\f'}, r); {
	case at >= 0:
		w.write(`\n\"\\\t\r\b\f`[2*at : 2*at+2])
	case r > 0xffff:
		high, low := utf16.EncodeRune(r)
		w.escaped(high)
		w.escaped(low)
	default:
		w.write(string([]byte{'\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15]}))
	}
}
