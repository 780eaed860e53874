package jinja

import (
	"slices"
	"strconv"
)

type parser struct {
	tokens []token
	at     int
	depth  int
}

func (p *parser) peek() *token { return &p.tokens[p.at] }

func (p *parser) next() *token {
	t := p.peek()
	if t.kind != tokenEOF {
		p.at++
	}
	return t
}

func (t *token) is(word string) bool {
	return t.text == word && (t.kind == tokenName || t.kind == tokenOperator)
}

// follows reports whether the token after the next is this word or operator.
func (p *parser) follows(word string) bool {
	return p.at+1 < len(p.tokens) && p.tokens[p.at+1].is(word)
}

func (p *parser) accept(word string) bool {
	if !p.peek().is(word) {
		return false
	}
	p.at++
	return true
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		panic(p.unexpected(strconv.Quote(word)))
	}
}

func (p *parser) expectKind(kind tokenKind, what string) *token {
	if p.peek().kind != kind {
		panic(p.unexpected(what))
	}
	return p.next()
}

func (p *parser) name() string { return p.expectKind(tokenName, "a name").text }

func (p *parser) endOfTag() { p.expectKind(tokenEnd, "the end of the tag") }

func (p *parser) fail(format string, a ...any) failure {
	return failAt(p.peek().line, ErrSyntax, format, a...)
}

func (p *parser) unexpected(want string) failure {
	if p.peek().kind == tokenEOF {
		return p.fail("expected %s, got the end of the template", want)
	}
	return p.fail("expected %s, got %.40q", want, p.peek().text)
}

// nest counts one more level of the tree. A parsing function restores the count as it returns, with
// defer p.unnest(p.depth).
func (p *parser) nest() {
	if p.depth++; p.depth > MaxNesting {
		panic(failAt(p.peek().line, ErrLimit, "the template is nested more than %d deep", MaxNesting))
	}
}

func (p *parser) unnest(depth int) { p.depth = depth }

// statements parses up to a tag that starts with one of ends, and stops before that word.
func (p *parser) statements(ends ...string) []*stmt {
	defer p.unnest(p.depth)
	p.nest()
	var stmts []*stmt
	for {
		switch t := p.next(); t.kind {
		case tokenText:
			stmts = append(stmts, &stmt{kind: stmtPrint, line: t.line, x: constant(String(t.text))})
		case tokenPrint:
			stmts = append(stmts, &stmt{kind: stmtPrint, line: t.line, x: p.tuple(p.expression)})
			p.endOfTag()
		case tokenTag:
			if slices.ContainsFunc(ends, p.peek().is) {
				return stmts
			}
			st := p.statement()
			st.line = t.line
			stmts = append(stmts, st)
			p.endOfTag()
		default:
			if len(ends) > 0 {
				panic(p.unexpected(strconv.Quote(ends[len(ends)-1])))
			}
			return stmts
		}
	}
}

// body parses the end of an opening tag and the statements that follow it.
func (p *parser) body(ends ...string) *block {
	p.accept(":")
	p.endOfTag()
	return &block{stmts: p.statements(ends...)}
}

func (p *parser) bodyThrough(end string) *block {
	b := p.body(end)
	p.next()
	return b
}

func (p *parser) statement() *stmt {
	defer p.unnest(p.depth)
	switch tag := p.name(); tag {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "with":
		return p.withStatement()
	case "macro":
		target := p.variable()
		fn := p.signature(target.name)
		fn.body = p.bodyThrough("endmacro")
		return &stmt{kind: stmtMacro, target: target, fn: fn}
	case "call":
		return p.callStatement()
	case "filter":
		x := p.filters(p.filter(&expr{kind: exprBody}))
		return &stmt{kind: stmtFilter, x: x, body: p.bodyThrough("endfilter")}
	case "generation":
		return &stmt{kind: stmtGeneration, body: p.bodyThrough("endgeneration")}
	case "print":
		x := &expr{kind: exprConcat, x: constant(String(""))}
		p.commaSeparated(func() { x.list = append(x.list, p.expression()) })
		return &stmt{kind: stmtPrint, x: x}
	case "break":
		return &stmt{kind: stmtBreak}
	case "continue":
		return &stmt{kind: stmtContinue}
	case "block", "extends", "include", "import", "from", "autoescape":
		panic(failAt(p.peek().line, ErrUnsupported, "the %s tag", tag))
	default:
		panic(p.fail("unexpected tag %.40q", tag))
	}
}

