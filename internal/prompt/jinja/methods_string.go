package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// stringMethod returns a method of str. Those that take no captured variable are built without allocating.
func stringMethod(name string) builtin {
	switch name {
	case "strip":
		return func(s *state, v Value, a args) Value { return v.withText(s.strip(v.str, a.bind(0, "")[0], true, true)) }
	case "lstrip":
		return func(s *state, v Value, a args) Value {
			return v.withText(s.strip(v.str, a.bind(0, "")[0], true, false))
		}
	case "rstrip":
		return func(s *state, v Value, a args) Value {
			return v.withText(s.strip(v.str, a.bind(0, "")[0], false, true))
		}
	case "startswith":
		return func(s *state, v Value, a args) Value { return s.hasAffix(v, a, strings.HasPrefix) }
	case "endswith":
		return func(s *state, v Value, a args) Value { return s.hasAffix(v, a, strings.HasSuffix) }
	case "removeprefix":
		return func(s *state, v Value, a args) Value { return s.removeAffix(v, a, strings.TrimPrefix) }
	case "removesuffix":
		return func(s *state, v Value, a args) Value { return s.removeAffix(v, a, strings.TrimSuffix) }
	case "split":
		return func(s *state, v Value, a args) Value { return s.split(v, a, false) }
	case "rsplit":
		return func(s *state, v Value, a args) Value { return s.split(v, a, true) }
	case "partition":
		return func(s *state, v Value, a args) Value { return s.partition(v, a, false) }
	case "rpartition":
		return func(s *state, v Value, a args) Value { return s.partition(v, a, true) }
	case "splitlines":
		return methodSplitLines
	case "find", "rfind", "index", "rindex":
		return searching(name[0] == 'r', strings.HasSuffix(name, "index"))
	case "count":
		return methodCount
	case "replace":
		return methodReplace
	case "join":
		return methodJoin
	case "format":
		return methodFormat
	case "ljust":
		return padding('<')
	case "rjust":
		return padding('>')
	case "center":
		return padding('c')
	case "zfill":
		return methodZeroFill
	case "expandtabs":
		return methodExpandTabs
	case "format_map":
		return methodFormatMap
	case "encode", "maketrans", "translate", "isidentifier":
		return declined("str." + name)
	}
	return letterMethod(name)
}

