package jinja

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Python's two ways of formatting, % and str.format, share their handling of numbers. Their rarest options, such as
// a width taken from an argument by *, are declined.

var (
	percentField = regexp.MustCompile(`^%(\([^()]*\))?([-+ #0]*)(\d{0,6})(\.\d{0,3})?[hlL]?([a-zA-Z])`)
	braceField   = regexp.MustCompile(`^\{(\w*)((?:\.\w+|\[[^\]{}]+\])*)(![rs])?(?::((?:[^{}]|\{[^{}]*\})*))?\}`)
	braceLookup  = regexp.MustCompile(`\.\w+|\[[^\]]+\]`)
	braceSpec    = regexp.MustCompile(`(?s)^(?:(.)?([<>^=]))?([-+ ]?)(z?)(#?)(0?)(\d{0,6})([,_]?)(\.\d{1,3})?([scdnxXobeEfFgG%]?)$`)
)

// fieldSteps is what matching one field counts for.
const fieldSteps = 64

func (s *state) formatText(text string, f fieldSpec) string {
	if f.precision >= 0 {
		end, _ := s.charOffset(text, f.precision)
		text = text[:end]
	}
	return s.pad(text, f.width, f.fill, f.align)
}

// percentFormat is format % values.
func (s *state) percentFormat(format, values Value) Value {
	if format.isMarkup() {
		panic(unsupported("formatting Markup"))
	}
	pending := []Value{values}
	if values.kind == kindTuple {
		pending = values.items()
	}
	mark := len(s.out)
	for rest := s.writeUntilField(format.str, "%"); rest != ""; rest = s.writeUntilField(rest, "%") {
		m := percentField.FindStringSubmatch(rest)
		if m == nil {
			panic(unsupported("this form of %% field"))
		}
		s.step(fieldSteps + len(m[0]))
		if m[1] != "" {
			v, ok := values.Dict().Get(m[1][1 : len(m[1])-1])
			if !ok {
				panic(fail("the format names a key that is missing"))
			}
			pending = []Value{v}
		}
		if len(pending) == 0 {
			panic(fail("the format has more fields than values"))
		}
		s.write(s.percentField(pending[0], m[2], m[3], m[4], m[5]))
		pending, rest = pending[1:], rest[len(m[0]):]
	}
	// Python lets anything that can be indexed go unused, taking it for a mapping.
	mapping := values.kind == kindDict || values.kind == kindList || values.kind == kindRange || values.kind == kindUndefined
	if len(pending) > 0 && !mapping {
		panic(fail("the format has fewer fields than values"))
	}
	return String(s.cut(mark))
}

// writeUntilField writes a format up to the first of marks that is not doubled, and returns the rest.
func (s *state) writeUntilField(format, marks string) string {
	for {
		at := strings.IndexAny(format, marks)
		if at < 0 {
			s.write(format)
			return ""
		}
		if at+1 == len(format) || format[at+1] != format[at] {
			s.write(format[:at])
			return format[at:]
		}
		s.write(format[:at+1])
		format = format[at+2:]
	}
}

func (s *state) percentField(v Value, flags, width, precision, verb string) string {
	f := fieldSpec{fill: " ", align: '>', verb: verb, alternate: strings.Contains(flags, "#")}
	f.setSize(width, precision)
	if strings.Contains(flags, "-") {
		f.align = '<'
	}
	switch verb {
	case "s":
		return s.formatText(s.str(v), f)
	case "r":
		return s.formatText(s.repr(v), f)
	case "c":
		if v.kind != kindString && utf8.ValidRune(rune(v.mustInt())) {
			v = String(string(rune(v.mustInt())))
		}
		if s.charCount(v.mustString()) != 1 {
			panic(fail("%%c needs one character"))
		}
		return s.pad(v.str, f.width, f.fill, f.align)
	case "d", "i", "u":
		if f.verb = "d"; v.kind == kindFloat {
			v = truncate(v.float())
		}
	case "x", "X", "o", "e", "E", "f", "F", "g", "G":
	default:
		panic(unsupported("this form of %% field"))
	}
	if f.align == '>' && strings.Contains(flags, "0") {
		f.fill, f.align = "0", '='
	}
	for _, sign := range []string{" ", "+"} {
		if strings.Contains(flags, sign) {
			f.sign = sign
		}
	}
	return s.formatNumber(v, f)
}

