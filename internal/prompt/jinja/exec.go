package jinja

// flow says how a run of statements ended.
type flow uint8

const (
	flowNext flow = iota
	flowBreak
	flowContinue
)

func (s *state) runBlock(b *block) flow {
	s.initialize(b)
	return s.run(b.stmts)
}

func (s *state) initialize(b *block) {
	s.step(1 + len(b.inits))
	for i := range b.inits {
		start := &b.inits[i]
		switch slot := &s.frame.slots[start.slot]; {
		case start.given >= 0:
			*slot = s.given[start.given]
		case start.outer != nil:
			*slot = *s.variable(*start.outer)
		default:
			*slot = undefined(start.name)
		}
	}
}

func (s *state) run(stmts []*stmt) flow {
	s.enter()
	s.step(len(stmts))
	f := flowNext
	for i := 0; i < len(stmts) && f == flowNext; i++ {
		f = s.exec(stmts[i])
	}
	s.leave()
	return f
}

func (s *state) exec(st *stmt) flow {
	s.line = st.line
	switch st.kind {
	case stmtPrint:
		s.print(st.x)
	case stmtIf:
		for _, branch := range st.branches {
			if s.line = branch.line; branch.x == nil || s.holds(branch.x) {
				return s.run(branch.body.stmts)
			}
		}
	case stmtFor:
		return s.runLoop(st, s.eval(st.x), s.frame, 0)
	case stmtSet:
		s.assign(st.target, s.eval(st.x))
	case stmtSetBlock, stmtFilter:
		return s.runCaptured(st)
	case stmtWith:
		s.assign(st.target, s.eval(st.x))
		return s.runBlock(st.body)
	case stmtGeneration:
		return s.runBlock(st.body)
	case stmtMacro:
		s.assign(st.target, s.define(st.fn))
	case stmtCall:
		s.write(s.evalCall(st.x, s.define(st.fn)).mustString())
	case stmtBreak:
		return flowBreak
	case stmtContinue:
		return flowContinue
	}
	return flowNext
}

// runCaptured runs a block whose output passes through filters, to a variable or to the output.
func (s *state) runCaptured(st *stmt) flow {
	mark := len(s.out)
	f := s.runBlock(st.body)
	v := String(s.cut(mark))
	if f != flowNext {
		return f
	}
	v = s.applyFilters(st.x, v)
	if st.target != nil {
		s.assign(st.target, v)
	} else {
		s.write(v.mustString())
	}
	return flowNext
}

func (s *state) applyFilters(chain *expr, v Value) Value {
	if chain.kind == exprBody {
		return v
	}
	return s.apply(chain, s.applyFilters(chain.x, v))
}

func (s *state) assign(target *expr, v Value) {
	switch target.kind {
	case exprName:
		*s.variable(target.ref) = v
	case exprAttr:
		owner := s.eval(target.x)
		if owner.kind != kindNamespace {
			panic(wrongType(owner, "a namespace"))
		}
		owner.dict().Set(target.name, v)
	default:
		items := s.iterate(v)
		if len(items) != len(target.list) {
			panic(fail("cannot unpack %d values into %d names", len(items), len(target.list)))
		}
		s.step(len(items))
		for i, part := range target.list {
			s.assign(part, items[i])
		}
	}
}

// print writes an expression. JSON and the operands of + and ~ go straight to the output, so that a long message is
// copied once.
func (s *state) print(e *expr) {
	switch {
	case e.kind == exprConst && e.value.kind == kindString:
		s.write(e.value.str)
	case e.kind == exprFilter && e.name == "tojson":
		v, base := s.eval(e.x), len(s.stack)
		s.writeJSON(v, s.pushArgs(e))
		s.stack = s.stack[:base]
	case e.kind == exprConcat:
		s.print(e.x)
		for _, operand := range e.list {
			s.print(operand)
		}
	case e.kind == exprSum:
		s.printSum(e)
	default:
		s.writeStr(s.eval(e))
	}
}

func (s *state) printSum(e *expr) {
	first := s.eval(e.x)
	if !first.isPlainString() {
		s.writeStr(s.sum(first, e.list))
		return
	}
	mark := len(s.out)
	s.write(first.str)
	for i, operand := range e.list {
		v := s.eval(operand)
		if !v.isPlainString() {
			s.writeStr(s.sum(s.add(String(s.cut(mark)), v), e.list[i+1:]))
			return
		}
		s.write(v.str)
	}
}
