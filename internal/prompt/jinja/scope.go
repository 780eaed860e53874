package jinja

import "slices"

// Jinja2 decides before it renders which variable each name means, and its rules show: an assignment in a loop is
// gone by the next round, and a name that a block assigns is hidden from the blocks inside it even before that.
// This file makes the same decisions. A scope first declares the names of its own statements, then binds them to
// slots, opening the scopes nested in it on the way.

type resolver struct {
	reads []string
	index map[string]int // in reads
}

type scope struct {
	*resolver
	outer *scope
	block *block
	names map[string]int // to slots
	slots *int           // counts the slots of the frame, which nested scopes may share
	level int            // of that frame

	canBreak bool
	inFor    bool
}

// resolve binds every name in a template, and returns those that come from outside it.
func resolve(root *function) []string {
	sc := &scope{
		resolver: &resolver{index: map[string]int{}},
		block:    root.body, names: map[string]int{}, slots: &root.slots,
	}
	sc.complete()
	return sc.reads
}

func (sc *scope) nested(b *block) *scope {
	inner := *sc
	inner.outer, inner.block, inner.names = sc, b, map[string]int{}
	return &inner
}

// nestedFrame opens a scope whose variables are made anew for each call.
func (sc *scope) nestedFrame(b *block, slots *int) *scope {
	inner := sc.nested(b)
	inner.slots, inner.level, inner.canBreak = slots, sc.level+1, false
	return inner
}

func (sc *scope) complete() {
	sc.declare(sc.block.stmts, false)
	sc.bind(sc.block.stmts, false)
}

func (sc *scope) find(name string) (slotRef, bool) {
	for at := sc; at != nil; at = at.outer {
		if slot, ok := at.names[name]; ok {
			return slotRef{sc.level - at.level, slot}, true
		}
	}
	return slotRef{}, false
}

func (sc *scope) newSlot(name string) int {
	slot := *sc.slots
	*sc.slots++
	sc.names[name] = slot
	return slot
}

func (sc *scope) given(name string) int {
	at, ok := sc.index[name]
	if !ok {
		at = len(sc.reads)
		sc.index[name], sc.reads = at, append(sc.reads, name)
	}
	return at
}

func (sc *scope) load(x *expr) {
	x.walk(func(e *expr) {
		if e.kind != exprName {
			return
		}
		if _, ok := sc.find(e.name); !ok {
			sc.block.inits = append(sc.block.inits, slotInit{slot: sc.newSlot(e.name), given: sc.given(e.name)})
		}
	})
}

// store declares the names that an assignment sets. One that is set only in a branch may keep the caller's value.
func (sc *scope) store(target *expr, inBranch bool) {
	if target.kind != exprName {
		sc.load(target.x)
		for _, part := range target.list {
			sc.store(part, inBranch)
		}
		return
	}
	sc.checkAssignable(target)
	if _, ok := sc.names[target.name]; ok {
		return
	}
	start := slotInit{name: target.name, given: -1}
	if outer, ok := sc.find(target.name); ok {
		start.outer = &outer
	} else if inBranch {
		start.given = sc.given(target.name)
	}
	start.slot = sc.newSlot(target.name)
	sc.block.inits = append(sc.block.inits, start)
}

func (sc *scope) checkAssignable(name *expr) {
	if sc.inFor && name.name == "loop" {
		panic(failAt(name.line, ErrSyntax, "the variable loop cannot be assigned inside a loop"))
	}
}

// parameters declares and binds names that are set before the block runs.
func (sc *scope) parameters(target *expr) {
	target.walk(func(e *expr) {
		if e.kind == exprName {
			sc.checkAssignable(e)
			e.ref = slotRef{slot: sc.newSlot(e.name)}
		}
	})
}

func (sc *scope) declare(stmts []*stmt, inBranch bool) {
	for _, st := range stmts {
		if st.kind != stmtSetBlock {
			sc.load(st.x)
		}
		switch st.kind {
		case stmtSet, stmtSetBlock, stmtMacro:
			sc.store(st.target, inBranch)
		case stmtIf:
			for _, branch := range st.branches {
				sc.load(branch.x)
				sc.declare(branch.body.stmts, true)
			}
		default:
		}
	}
}

