package jinja

import (
	"strconv"
	"strings"
	"unicode"
)

// str is Python's str.
func (s *state) str(v Value) string {
	if v.kind == kindString {
		return v.str
	}
	mark := len(s.out)
	s.writeStr(v)
	return s.cut(mark)
}

// softStr is str that leaves Markup as it is.
func (s *state) softStr(v Value) Value {
	if v.kind == kindString {
		return v
	}
	return String(s.str(v))
}

func (s *state) repr(v Value) string {
	mark := len(s.out)
	s.writeRepr(v)
	return s.cut(mark)
}

func (s *state) writeStr(v Value) {
	if v.kind == kindString {
		s.write(v.str)
	} else if v.kind != kindUndefined {
		s.writeRepr(v)
	}
}

func (s *state) writeRepr(v Value) {
	s.enter()
	switch v.kind {
	case kindNone:
		s.write("None")
	case kindUndefined:
		s.write("Undefined")
	case kindBool:
		s.write([...]string{"False", "True"}[v.num])
	case kindInt, kindBig:
		s.write(s.intText(v, 10))
	case kindFloat:
		s.step(8)
		s.write(floatRepr(v.float()))
	case kindString:
		if v.isMarkup() {
			s.writeItems("Markup(", []Value{String(v.str)}, ")")
		} else {
			s.writeQuoted(v.str)
		}
	case kindList:
		s.writeItems("[", v.items(), "]")
	case kindTuple:
		if len(v.items()) == 1 {
			s.writeItems("(", v.items(), ",)")
		} else {
			s.writeItems("(", v.items(), ")")
		}
	case kindKeys, kindValues, kindItems:
		s.writeItems(v.typeName()+"([", v.items(), "])")
	case kindDict:
		s.writeEntries("{", v.dict(), "}")
	case kindNamespace:
		s.writeEntries("<Namespace {", v.dict(), "}>")
	default:
		s.write(s.objectRepr(v))
	}
	s.leave()
}

func (s *state) objectRepr(v Value) string {
	switch {
	case v.kind == kindRange && v.str != "":
		return v.str
	case v.kind == kindMacro:
		return "<Macro '" + refOf[closure](v).fn.name + "'>"
	case v.kind == kindLoop:
		l := refOf[loop](v)
		return "<LoopContext " + strconv.Itoa(l.at+1) + "/" + strconv.Itoa(s.loopLength(l)) + ">"
	}
	// Python prints an address, which nobody can predict.
	panic(unsupported("printing a %s", v.typeName()))
}

func (s *state) writeItems(opener string, items []Value, closer string) {
	s.write(opener)
	for i, item := range items {
		if i > 0 {
			s.write(", ")
		}
		s.writeRepr(item)
	}
	s.write(closer)
}

func (s *state) writeEntries(opener string, d *Dict, closer string) {
	s.write(opener)
	for i, e := range d.entries {
		if i > 0 {
			s.write(", ")
		}
		s.writeRepr(e.key)
		s.write(": ")
		s.writeRepr(e.value)
	}
	s.write(closer)
}

func (s *state) writeQuoted(text string) {
	s.walk(len(text))
	quote := "'"
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = `"`
	}
	s.write(quote)
	done := 0
	for at, r := range text {
		var escaped string
		switch {
		case r == '\\' || r == rune(quote[0]):
			escaped = `\` + string(r)
		case unicode.IsPrint(r):
			continue
		case r == '\n':
			escaped = `\n`
		case r == '\r':
			escaped = `\r`
		case r == '\t':
			escaped = `\t`
		default:
			s.step(8)
			escaped = escapeRune(r)
		}
		s.write(text[done:at])
		s.write(escaped)
		done = at + len(firstChar(text[at:]))
	}
	s.write(text[done:])
	s.write(quote)
}
