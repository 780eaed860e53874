package jinja

import "slices"

// testNamed returns what follows "is", or nil if Jinja2 has no test of that name.
func testNamed(name string) builtin {
	switch name {
	case "defined":
		return unaryTest(func(_ *state, v Value) bool { return v.kind != kindUndefined })
	case "undefined":
		return kindTest(kindUndefined)
	case "none":
		return kindTest(kindNone)
	case "boolean":
		return kindTest(kindBool)
	case "integer":
		return kindTest(kindInt, kindBig)
	case "float":
		return kindTest(kindFloat)
	case "number":
		return kindTest(kindBool, kindInt, kindBig, kindFloat)
	case "string":
		return kindTest(kindString)
	case "mapping":
		return kindTest(kindDict)
	case "sequence":
		return kindTest(kindUndefined, kindString, kindList, kindTuple, kindRange, kindDict)
	case "callable":
		return kindTest(kindUndefined, kindLoop, kindMacro, kindFunction)
	case "iterable":
		return unaryTest(func(_ *state, v Value) bool { return isIterable(v) })
	case "true", "false":
		return unaryTest(func(_ *state, v Value) bool { return v.kind == kindBool && v.Truth() == (name == "true") })
	case "escaped":
		return unaryTest(func(_ *state, v Value) bool { return v.isMarkup() })
	case "lower":
		return unaryTest(func(s *state, v Value) bool { return s.hasOnlyCase(s.str(v), isLower) })
	case "upper":
		return unaryTest(func(s *state, v Value) bool { return s.hasOnlyCase(s.str(v), isUpper) })
	case "filter":
		return unaryTest(func(s *state, v Value) bool { return filterNamed(s.mustHash(v).text) != nil })
	case "test":
		return unaryTest(func(s *state, v Value) bool { return testNamed(s.mustHash(v).text) != nil })
	case "odd":
		return unaryTest(func(s *state, v Value) bool { return s.equal(s.binary("%", v, Int(2)), Int(1)) })
	case "even":
		return unaryTest(func(s *state, v Value) bool { return s.equal(s.binary("%", v, Int(2)), Int(0)) })
	}
	return binaryTest(name)
}

func binaryTest(name string) builtin {
	switch name {
	case "divisibleby":
		return func(s *state, v Value, a args) Value {
			return Bool(s.equal(s.binary("%", v, a.bind(1, "num")[0]), Int(0)))
		}
	case "sameas":
		return testSameAs
	case "in":
		return comparisonTest("in", "seq")
	case "==", "eq", "equalto":
		return comparisonTest("==", "")
	case "!=", "ne":
		return comparisonTest("!=", "")
	case "<", "lt", "lessthan":
		return comparisonTest("<", "")
	case "<=", "le":
		return comparisonTest("<=", "")
	case ">", "gt", "greaterthan":
		return comparisonTest(">", "")
	case ">=", "ge":
		return comparisonTest(">=", "")
	}
	return nil
}

func unaryTest(holds func(*state, Value) bool) builtin {
	return func(s *state, v Value, a args) Value {
		a.none()
		return Bool(holds(s, v))
	}
}

func kindTest(kinds ...kind) builtin {
	return func(_ *state, v Value, a args) Value {
		a.none()
		return Bool(slices.Contains(kinds, v.kind))
	}
}

func comparisonTest(op, param string) builtin {
	return func(s *state, v Value, a args) Value { return Bool(s.compare(op, v, a.bind(1, param)[0])) }
}

// testSameAs takes equal numbers and strings for one object, which in Python they need not be.
func testSameAs(s *state, v Value, a args) Value {
	other := a.bind(1, "other")[0]
	switch {
	case v.kind != other.kind || v.kind == kindUndefined:
		return Bool(false)
	case v.kind <= kindString || v.kind == kindFunction:
		return Bool(s.equal(v, other))
	}
	return Bool(v.ref == other.ref)
}
