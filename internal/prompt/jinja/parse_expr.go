package jinja

import "slices"

func constant(v Value) *expr { return &expr{kind: exprConst, value: v} }

// node makes an expression that has x inside it, and so counts a level.
func (p *parser) node(kind exprKind, x *expr, list ...*expr) *expr {
	p.nest()
	return &expr{kind: kind, line: p.peek().line, x: x, list: list}
}

// tuple parses one item, or several with commas and no brackets.
func (p *parser) tuple(item func() *expr) *expr {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	e := &expr{kind: exprTuple, list: []*expr{first}}
	for p.accept(",") && p.peek().kind != tokenEnd && !p.peek().is(")") {
		e.list = append(e.list, item())
	}
	return e
}

func (p *parser) expression() *expr {
	defer p.unnest(p.depth)
	p.nest()
	e := p.or()
	for p.accept("if") {
		e = p.node(exprIf, p.or(), e)
		if p.accept("else") {
			e.list = append(e.list, p.expression())
		}
	}
	return e
}

// binary parses operators that associate to the left.
func (p *parser) binary(kind exprKind, operand func() *expr, operators ...string) *expr {
	defer p.unnest(p.depth)
	e := operand()
	for slices.ContainsFunc(operators, p.peek().is) {
		op := p.next().text
		e = p.node(kind, e, operand())
		e.name = op
	}
	return e
}

func (p *parser) or() *expr { return p.binary(exprOr, p.and, "or") }

func (p *parser) and() *expr { return p.binary(exprAnd, p.not, "and") }

func (p *parser) not() *expr {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.unnest(p.depth)
	e := p.node(exprNot, nil)
	e.x = p.not()
	return e
}

func (p *parser) comparison() *expr {
	e := &expr{kind: exprCompare, line: p.peek().line, x: p.sum()}
	for {
		switch {
		case slices.ContainsFunc([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, p.peek().is):
			e.names = append(e.names, p.next().text)
		case p.peek().is("not") && p.follows("in"):
			p.at += 2
			e.names = append(e.names, "not in")
		case len(e.list) == 0:
			return e.x
		default:
			return e
		}
		e.list = append(e.list, p.sum())
	}
}

// sum keeps a run of additions in one node, so that strings are joined without intermediate copies.
func (p *parser) sum() *expr {
	defer p.unnest(p.depth)
	e := p.concat()
	for {
		switch {
		case p.accept("+"):
			if e.kind != exprSum {
				e = p.node(exprSum, e)
			}
			e.list = append(e.list, p.concat())
		case p.accept("-"):
			e = p.node(exprBinary, e, p.concat())
			e.name = "-"
		default:
			return e
		}
	}
}

func (p *parser) concat() *expr {
	e := p.product()
	if p.peek().is("~") {
		e = &expr{kind: exprConcat, line: p.peek().line, x: e}
		for p.accept("~") {
			e.list = append(e.list, p.product())
		}
	}
	return e
}

func (p *parser) product() *expr { return p.binary(exprBinary, p.power, "*", "/", "//", "%") }

func (p *parser) power() *expr { return p.binary(exprBinary, p.filtered, "**") }

func (p *parser) filtered() *expr {
	defer p.unnest(p.depth)
	e := p.signed()
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case p.accept("is"):
			e = p.test(e)
		case p.peek().is("("):
			e = p.arguments(p.node(exprCall, e))
		default:
			return e
		}
	}
}

func (p *parser) signed() *expr {
	if !p.peek().is("-") && !p.peek().is("+") {
		return p.postfix(p.primary())
	}
	e := p.node(exprSign, nil)
	e.name = p.next().text
	e.x = p.signed()
	return e
}

func (p *parser) primary() *expr {
	switch t := p.peek(); {
	case t.kind == tokenName:
		return word(p.next())
	case t.kind == tokenNumber:
		return constant(p.next().value)
	case t.kind == tokenString:
		var text []byte
		for p.peek().kind == tokenString {
			text = append(text, p.next().text...)
		}
		return constant(String(string(text)))
	case p.accept("("):
		if p.accept(")") {
			return &expr{kind: exprTuple}
		}
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		e := &expr{kind: exprList}
		p.until("]", func() { e.list = append(e.list, p.expression()) })
		return e
	case p.accept("{"):
		e := &expr{kind: exprDict}
		p.until("}", func() {
			key := p.expression()
			p.expect(":")
			e.list = append(e.list, key, p.expression())
		})
		return e
	}
	panic(p.unexpected("an expression"))
}

