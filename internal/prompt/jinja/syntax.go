package jinja

type exprKind uint8

const (
	exprConst   exprKind = iota // value
	exprName                    // name, held in ref
	exprAttr                    // x.name
	exprItem                    // x[list[0]]
	exprSlice                   // x[list[0]:list[1]:list[2]]
	exprList                    // [list...]
	exprTuple                   // (list...)
	exprDict                    // {list[0]: list[1], ...}
	exprNot                     // not x
	exprSign                    // name x, where name is + or -
	exprAnd                     // x and list[0]
	exprOr                      // x or list[0]
	exprSum                     // x + list[0] + ...
	exprConcat                  // x ~ list[0] ~ ...
	exprBinary                  // x name list[0]
	exprCompare                 // x names[0] list[0] names[1] list[1] ...
	exprIf                      // list[0] if x else list[1]; list[1] may be missing
	exprCall                    // x(list...)
	exprFilter                  // x|name(list...)
	exprTest                    // x is name(list...)
	exprBody                    // the output of a block, as the input of its filters
)

// expr is a node of an expression. One type for all kinds keeps the walks over them short.
type expr struct {
	kind exprKind
	line int
	x    *expr
	list []*expr
	name string
	// names holds the operators of a comparison. In a call it says how each of list is passed: "" for a position,
	// a keyword, "*" or "**".
	names   []string
	key     string // see plainKey
	value   Value
	ref     slotRef
	builtin builtin // of a filter or a test; nil if there is none of that name
}

// walk visits e and everything inside it. e may be nil.
func (e *expr) walk(visit func(*expr)) {
	if e == nil {
		return
	}
	visit(e)
	e.x.walk(visit)
	for _, child := range e.list {
		child.walk(visit)
	}
}

func (e *expr) isName(name string) bool { return e.kind == exprName && e.name == name }

type stmtKind uint8

const (
	stmtPrint      stmtKind = iota // x
	stmtIf                         // branches, each with x and body; the else branch has no x
	stmtFor                        // target, x, loop
	stmtSet                        // target = x
	stmtSetBlock                   // target = x, a chain of filters over body
	stmtFilter                     // x, a chain of filters over body
	stmtWith                       // target = x, both tuples, for body
	stmtGeneration                 // body
	stmtMacro                      // target = fn
	stmtCall                       // x, with fn as its caller
	stmtBreak
	stmtContinue
)

type stmt struct {
	kind     stmtKind
	line     int
	x        *expr
	target   *expr
	body     *block
	branches []*stmt
	loop     *forLoop
	fn       *function
}

// block is a run of statements. Unless it is a branch of an if, it has variables of its own.
type block struct {
	stmts []*stmt
	inits []slotInit
}

type forLoop struct {
	body, otherwise *block
	slot            int // of the variable loop

	// The filter has its own copy of the target, since loop.last runs it ahead of the body.
	filter, filterTarget *expr
	filterScope          block

	recursive bool // then it runs in a frame of its own, of this many slots
	slots     int
}

// function is the template itself, a macro or the body of a call block.
type function struct {
	name     string
	params   []string // in slots 0, 1, ...
	defaults []*expr  // of the last params
	body     *block
	slots    int

	caller, varargs, kwargs int // their slots, or -1 if the body does not use them
}

// slotRef says where a variable lives: hops frames out from the current one.
type slotRef struct{ hops, slot int }

// slotInit gives a variable its value when its block is entered.
type slotInit struct {
	slot  int
	name  string
	given int      // an index in Template.reads, or -1
	outer *slotRef // the variable that it hides; with neither, it starts undefined
}

// walk visits the statements of b and everything inside them, in the order written. b may be nil.
func (b *block) walk(visit func(*stmt)) {
	if b == nil {
		return
	}
	for _, st := range b.stmts {
		visit(st)
		st.body.walk(visit)
		(&block{stmts: st.branches}).walk(visit)
		if st.loop != nil {
			st.loop.body.walk(visit)
			st.loop.otherwise.walk(visit)
		}
		if st.fn != nil {
			st.fn.body.walk(visit)
		}
	}
}

// walkReads visits the expressions that the statement itself evaluates.
func (st *stmt) walkReads(visit func(*expr)) {
	st.x.walk(visit)
	if st.loop != nil {
		st.loop.filter.walk(visit)
	}
	if st.fn != nil {
		for _, e := range st.fn.defaults {
			e.walk(visit)
		}
	}
}
