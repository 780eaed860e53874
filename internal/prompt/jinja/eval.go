package jinja

import "strings"

func (s *state) eval(e *expr) Value {
	if v := s.locate(e); v != nil {
		return *v
	}
	return s.compute(e)
}

// locate returns where the value of e is stored, if e is a constant, a variable or an entry that a variable's dict or
// namespace has. These are most of what templates evaluate, and a Value is costly to pass around.
func (s *state) locate(e *expr) *Value {
	s.step(1)
	switch {
	case e.kind == exprName:
		return s.variable(e.ref)
	case e.kind == exprConst:
		return &e.value
	case e.key == "":
		return nil
	}
	if owner := s.variable(e.x.ref); owner.kind == kindDict || owner.kind == kindNamespace {
		d := owner.dict()
		if at := d.find(hashKey{kindString, e.key}); at >= 0 {
			return &d.entries[at].value
		}
	}
	return nil
}

// plainKey returns k for v.k or v['k'], where v is a variable and k is no attribute of Python's own, and else "".
func plainKey(e *expr) string {
	if e.kind != exprAttr && e.kind != exprItem || e.x.kind != exprName {
		return ""
	}
	key := e.name
	if e.kind == exprItem && e.list[0].kind == exprConst {
		key, _ = e.list[0].value.Text()
	}
	if dictMethod(key) != nil || changesDict(key) || strings.HasPrefix(key, "_") {
		return ""
	}
	return key
}

// holds is eval for a condition.
func (s *state) holds(e *expr) bool {
	s.enter()
	var holds bool
	switch v := s.locate(e); {
	case v != nil:
		holds = v.Truth()
	case e.kind == exprNot:
		holds = !s.holds(e.x)
	case e.kind == exprAnd:
		holds = s.holds(e.x) && s.holds(e.list[0])
	case e.kind == exprOr:
		holds = s.holds(e.x) || s.holds(e.list[0])
	case e.kind == exprCompare:
		holds = s.evalComparison(e)
	default:
		holds = s.compute(e).Truth()
	}
	s.leave()
	return holds
}

func (s *state) compute(e *expr) (v Value) {
	s.enter()
	switch e.kind {
	case exprNot, exprCompare:
		v = Bool(s.holds(e))
	case exprIf:
		v = s.evalIf(e, s.holds(e.x))
	case exprCall:
		v = s.evalCall(e, None())
	case exprFilter, exprTest:
		v = s.apply(e, s.eval(e.x))
	case exprAttr:
		v = s.attribute(s.eval(e.x), e.name)
	default:
		v = s.evalOperation(e, s.evalFirst(e))
	}
	s.leave()
	return v
}

// evalFirst evaluates the operand that an operation starts from, if it has one.
func (s *state) evalFirst(e *expr) Value {
	if e.x == nil {
		return None()
	}
	return s.eval(e.x)
}

func (s *state) evalOperation(e *expr, x Value) Value {
	switch e.kind {
	case exprItem:
		v := s.item(x, s.eval(e.list[0]))
		if key := &e.list[0].value; v.kind == kindUndefined && key.kind == kindString {
			v.str = key.str
		}
		return v
	case exprSlice:
		return s.slice(x, s.eval(e.list[0]), s.eval(e.list[1]), s.eval(e.list[2]))
	case exprSign:
		return s.signed(e.name, x)
	case exprAnd, exprOr:
		if x.Truth() == (e.kind == exprOr) {
			return x
		}
		return s.eval(e.list[0])
	case exprSum:
		return s.sum(x, e.list)
	case exprConcat:
		return s.evalConcat(x, e.list)
	case exprBinary:
		return s.binary(e.name, x, s.eval(e.list[0]))
	default:
		return s.evalCollection(e)
	}
}

func (s *state) sum(total Value, operands []*expr) Value {
	for _, operand := range operands {
		total = s.add(total, s.eval(operand))
	}
	return total
}

func (s *state) evalConcat(total Value, operands []*expr) Value {
	if !total.isPlainString() {
		total = String(s.str(total))
	}
	for _, operand := range operands {
		total = s.join(total, s.str(s.eval(operand)))
	}
	return total
}

func (s *state) evalComparison(e *expr) bool {
	var left Value
	if v := s.locate(e.x); v == nil {
		left = s.compute(e.x)
	} else if right := &e.list[0].value; v.kind == kindString && right.kind == kindString && len(e.list) == 1 && e.names[0] == "==" {
		s.scan(len(right.str))
		return v.str == right.str
	} else {
		left = *v
	}
	for i, operand := range e.list {
		right := s.eval(operand)
		if !s.compare(e.names[i], left, right) {
			return false
		}
		left = right
	}
	return true
}

func (s *state) evalIf(e *expr, holds bool) Value {
	switch {
	case holds:
		return s.eval(e.list[0])
	case len(e.list) > 1:
		return s.eval(e.list[1])
	}
	return undefined("an if without an else")
}

func (s *state) evalCollection(e *expr) Value {
	items := s.newItems(len(e.list))
	for _, item := range e.list {
		items = append(items, s.eval(item))
	}
	switch e.kind {
	case exprList:
		return List(items)
	case exprTuple:
		return tuple(items...)
	default:
		d := NewDict(len(items) / 2)
		for i := 0; i < len(items); i += 2 {
			s.setItem(d, items[i], items[i+1])
		}
		return d.Value()
	}
}