// bindExpr ties names to slots. An unknown filter or test is an error now, unless a condition may keep it from running.
func (sc *scope) bindExpr(e *expr, guarded bool) {
	switch {
	case e == nil:
		return
	case e.kind == exprName:
		e.ref, _ = sc.find(e.name)
	case e.kind == exprIf:
		guarded = true
	case (e.kind == exprFilter || e.kind == exprTest) && e.builtin == nil && !guarded:
		panic(failAt(e.line, ErrSyntax, "there is no filter or test named %q", e.name))
	}
	e.key = plainKey(e)
	sc.bindExpr(e.x, guarded)
	for _, child := range e.list {
		sc.bindExpr(child, guarded)
	}
}

func (sc *scope) bind(stmts []*stmt, guarded bool) {
	for _, st := range stmts {
		if st.kind != stmtSetBlock && st.kind != stmtFilter {
			sc.bindExpr(st.x, guarded)
		}
		switch st.kind {
		case stmtIf:
			for _, branch := range st.branches {
				sc.bindExpr(branch.x, true)
				sc.bind(branch.body.stmts, true)
			}
		case stmtSet:
			sc.bindExpr(st.target, guarded)
		case stmtFor:
			sc.bindLoop(st.target, st.loop)
		case stmtSetBlock, stmtFilter:
			inner := sc.nested(st.body)
			inner.complete()
			inner.load(st.x)
			inner.bindExpr(st.x, false)
			sc.bindExpr(st.target, guarded)
		case stmtWith:
			inner := sc.nested(st.body)
			inner.parameters(st.target)
			inner.complete()
		case stmtGeneration:
			inner := sc.nested(st.body)
			inner.canBreak = false
			inner.complete()
		case stmtMacro, stmtCall:
			sc.bindExpr(st.target, guarded)
			sc.bindFunction(st.fn)
		case stmtBreak, stmtContinue:
			if !sc.canBreak {
				panic(failAt(st.line, ErrSyntax, "break or continue outside a loop"))
			}
		case stmtPrint:
		}
	}
}

func (sc *scope) bindLoop(target *expr, l *forLoop) {
	if l.recursive {
		sc = sc.nestedFrame(nil, &l.slots)
	}
	if l.filter != nil {
		filter := sc.nested(&l.filterScope)
		filter.parameters(l.filterTarget)
		filter.load(l.filter)
		filter.bindExpr(l.filter, false)
	}
	body := sc.nested(l.body)
	body.canBreak, body.inFor = true, true
	l.slot = body.newSlot("loop")
	body.parameters(target)
	body.complete()
	if l.otherwise != nil {
		otherwise := sc.nested(l.otherwise)
		otherwise.inFor = true
		otherwise.complete()
	}
}

func (sc *scope) bindFunction(fn *function) {
	inner := sc.nestedFrame(fn.body, &fn.slots)
	for _, param := range fn.params {
		inner.newSlot(param)
	}
	read := implicitNames(fn.body)
	implicit := func(name string) int {
		if !read[name] || slices.Contains(fn.params, name) {
			return -1
		}
		return inner.newSlot(name)
	}
	fn.caller, fn.varargs, fn.kwargs = implicit("caller"), implicit("varargs"), implicit("kwargs")
	for _, e := range fn.defaults {
		inner.load(e)
		inner.bindExpr(e, false)
	}
	inner.complete()
}

// implicitNames says which of a macro's implicit parameters its body reads before it assigns them.
func implicitNames(body *block) map[string]bool {
	read := map[string]bool{}
	note := func(isRead bool) func(*expr) {
		return func(e *expr) {
			if e.isName("caller") || e.isName("varargs") || e.isName("kwargs") {
				if _, seen := read[e.name]; !seen {
					read[e.name] = isRead
				}
			}
		}
	}
	body.walk(func(st *stmt) {
		st.target.walk(note(false))
		st.walkReads(note(true))
	})
	return read
}
