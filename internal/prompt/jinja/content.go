package jinja

import "slices"

// Engines guess from a template's syntax whether it wants a message's content as text or as a list of parts.

// LoopsOverContent reports whether vLLM takes the template for one that wants parts: some loop runs over the content
// of a message, over a macro's parameter that is passed one, or, outside macros, over a variable named content.
func (t *Template) LoopsOverContent() bool {
	lists, messages := t.aliasesOf("messages"), map[string]bool{}
	loops := statementsOf(t.root.body, stmtFor)
	for _, st := range loops {
		if lists[dottedName(source(st.x))] {
			if st.target.kind != exprName {
				return false // vLLM's analysis fails here, and it falls back on text
			}
			messages[st.target.name] = true
		}
	}
	isContent := func(e *expr) bool { return messages[contentOwner(e)] }
	params := t.contentParams(isContent)
	for _, st := range loops {
		inMacro, ok := params[st]
		if isContent(st.x) || st.x.kind == exprName && (inMacro[st.x.name] || !ok && st.x.name == "content") {
			return st.target.kind == exprName
		}
	}
	return false
}

// LoopsOverContentOf reports whether some loop runs over the content of a variable with one of these names, which is
// what SGLang looks for.
func (t *Template) LoopsOverContentOf(names ...string) bool {
	return slices.ContainsFunc(statementsOf(t.root.body, stmtFor), func(st *stmt) bool {
		return slices.Contains(names, contentOwner(st.x))
	})
}

// MarksGeneration reports whether the template has the generation tag, which Jinja2 knows only in transformers.
func (t *Template) MarksGeneration() bool { return len(statementsOf(t.root.body, stmtGeneration)) > 0 }

func statementsOf(b *block, of stmtKind) (found []*stmt) {
	b.walk(func(st *stmt) {
		if st.kind == of {
			found = append(found, st)
		}
	})
	return found
}

// source looks through filters, tests and slices.
func source(e *expr) *expr {
	for e.kind == exprFilter || e.kind == exprTest || e.kind == exprSlice {
		e = e.x
	}
	return e
}

// dottedName returns a or a.b.c for an expression of that form, and otherwise "".
func dottedName(e *expr) string {
	if e.kind == exprName {
		return e.name
	}
	if e.kind == exprAttr {
		if owner := dottedName(e.x); owner != "" {
			return owner + "." + e.name
		}
	}
	return ""
}

// contentOwner returns m for m.content or m['content'], and otherwise "".
func contentOwner(e *expr) string {
	e = source(e)
	if e.kind == exprAttr && e.name == "content" || e.kind == exprItem && e.list[0].value.str == "content" {
		return dottedName(e.x)
	}
	return ""
}

// aliasesOf returns name with every variable and namespace attribute that is set from it, directly or not.
func (t *Template) aliasesOf(name string) map[string]bool {
	setFrom := map[string][]string{}
	note := func(alias string, value *expr) {
		if from := dottedName(source(value)); from != "" && alias != "" {
			setFrom[from] = append(setFrom[from], alias)
		}
	}
	for _, st := range statementsOf(t.root.body, stmtSet) {
		note(dottedName(st.target), st.x)
		if st.target.kind == exprName && st.x.kind == exprCall && st.x.x.isName("namespace") {
			for i, value := range st.x.list {
				note(st.target.name+"."+st.x.names[i], value)
			}
		}
	}
	found := map[string]bool{}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		if !found[queue[0]] {
			found[queue[0]] = true
			queue = append(queue, setFrom[queue[0]]...)
		}
	}
	return found
}

// contentParams returns, for each loop inside a macro, the parameters to which some call passes a message's content.
func (t *Template) contentParams(isContent func(*expr) bool) map[*stmt]map[string]bool {
	type argument struct {
		macro, keyword string
		position       int
	}
	passed := map[argument]bool{}
	t.root.body.walk(func(st *stmt) {
		st.walkReads(func(e *expr) {
			if e.kind != exprCall || e.x.kind != exprName {
				return
			}
			for i, value := range e.list {
				if isContent(value) && e.names[i] == "" {
					passed[argument{macro: e.x.name, position: i}] = true
				} else if isContent(value) {
					passed[argument{macro: e.x.name, keyword: e.names[i]}] = true
				}
			}
		})
	})
	byLoop := map[*stmt]map[string]bool{}
	for _, macro := range statementsOf(t.root.body, stmtMacro) {
		fn, params := macro.fn, map[string]bool{}
		for i, param := range fn.params {
			if passed[argument{macro: fn.name, position: i}] || passed[argument{macro: fn.name, keyword: param}] {
				params[param] = true
			}
		}
		for _, st := range statementsOf(fn.body, stmtFor) {
			if len(params) > 0 || byLoop[st] == nil {
				byLoop[st] = params
			}
		}
	}
	return byLoop
}