func methodFormat(s *state, format Value, a args) Value {
	if format.isMarkup() {
		panic(unsupported("formatting Markup"))
	}
	return String((&braceFormatter{args: a}).format(s, format.str))
}

func methodFormatMap(s *state, format Value, a args) Value {
	var named args
	for name, v := range a.bind(1, "")[0].Dict().All() {
		named.keywords, named.values = append(named.keywords, name), s.push(named.values, v)
	}
	return methodFormat(s, format, named)
}

// braceFormatter is one call of str.format.
type braceFormatter struct {
	args     args
	next     int  // the argument for a field without a name
	numbered bool // some field has named its argument by number
}

func (b *braceFormatter) format(s *state, format string) string {
	mark := len(s.out)
	for rest := s.writeUntilField(format, "{}"); rest != ""; rest = s.writeUntilField(rest, "{}") {
		m := braceField.FindStringSubmatch(rest)
		if m == nil {
			panic(unsupported("this form of {} field"))
		}
		s.step(fieldSteps + len(m[0]) + len(b.args.keywords))
		v := s.braceValue(b.argument(m[1]), m[2], m[3])
		s.write(s.braceField(v, b.format(s, m[4]))) // a field's options may have fields of their own
		rest = rest[len(m[0]):]
	}
	return s.cut(mark)
}

func (b *braceFormatter) argument(name string) Value {
	from := b.args.positional()
	at, err := strconv.Atoi(name)
	switch {
	case name == "":
		at, b.next = b.next, b.next+1
	case err == nil:
		b.numbered = true
	default:
		from, at = b.args.keywordValues(), slices.Index(b.args.keywords, name)
	}
	if b.numbered && b.next > 0 || at < 0 || at >= len(from) {
		panic(fail("the fields of the format do not match its values"))
	}
	return from[at]
}

func (s *state) braceValue(v Value, lookups, conversion string) Value {
	for _, lookup := range braceLookup.FindAllString(lookups, -1) {
		if lookup[0] == '.' {
			v = s.attribute(v, lookup[1:])
		} else {
			v = s.item(v, pathKey(lookup[1:len(lookup)-1]))
		}
	}
	switch conversion {
	case "!r":
		return String(s.repr(v))
	case "!s":
		return String(s.str(v))
	}
	return v
}

func (s *state) braceField(v Value, spec string) string {
	if spec == "" {
		return s.str(v)
	}
	s.step(fieldSteps + len(spec))
	m := braceSpec.FindStringSubmatch(spec)
	if m == nil {
		panic(unsupported("this form of {} field"))
	}
	align, zeros := m[2], m[6]
	f := fieldSpec{fill: m[1], sign: m[3], unsignedZero: m[4] != "", alternate: m[5] != "", grouping: m[8], verb: m[10]}
	f.setSize(m[7], m[9])
	if f.fill == "" {
		f.fill = (zeros + " ")[:1]
	}
	plain := f.sign == "" && !f.unsignedZero && !f.alternate && f.grouping == ""
	if v.kind == kindString && plain && align != "=" && (f.verb == "" || f.verb == "s") {
		f.align = (align + "<")[0]
		return s.formatText(v.str, f)
	}
	f.align = (align + strings.Repeat("=", len(zeros)) + ">")[0]
	switch isFloat := v.kind == kindFloat; {
	case f.verb == "c" && plain && f.precision < 0 && v.isSmallInt() && utf8.ValidRune(rune(v.mustInt())):
		if f.align == '=' {
			f.align = '>'
		}
		return s.formatText(string(rune(v.num)), f)
	case f.verb == "n" && f.grouping == "" && isFloat:
		f.verb = "g"
	case f.verb == "n" && f.grouping == "", f.verb == "" && !isFloat:
		f.verb = "d"
	}
	if !v.isNumber() || strings.ContainsAny(f.verb, "scn") || f.isInteger() && (f.precision >= 0 || f.unsignedZero) ||
		f.grouping == "," && strings.ContainsAny(f.verb, "xXob") {
		panic(fail("the format does not suit a %s", v.typeName()))
	}
	return s.formatNumber(v, f)
}