// commaSeparated parses items up to the end of the tag.
func (p *parser) commaSeparated(item func()) {
	for first := true; p.peek().kind != tokenEnd; first = false {
		if !first {
			p.expect(",")
		}
		item()
	}
}

func (p *parser) ifStatement() *stmt {
	st := &stmt{kind: stmtIf}
	for {
		branch := &stmt{kind: stmtIf, line: p.peek().line, x: p.tuple(p.or)}
		branch.body = p.body("elif", "else", "endif")
		st.branches = append(st.branches, branch)
		switch t := p.next(); t.text {
		case "else":
			st.branches = append(st.branches, &stmt{kind: stmtIf, line: t.line, body: p.bodyThrough("endif")})
			return st
		case "endif":
			return st
		}
	}
}

func (p *parser) forStatement() *stmt {
	l := &forLoop{}
	st := &stmt{kind: stmtFor, loop: l}
	start := p.at
	st.target = p.tuple(p.assignable)
	p.at = start
	l.filterTarget = p.tuple(p.assignable)
	p.expect("in")
	st.x = p.tuple(p.or)
	if p.accept("if") {
		l.filter = p.expression()
	}
	l.recursive = p.accept("recursive")
	l.body = p.body("else", "endfor")
	if p.next().text == "else" {
		l.otherwise = p.bodyThrough("endfor")
	}
	return st
}

func (p *parser) setStatement() *stmt {
	target := p.tuple(func() *expr {
		if p.peek().kind != tokenName || !p.follows(".") {
			return p.assignable()
		}
		owner := p.variable()
		p.next()
		return &expr{kind: exprAttr, x: owner, name: p.name()}
	})
	if p.accept("=") {
		return &stmt{kind: stmtSet, target: target, x: p.tuple(p.expression)}
	}
	x := p.filters(&expr{kind: exprBody})
	return &stmt{kind: stmtSetBlock, target: target, x: x, body: p.bodyThrough("endset")}
}

func (p *parser) withStatement() *stmt {
	st := &stmt{kind: stmtWith, target: &expr{kind: exprTuple}, x: &expr{kind: exprTuple}}
	p.commaSeparated(func() {
		st.target.list = append(st.target.list, p.tuple(p.assignable))
		p.expect("=")
		st.x.list = append(st.x.list, p.expression())
	})
	st.body = p.bodyThrough("endwith")
	return st
}

func (p *parser) callStatement() *stmt {
	fn := &function{name: "caller"}
	if p.peek().is("(") {
		fn = p.signature(fn.name)
	}
	x := p.expression()
	if x.kind != exprCall {
		panic(p.fail("a call block needs a call"))
	}
	fn.body = p.bodyThrough("endcall")
	return &stmt{kind: stmtCall, x: x, fn: fn}
}

// maxParams bounds the parameters of a macro and the arguments of a call, which are matched by searching.
const maxParams = 255

func (p *parser) signature(name string) *function {
	fn := &function{name: name}
	p.expect("(")
	for !p.accept(")") {
		if len(fn.params) > 0 {
			p.expect(",")
		}
		param := p.variable().name
		if slices.Contains(fn.params, param) {
			panic(p.fail("the parameter %q is repeated", param))
		}
		if fn.params = append(fn.params, param); len(fn.params) > maxParams {
			panic(failAt(p.peek().line, ErrLimit, "more than %d parameters", maxParams))
		}
		if p.accept("=") {
			fn.defaults = append(fn.defaults, p.expression())
		} else if len(fn.defaults) > 0 {
			panic(p.fail("the parameter %q needs a default, since an earlier one has", param))
		}
	}
	return fn
}

func (p *parser) variable() *expr {
	e := p.primary()
	if e.kind != exprName {
		panic(p.fail("expected the name of a variable"))
	}
	return e
}

// assignable parses a name, or a tuple of them in brackets.
func (p *parser) assignable() *expr {
	target := p.primary()
	target.walk(func(e *expr) {
		if e.kind != exprName && e.kind != exprTuple {
			panic(p.fail("only a name can be assigned to"))
		}
	})
	return target
}
