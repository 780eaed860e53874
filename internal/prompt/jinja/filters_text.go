package jinja

import "strings"

func textFilter(name string) builtin {
	switch name {
	case "trim":
		return func(s *state, v Value, a args) Value {
			return v.withText(s.strip(s.str(v), a.bind(0, "chars")[0], true, true))
		}
	case "lower", "upper", "capitalize":
		return letterMethod(name)
	case "title":
		return filterTitle
	case "string":
		return func(s *state, v Value, a args) Value { return identity(s, s.softStr(v), a) }
	case "safe":
		return func(s *state, v Value, a args) Value { return identity(s, markup(s.str(v)), a) }
	case "escape", "e":
		return func(s *state, v Value, a args) Value { return identity(s, s.escape(v), a) }
	case "forceescape":
		return func(s *state, v Value, a args) Value { return identity(s, s.escape(String(s.str(v))), a) }
	case "center":
		return func(s *state, v Value, a args) Value {
			return v.withText(s.pad(s.str(v), a.bind(0, "width")[0].or(Int(80)).mustInt(), " ", 'c'))
		}
	case "replace":
		return filterReplace
	case "format":
		return filterFormat
	case "indent":
		return filterIndent
	case "truncate":
		return filterTruncate
	case "wordcount":
		return filterWordCount
	}
	return nil
}

func filterReplace(s *state, v Value, a args) Value {
	p, count := a.bind(2, "old", "new", "count"), -1
	if !p[2].isUnset() {
		count = p[2].mustInt()
	}
	return String(s.replace(s.str(v), s.str(p[0]), s.str(p[1]), count))
}

func filterFormat(s *state, v Value, a args) Value {
	if len(a.keywords) == 0 {
		return s.percentFormat(s.softStr(v), tuple(a.values...))
	}
	if len(a.positional()) > 0 {
		panic(fail("format takes positional or keyword arguments, not both"))
	}
	return s.percentFormat(s.softStr(v), globalDict(s, None(), a))
}

func filterIndent(s *state, v Value, a args) Value {
	p := a.bind(0, "width", "first", "blank")
	indent, mark := s.indentation(p[0].or(Int(4))), len(s.out)
	s.walk(len(v.mustString()))
	for text, first := v.str+"\n", true; text != ""; first = false {
		line, _, rest := cutLine(text)
		if !first {
			s.write("\n")
		}
		if first && p[1].Truth() || !first && (line != "" || p[2].Truth()) {
			s.write(indent)
		}
		s.write(line)
		text = rest
	}
	return v.withText(s.cut(mark))
}

func filterTruncate(s *state, v Value, a args) Value {
	p := a.bind(0, "length", "killwords", "end", "leeway")
	length, end, leeway := p[0].or(Int(255)).mustInt(), p[2].or(String("...")), 5
	if !p[3].isUnset() {
		leeway = p[3].mustInt()
	}
	kept := length - s.length(end)
	if kept < 0 || leeway < 0 {
		panic(fail("truncate needs a length that holds its ending, and no negative leeway"))
	}
	if s.length(v) <= length+leeway {
		return v
	}
	v = s.slice(v, None(), integer(kept), None())
	if !p[1].Truth() {
		if at := s.lastIndex(v.mustString(), " "); at >= 0 {
			v = v.withText(v.str[:at])
		}
	}
	return s.add(v, end)
}

func filterWordCount(s *state, v Value, a args) Value {
	a.none()
	text, count := s.str(v), 0
	s.step(len(text))
	for range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '_' && !isAlphanumeric(r) }) {
		count++
	}
	return integer(count)
}