func word(t *token) *expr {
	switch t.text {
	case "true", "True":
		return constant(Bool(true))
	case "false", "False":
		return constant(Bool(false))
	case "none", "None":
		return constant(None())
	}
	return &expr{kind: exprName, line: t.line, name: t.text}
}

// until parses items with commas between them, and perhaps after the last, through closer.
func (p *parser) until(closer string, item func()) {
	for !p.accept(closer) {
		item()
		if !p.peek().is(closer) {
			p.expect(",")
		}
	}
}

func (p *parser) postfix(e *expr) *expr {
	for {
		switch {
		case p.accept("."):
			if t := p.peek(); t.kind == tokenNumber && t.value.kind != kindFloat {
				e = p.node(exprItem, e, constant(p.next().value))
			} else {
				e = p.node(exprAttr, e)
				e.name = p.name()
			}
		case p.accept("["):
			e = p.subscript(p.node(exprItem, e))
			p.expect("]")
		case p.peek().is("("):
			e = p.arguments(p.node(exprCall, e))
		default:
			return e
		}
	}
}

func (p *parser) subscript(e *expr) *expr {
	bound := func() *expr {
		if p.peek().is(":") || p.peek().is("]") {
			return constant(None())
		}
		return p.expression()
	}
	if p.peek().is("]") {
		e.list = []*expr{{kind: exprTuple}}
		return e
	}
	first := bound()
	switch {
	case p.accept(":"):
		e.kind, e.list = exprSlice, []*expr{first, bound(), constant(None())}
		if p.accept(":") {
			e.list[2] = bound()
		}
	case p.peek().is(","):
		key := &expr{kind: exprTuple, list: []*expr{first}}
		for p.accept(",") {
			key.list = append(key.list, p.expression())
		}
		e.list = []*expr{key}
	default:
		e.list = []*expr{first}
	}
	return e
}

// arguments parses the bracketed arguments of e, if there are any.
func (p *parser) arguments(e *expr) *expr {
	if !p.accept("(") {
		return e
	}
	p.until(")", func() {
		var how string
		switch {
		case p.peek().is("*") || p.peek().is("**"):
			how = p.next().text
		case p.peek().kind == tokenName && p.follows("="):
			how = p.next().text
			p.next()
		}
		misplaced := how == "" && len(e.names) > 0 && e.names[len(e.names)-1] != ""
		if misplaced || slices.Contains(e.names, "**") || how != "" && slices.Contains(e.names, how) {
			panic(p.fail("an argument is repeated or out of order"))
		}
		if len(e.list) == maxParams {
			panic(failAt(p.peek().line, ErrLimit, "more than %d arguments", maxParams))
		}
		at := len(e.list)
		if how == "*" { // Python takes it before any keyword
			at = 0
			for at < len(e.names) && e.names[at] == "" {
				at++
			}
		}
		e.names, e.list = slices.Insert(e.names, at, how), slices.Insert(e.list, at, p.expression())
	})
	return e
}

func (p *parser) dottedName() string {
	name := p.name()
	for p.accept(".") {
		p.nest()
		name += "." + p.name()
	}
	return name
}

// filters parses the chain of filters in the opening tag of a block.
func (p *parser) filters(x *expr) *expr {
	for p.accept("|") {
		x = p.filter(x)
	}
	return x
}

func (p *parser) filter(x *expr) *expr {
	e := p.node(exprFilter, x)
	e.name = p.dottedName()
	e.builtin = filterNamed(e.name)
	return p.arguments(e)
}

func (p *parser) test(x *expr) *expr {
	negated := p.accept("not")
	e := p.node(exprTest, x)
	e.name = p.dottedName()
	e.builtin = testNamed(e.name)
	switch t := p.peek(); {
	case t.is("("):
		p.arguments(e)
	case t.is("is"):
		panic(p.fail("tests cannot be chained"))
	case t.is("else") || t.is("or") || t.is("and"):
	case t.kind == tokenName || t.kind == tokenString || t.kind == tokenNumber || t.is("[") || t.is("{"):
		e.names, e.list = []string{""}, []*expr{p.postfix(p.primary())}
	}
	if negated {
		return p.node(exprNot, e)
	}
	return e
}
