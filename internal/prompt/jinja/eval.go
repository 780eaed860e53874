package jinja

func (s *state) eval(e *expr) Value {
	s.step(1)
	if e.kind == exprConst {
		return e.value
	}
	if e.kind == exprName {
		return *s.variable(e.ref)
	}
	s.enter()
	v := s.evalOperation(e, s.evalFirst(e))
	s.leave()
	return v
}

// evalFirst evaluates the operand that an operation starts from, if it has one.
func (s *state) evalFirst(e *expr) Value {
	if e.x == nil || e.kind == exprCall {
		return None()
	}
	return s.eval(e.x)
}

func (s *state) evalOperation(e *expr, x Value) Value {
	switch e.kind {
	case exprAttr:
		return s.attribute(x, e.name)
	case exprItem:
		v := s.item(x, s.eval(e.list[0]))
		if key := &e.list[0].value; v.kind == kindUndefined && key.kind == kindString {
			v.str = key.str
		}
		return v
	case exprSlice:
		return s.slice(x, s.eval(e.list[0]), s.eval(e.list[1]), s.eval(e.list[2]))
	case exprNot:
		return Bool(!x.Truth())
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
	case exprCompare:
		return Bool(s.evalComparison(e, x))
	case exprIf:
		return s.evalIf(e, x.Truth())
	case exprCall:
		return s.evalCall(e, None())
	case exprFilter, exprTest:
		return s.apply(e, x)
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

func (s *state) evalComparison(e *expr, left Value) bool {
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