func letterMethod(name string) builtin {
	switch name {
	case "lower":
		return recasing(lowerCase)
	case "upper":
		return recasing(upperCase)
	case "title":
		return recasing(titleCase)
	case "capitalize":
		return recasing(capitalizedCase)
	case "swapcase":
		return recasing(swappedCase)
	case "casefold":
		return recasing(foldedCase)
	case "islower", "isupper":
		return testNamed(name[2:])
	case "istitle":
		return unaryTest(func(s *state, v Value) bool { return s.isTitled(v.str) })
	case "isspace":
		return every(IsSpace, false)
	case "isalpha":
		return every(unicode.IsLetter, false)
	case "isalnum":
		return every(isAlphanumeric, false)
	case "isdecimal":
		return every(unicode.IsDigit, false)
	case "isdigit":
		return every(digitUnlessAmong(unicode.No), false)
	case "isnumeric":
		return every(func(r rune) bool { return unicode.IsNumber(r) || digitUnlessAmong(unicode.Han)(r) }, false)
	case "isascii":
		return every(func(r rune) bool { return r < utf8.RuneSelf }, true)
	case "isprintable":
		return every(unicode.IsPrint, true)
	}
	return nil
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

// digitUnlessAmong declines the characters for which Python consults numeric values that Go's tables lack.
func digitUnlessAmong(doubtful *unicode.RangeTable) func(rune) bool {
	return func(r rune) bool {
		if unicode.Is(doubtful, r) {
			panic(unsupported("the numeric value of a character that is not a decimal digit"))
		}
		return unicode.IsDigit(r)
	}
}

func every(is func(rune) bool, ifEmpty bool) builtin {
	return func(s *state, v Value, a args) Value {
		a.none()
		for _, r := range v.str {
			if s.step(1); !is(r) {
				return Bool(false)
			}
		}
		return Bool(v.str != "" || ifEmpty)
	}
}

// window returns the part of text that a search is limited to, and its offset. ok is false if the limits cross.
func (s *state) window(text string, from, to Value) (part string, start int, ok bool) {
	start, end := s.textBounds(text, from, to)
	if start > end || start == len(text) && !from.isUnset() && from.mustInt() > s.charCount(text) {
		return "", 0, false
	}
	return text[start:end], start, true
}

func (s *state) hasAffix(v Value, a args, has func(text, affix string) bool) Value {
	p := a.bind(1, "", "", "")
	text, _, ok := s.window(v.str, p[1], p[2])
	affixes := p[:1]
	if p[0].kind == kindTuple {
		affixes = p[0].items()
	}
	for _, affix := range affixes {
		if s.scan(len(affix.mustString())); ok && has(text, affix.str) {
			return Bool(true)
		}
	}
	return Bool(false)
}

func (s *state) removeAffix(v Value, a args, trim func(text, affix string) string) Value {
	affix := a.bind(1, "")[0].mustString()
	s.scan(len(affix))
	return v.withText(trim(v.str, affix))
}

func (s *state) search(text, part string, fromRight bool) int {
	if fromRight {
		return s.lastIndex(text, part)
	}
	return s.index(text, part)
}

func searching(fromRight, mustFind bool) builtin {
	return func(s *state, v Value, a args) Value {
		p := a.bind(1, "", "", "")
		text, start, ok := s.window(v.str, p[1], p[2])
		if at := s.search(text, p[0].mustString(), fromRight); ok && at >= 0 {
			return integer(s.charCount(v.str[:start+at]))
		}
		if mustFind {
			panic(fail("the substring was not found"))
		}
		return Int(-1)
	}
}

func methodCount(s *state, v Value, a args) Value {
	p := a.bind(1, "", "", "")
	text, _, ok := s.window(v.str, p[1], p[2])
	s.scan(len(text))
	count := strings.Count(text, p[0].mustString())
	if s.step(count); !ok {
		return Int(0)
	}
	return integer(count)
}

// operand returns text that is put into v, escaped if v is Markup.
func (s *state) operand(v, text Value) string {
	if v.isMarkup() {
		return s.escape(text).str
	}
	return text.mustString()
}

func methodReplace(s *state, v Value, a args) Value {
	p := a.bind(2, "", "", "")
	return v.withText(s.replace(v.str, p[0].mustString(), s.operand(v, p[1]), p[2].or(Int(-1)).mustInt()))
}

func methodJoin(s *state, v Value, a args) Value {
	mark := len(s.out)
	for i, item := range s.iterate(a.bind(1, "")[0]) {
		if i > 0 {
			s.write(v.str)
		}
		s.write(s.operand(v, item))
	}
	return v.withText(s.cut(mark))
}

func separator(v Value) string {
	if v.mustString() == "" {
		panic(fail("the separator is empty"))
	}
	return v.str
}

func (s *state) split(v Value, a args, fromRight bool) Value {
	p := a.bind(0, "sep", "maxsplit")
	limit, onSpace := p[1].or(Int(-1)).mustInt(), p[0].isUnset()
	var parts []Value
	for rest := v.str; ; limit-- {
		start, end := -1, -1 // of the separator
		if onSpace {
			if rest = s.strip(rest, None(), !fromRight, fromRight); rest == "" {
				break
			}
			start, end = s.findSpace(rest, fromRight)
		} else if sep := separator(p[0]); limit != 0 {
			start = s.search(rest, sep, fromRight)
			end = start + len(sep)
		}
		if start < 0 || limit == 0 {
			parts = s.push(parts, v.withText(rest))
			break
		}
		if fromRight {
			parts, rest = s.push(parts, v.withText(rest[end:])), rest[:start]
		} else {
			parts, rest = s.push(parts, v.withText(rest[:start])), rest[end:]
		}
	}
	if fromRight {
		slices.Reverse(parts)
	}
	return List(parts)
}

func (s *state) findSpace(text string, fromRight bool) (start, end int) {
	passed := 0
	if fromRight {
		start = strings.LastIndexFunc(text, IsSpace)
		passed = len(text) - start
	} else if start = strings.IndexFunc(text, IsSpace); start >= 0 {
		passed = start
	} else {
		passed = len(text)
	}
	s.walk(passed)
	return start, start + len(firstChar(text[max(start, 0):]))
}

func (s *state) partition(v Value, a args, fromRight bool) Value {
	sep := separator(a.bind(1, "")[0])
	parts := [3]string{v.str}
	if at := s.search(v.str, sep, fromRight); at >= 0 {
		parts = [3]string{v.str[:at], sep, v.str[at+len(sep):]}
	} else if fromRight {
		parts = [3]string{2: v.str}
	}
	return tuple(append(s.newItems(3), v.withText(parts[0]), v.withText(parts[1]), v.withText(parts[2]))...)
}

func methodSplitLines(s *state, v Value, a args) Value {
	keepEnds := a.bind(0, "keepends")[0].Truth()
	s.walk(len(v.str))
	var lines []Value
	for text := v.str; text != ""; {
		line, ending, rest := cutLine(text)
		if keepEnds {
			line = text[:len(line)+len(ending)]
		}
		lines, text = s.push(lines, v.withText(line)), rest
	}
	return List(lines)
}

func padding(align byte) builtin {
	return func(s *state, v Value, a args) Value {
		p := a.bind(1, "", "")
		fill := s.operand(v, p[1].or(String(" ")))
		if s.charCount(fill) != 1 {
			panic(fail("the fill must be one character"))
		}
		return v.withText(s.pad(v.str, p[0].mustInt(), fill, align))
	}
}

func methodZeroFill(s *state, v Value, a args) Value {
	sign := leadingSign(v.str)
	s.allocate(len(v.str))
	return v.withText(sign + s.pad(v.str[len(sign):], a.bind(1, "")[0].mustInt()-len(sign), "0", '>'))
}

func methodExpandTabs(s *state, v Value, a args) Value {
	size, column, mark := a.bind(0, "tabsize")[0].or(Int(8)).mustInt(), 0, len(s.out)
	for rest := v.str; rest != ""; {
		char := firstChar(rest)
		switch rest = rest[len(char):]; {
		case char == "\n" || char == "\r":
			column = 0
		case char != "\t":
			column++
		case size > 0:
			char, column = s.repeatText(" ", size-column%size), 0
		default:
			continue
		}
		s.write(char)
	}
	return v.withText(s.cut(mark))
}
