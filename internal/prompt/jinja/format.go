package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Python's two ways of formatting, % and str.format, share their handling of numbers. Their rarer options, such as
// grouped digits and nested fields, are declined.

var (
	percentField = regexp.MustCompile(`^%(\([^()]*\))?([-+ 0]*)(\d{0,6})(\.\d{0,3})?[hlL]?([a-zA-Z])`)
	braceField   = regexp.MustCompile(`^\{(\w*)((?:\.\w+|\[[^\]{}]+\])*)(![rs])?(?::([^{}]*))?\}`)
	braceLookup  = regexp.MustCompile(`\.\w+|\[[^\]]+\]`)
	braceSpec    = regexp.MustCompile(`(?s)^(?:(.)?([<>^=]))?([-+ ]?)(0?)(\d{0,6})(\.\d{1,3})?([sdxXobeEfFgG%]?)$`)
)

// fieldSteps is what matching one field counts for.
const fieldSteps = 64

type fieldSpec struct {
	fill, sign       string
	align            byte // = puts the fill after the sign
	width, precision int  // precision is -1 if not given
	verb             string
}

func (f *fieldSpec) setSize(width, precision string) {
	f.width, _ = strconv.Atoi(width) // 0 if empty
	f.precision = -1
	if precision != "" {
		f.precision, _ = strconv.Atoi(precision[1:])
	}
}

func (f *fieldSpec) isInteger() bool { return f.verb == "" || strings.ContainsAny(f.verb, "dxXob") }

func (s *state) formatText(text string, f fieldSpec) string {
	if f.precision >= 0 {
		end, _ := s.charOffset(text, f.precision)
		text = text[:end]
	}
	return s.pad(text, f.width, f.fill, f.align)
}

func (s *state) formatNumber(v Value, f fieldSpec) string {
	var text string
	if at := strings.Index("dxXob", f.verb); at >= 0 {
		if !v.isNumber() || v.kind == kindFloat {
			panic(wrongType(v, "an integer"))
		}
		text = s.intText(v, [...]int{10, 16, 16, 8, 2}[at])
	} else {
		text = formatFloat(v.mustFloat(), f)
	}
	if f.verb != strings.ToLower(f.verb) {
		text = strings.ToUpper(text)
	}
	text, negative := strings.CutPrefix(text, "-")
	sign := strings.TrimPrefix(f.sign, "-")
	if negative {
		sign = "-"
	}
	if f.isInteger() {
		text = s.pad(text, f.precision, "0", '>')
	}
	if f.align == '=' {
		return sign + s.pad(text, f.width-len(sign), f.fill, '>')
	}
	return s.pad(sign+text, f.width, f.fill, f.align)
}

func formatFloat(x float64, f fieldSpec) string {
	if f.verb == "%" {
		f.verb = "f"
		return formatFloat(x*100, f) + "%"
	}
	if f.verb == "r" || !isFinite(x) {
		return floatRepr(x)
	}
	if f.precision < 0 {
		f.precision = 6
	}
	verb := strings.ToLower(f.verb)[0]
	if verb != 'g' {
		return strconv.FormatFloat(x, verb, f.precision, 64)
	}
	f.precision = max(f.precision, 1)
	text, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', f.precision-1, 64), "e")
	if power, _ := strconv.Atoi(exponent); -4 <= power && power < f.precision {
		text, exponent = strconv.FormatFloat(x, 'f', f.precision-1-power, 64), ""
	} else {
		exponent = "e" + exponent
	}
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text + exponent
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
	f := fieldSpec{fill: " ", align: '>', verb: verb}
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
	mark, next, numbered := len(s.out), 0, false
	for rest := s.writeUntilField(format.str, "{}"); rest != ""; rest = s.writeUntilField(rest, "{}") {
		m := braceField.FindStringSubmatch(rest)
		if m == nil {
			panic(unsupported("this form of {} field"))
		}
		s.step(fieldSteps + len(m[0]) + len(a.keywords))
		at, err := strconv.Atoi(m[1])
		numbered = numbered || err == nil
		if m[1] == "" {
			at, next = next, next+1
		} else if err != nil {
			at = len(a.values)
			for i, keyword := range a.keywords {
				if keyword == m[1] {
					at = len(a.positional()) + i
				}
			}
		}
		isKeyword := m[1] != "" && err != nil
		if numbered && next > 0 || at >= len(a.values) || !isKeyword && at >= len(a.positional()) {
			panic(fail("the fields of the format do not match its values"))
		}
		s.write(s.braceField(s.braceValue(a.values[at], m[2], m[3]), m[4]))
		rest = rest[len(m[0]):]
	}
	return String(s.cut(mark))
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
	if m == nil || v.kind == kindFloat && m[7] == "" && m[6] != "" {
		panic(unsupported("this form of {} field"))
	}
	f := fieldSpec{fill: m[1], sign: m[3], verb: m[7]}
	f.setSize(m[5], m[6])
	if f.fill == "" {
		f.fill = (m[4] + " ")[:1]
	}
	switch {
	case v.kind == kindString && f.sign == "" && m[2] != "=" && (f.verb == "" || f.verb == "s"):
		f.align = (m[2] + "<")[0]
		return s.formatText(v.str, f)
	case !v.isNumber() || f.verb == "s" || f.isInteger() && f.precision >= 0:
		panic(fail("the format does not suit a %s", v.typeName()))
	case f.verb == "" && v.kind == kindFloat:
		f.verb = "r"
	case f.verb == "":
		f.verb = "d"
	}
	f.align = (m[2] + strings.Repeat("=", len(m[4])) + ">")[0]
	return s.formatNumber(v, f)
}
