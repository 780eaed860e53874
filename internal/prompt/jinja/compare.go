package jinja

import (
	"cmp"
	"math"
	"math/big"
	"strings"
)

// unordered is the result of ordering a NaN.
const unordered = 2

func (s *state) compare(op string, x, y Value) bool {
	switch op {
	case "==":
		return s.equal(x, y)
	case "!=":
		return !s.equal(x, y)
	case "in":
		return s.contains(y, x)
	case "not in":
		return !s.contains(y, x)
	}
	switch s.order(x, y) {
	case -1:
		return op[0] == '<'
	case 1:
		return op[0] == '>'
	case 0:
		return len(op) == 2
	}
	return false
}

func (s *state) equal(x, y Value) bool {
	switch {
	case x.kind == kindString && y.kind == kindString:
		if len(x.str) != len(y.str) {
			return false
		}
		s.scan(len(x.str))
		return x.str == y.str
	case x.isNumber() && y.isNumber():
		return s.orderNumbers(x, y) == 0
	case x.kind != y.kind:
		return false
	case x.kind <= kindUndefined:
		return true
	case x.kind == kindFunction:
		return x.str != "" && x.str == y.str
	case x.ref == y.ref:
		return true
	}
	s.enter()
	equal := s.equalContents(x, y)
	s.leave()
	return equal
}

func (s *state) equalContents(x, y Value) bool {
	switch {
	case x.isIndexable():
		return len(x.items()) == len(y.items()) && s.firstDifference(x.items(), y.items()) == len(x.items())
	case x.kind == kindKeys || x.kind == kindItems:
		for _, item := range s.visit(x) {
			if !s.contains(y, item) {
				return false
			}
		}
		return len(x.items()) == len(y.items())
	case x.kind == kindDict && x.dict().Len() == y.dict().Len():
		for _, e := range x.dict().entries {
			s.step(1)
			if other, ok := y.dict().lookup(s.mustHash(e.key)); !ok || !s.equal(e.value, other) {
				return false
			}
		}
		return true
	}
	return false
}

func (s *state) firstDifference(x, y []Value) int {
	at := 0
	for at < min(len(x), len(y)) && s.equal(x[at], y[at]) {
		s.step(1)
		at++
	}
	return at
}

// order returns -1, 0, 1 or unordered.
func (s *state) order(x, y Value) int {
	switch {
	case x.isNumber() && y.isNumber():
		return s.orderNumbers(x, y)
	case x.kind == kindString && y.kind == kindString:
		s.scan(min(len(x.str), len(y.str)))
		return strings.Compare(x.str, y.str)
	case x.kind == y.kind && (x.kind == kindList || x.kind == kindTuple):
		left, right := x.items(), y.items()
		at := s.firstDifference(left, right)
		if at == len(left) || at == len(right) {
			return cmp.Compare(len(left), len(right))
		}
		s.enter()
		defer s.leave()
		return s.order(left[at], right[at])
	case x.kind == kindUndefined:
		panic(wrongType(x, ""))
	case y.kind == kindUndefined:
		panic(wrongType(y, ""))
	}
	panic(fail("a %s and a %s have no order", x.typeName(), y.typeName()))
}

func (s *state) orderNumbers(x, y Value) int {
	isNaN := func(v Value) bool { return v.kind == kindFloat && math.IsNaN(v.float()) }
	exact := func(v Value) *big.Float {
		if v.kind == kindFloat {
			return big.NewFloat(v.float())
		}
		s.step(bigSteps + v.big().BitLen()/256)
		return new(big.Float).SetInt(v.big())
	}
	switch {
	case x.isSmallInt() && y.isSmallInt():
		return cmp.Compare(x.num, y.num)
	case isNaN(x) || isNaN(y):
		return unordered
	case x.kind == kindFloat && y.kind == kindFloat:
		return cmp.Compare(x.float(), y.float())
	}
	return exact(x).Cmp(exact(y))
}

func (s *state) contains(in, v Value) bool {
	switch in.kind {
	case kindString:
		return s.index(in.str, v.mustString()) >= 0
	case kindDict:
		return in.dict().find(s.mustHash(v)) >= 0
	case kindGenerator:
		g := s.start(in)
		at := s.indexOf(g.rest, v)
		if at < 0 {
			g.rest = nil
			return false
		}
		g.rest = g.rest[at+1:]
		return true
	case kindKeys:
		s.mustHash(v)
	default:
	}
	return s.indexOf(s.iterate(in), v) >= 0
}

func (s *state) indexOf(items []Value, v Value) int {
	for at := range items {
		if s.step(1); s.equal(items[at], v) {
			return at
		}
	}
	return -1
}
