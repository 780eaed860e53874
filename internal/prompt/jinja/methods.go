package jinja

// methodOf returns the method that Python finds on v and the sandbox allows, or nil.
func methodOf(v Value, name string) builtin {
	switch v.kind {
	case kindDict:
		return dictMethod(name)
	case kindString:
		return stringMethod(name)
	case kindList, kindTuple, kindRange:
		return sequenceMethod(v.kind, name)
	case kindLoop:
		return loopMethod(name)
	case kindCycler:
		return cyclerMethod(name)
	default:
		return nil
	}
}

// declined stands for something that Jinja2 has and we do not.
func declined(name string) builtin {
	return func(*state, Value, args) Value { panic(unsupported("%s", name)) }
}

func identity(_ *state, v Value, a args) Value {
	a.none()
	return v
}

func dictMethod(name string) builtin {
	view := func(s *state, v Value, a args, of kind) Value {
		a.none()
		return sequenceOf(of, s.view(v.dict(), of))
	}
	switch name {
	case "get":
		return func(s *state, v Value, a args) Value {
			p := a.bind(1, "", "")
			if found, ok := v.dict().lookup(s.mustHash(p[0])); ok {
				return found
			}
			return p[1].or(None())
		}
	case "keys":
		return func(s *state, v Value, a args) Value { return view(s, v, a, kindKeys) }
	case "values":
		return func(s *state, v Value, a args) Value { return view(s, v, a, kindValues) }
	case "items":
		return func(s *state, v Value, a args) Value { return view(s, v, a, kindItems) }
	case "copy":
		return identity // the sandbox changes neither
	case "fromkeys":
		return dictFromKeys
	}
	return nil
}

func sequenceMethod(of kind, name string) builtin {
	switch {
	case name == "index":
		return func(s *state, v Value, a args) Value {
			p := a.bind(1, "", "", "")
			if v.kind == kindRange {
				a.bind(1, "")
			}
			at := s.indexOf(strided(v.items(), p[1], p[2], 1), p[0])
			if at < 0 {
				panic(fail("the value is not in the %s", v.typeName()))
			}
			return integer(len(strided(v.items(), None(), p[1].or(Int(0)), 1)) + at)
		}
	case name == "count":
		return func(s *state, v Value, a args) Value {
			want, count := a.bind(1, "")[0], 0
			for _, item := range s.visit(v) {
				if s.equal(item, want) {
					count++
				}
			}
			return integer(count)
		}
	case name == "copy" && of == kindList:
		return identity
	}
	return nil
}

func dictFromKeys(s *state, _ Value, a args) Value {
	p, d := a.bind(1, "", ""), NewDict(0)
	for _, key := range s.visit(p[0]) {
		s.setItem(d, key, p[1].or(None()))
	}
	return d.Value()
}

// checkRareAttribute declines the attributes of numbers, ranges and Markup, which would otherwise pass for undefined.
func checkRareAttribute(v Value, name string) {
	rare := false
	switch name {
	case "real", "imag", "conjugate", "as_integer_ratio", "is_integer":
		rare = v.isNumber()
	case "numerator", "denominator", "bit_length", "bit_count", "to_bytes", "from_bytes":
		rare = v.isNumber() && v.kind != kindFloat
	case "hex", "fromhex":
		rare = v.kind == kindFloat
	case "start", "stop", "step":
		rare = v.kind == kindRange
	case "escape", "unescape", "striptags":
		rare = v.isMarkup()
	}
	if rare {
		panic(unsupported("the attribute %s of a %s", name, v.typeName()))
	}
}
