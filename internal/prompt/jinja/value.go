package jinja

import (
	"math"
	"math/big"
	"strconv"
	"strings"
)

type kind uint8

const (
	kindNone      kind = iota
	kindAbsent         // an argument that was not passed; templates never see it
	kindUndefined      // str names what was missing
	kindBool           // num
	kindInt            // num
	kindBig            // *big.Int, outside the range of int64
	kindFloat          // num holds the bits
	kindString         // str; num is 1 for Markup; ref may be a *growable
	kindList           // *sequence, as are the next five
	kindTuple
	kindRange // str is its repr
	kindKeys
	kindValues
	kindItems
	kindDict      // *Dict
	kindNamespace // *Dict
	kindGenerator // *generator
	kindLoop      // *loop
	kindCycler    // *cycler
	kindMacro     // *closure
	kindFunction  // builtin, or *bound for a method
)

// Value is a Python value. The zero Value is None.
type Value struct {
	kind kind
	num  int64
	str  string
	ref  any
}

type sequence struct {
	items []Value
	// spare is set on the result of a concatenation until another takes over the capacity behind items, which makes
	// building a list in a loop linear.
	spare bool
	// fields names the items of a named tuple.
	fields []string
}

// None returns Python's None.
func None() Value { return Value{} }

// Undefined returns what a template finds under a name that it was not given. It hides a global of that name.
func Undefined() Value { return undefined("a variable") }

// Bool returns a bool.
func Bool(b bool) Value {
	if b {
		return Value{kind: kindBool, num: 1}
	}
	return Value{kind: kindBool}
}

// Int returns an int.
func Int(n int64) Value { return Value{kind: kindInt, num: n} }

// Float returns a float.
func Float(f float64) Value { return Value{kind: kindFloat, num: int64(math.Float64bits(f))} }

// String returns a str.
func String(s string) Value { return Value{kind: kindString, str: s} }

// List returns a list that shares items.
func List(items []Value) Value { return sequenceOf(kindList, items) }

// Number reads a JSON number, NaN or Infinity as json.loads does, and like it refuses an integer of over 4,300 digits.
func Number(literal string) (Value, bool) {
	if strings.ContainsAny(literal, ".eENI") {
		f, err := strconv.ParseFloat(literal, 64)
		return Float(f), err == nil || math.IsInf(f, 0)
	}
	return parseInteger(literal, 10)
}

// Text returns the text of a str.
func (v Value) Text() (string, bool) {
	if v.kind != kindString {
		return "", false
	}
	return v.str, true
}

// Items returns the elements of a list, or nil.
func (v Value) Items() []Value {
	if v.kind != kindList {
		return nil
	}
	return v.items()
}

// Dict returns the contents of a dict, or nil.
func (v Value) Dict() *Dict {
	if v.kind != kindDict {
		return nil
	}
	return v.dict()
}

// IsNone reports whether the value is None.
func (v Value) IsNone() bool { return v.kind == kindNone }

// Truth returns what Python's bool makes of the value.
func (v Value) Truth() bool {
	switch {
	case v.kind == kindBool || v.kind == kindInt:
		return v.num != 0
	case v.kind <= kindUndefined:
		return false
	case v.kind == kindString:
		return v.str != ""
	case v.kind == kindFloat:
		return v.float() != 0
	case v.isSequence():
		return len(v.items()) > 0
	case v.kind == kindDict:
		return v.dict().Len() > 0
	}
	return true
}

func integer(n int) Value { return Int(int64(n)) }

func undefined(name string) Value { return Value{kind: kindUndefined, str: name} }

func markup(s string) Value { return Value{kind: kindString, num: 1, str: s} }

func tuple(items ...Value) Value { return sequenceOf(kindTuple, items) }

func sequenceOf(k kind, items []Value) Value { return Value{kind: k, ref: &sequence{items: items}} }

func (v Value) float() float64 { return math.Float64frombits(uint64(v.num)) }

func (v Value) items() []Value { return refOf[sequence](v).items }

func (v Value) dict() *Dict { return refOf[Dict](v) }

func (v Value) big() *big.Int {
	if v.kind == kindBig {
		return refOf[big.Int](v)
	}
	return big.NewInt(v.num)
}

// refOf returns what v refers to, or nil if that is not a T.
func refOf[T any](v Value) *T {
	p, _ := v.ref.(*T)
	return p
}

func (v Value) isSmallInt() bool { return v.kind == kindInt || v.kind == kindBool }

func (v Value) isNumber() bool { return kindBool <= v.kind && v.kind <= kindFloat }

func (v Value) isSequence() bool { return kindList <= v.kind && v.kind <= kindItems }

func (v Value) isIndexable() bool { return kindList <= v.kind && v.kind <= kindRange }

func (v Value) isMarkup() bool { return v.kind == kindString && v.num == 1 }

func (v Value) isPlainString() bool { return v.kind == kindString && v.num == 0 }

// isUnset reports whether an optional argument was left out or given as None.
func (v Value) isUnset() bool { return v.kind <= kindAbsent }

// or returns fallback in place of an argument that was left out.
func (v Value) or(fallback Value) Value {
	if v.kind == kindAbsent {
		return fallback
	}
	return v
}

// withText returns a string that is Markup if v is.
func (v Value) withText(s string) Value {
	if v.isMarkup() {
		return markup(s)
	}
	return String(s)
}

func (v Value) typeName() string {
	return [...]string{
		kindNone: "NoneType", kindAbsent: "NoneType", kindUndefined: "Undefined", kindBool: "bool", kindInt: "int",
		kindBig: "int", kindFloat: "float", kindString: "str", kindList: "list", kindTuple: "tuple", kindRange: "range",
		kindKeys: "dict_keys", kindValues: "dict_values", kindItems: "dict_items", kindDict: "dict",
		kindNamespace: "Namespace", kindGenerator: "generator", kindLoop: "LoopContext", kindCycler: "Cycler",
		kindMacro: "Macro", kindFunction: "function",
	}[v.kind]
}

func (v Value) mustString() string {
	if v.kind != kindString {
		panic(wrongType(v, "a string"))
	}
	return v.str
}

// mustInt returns an integer argument, held to a range in which sums and products of two cannot overflow.
func (v Value) mustInt() int {
	const bound = math.MaxInt32
	switch {
	case v.isSmallInt():
		return int(max(-bound, min(v.num, bound)))
	case v.kind == kindBig:
		return v.big().Sign() * bound
	}
	panic(wrongType(v, "an integer"))
}
