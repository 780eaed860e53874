package jinja

import "slices"

// builtin is a filter, a test, a method or a global function. v is what it is applied to.
type builtin func(s *state, v Value, a args) Value

// bound is a method that was looked up without being called.
type bound struct {
	method builtin
	owner  Value
}

// closure is a macro, with the frame it was defined in.
type closure struct {
	fn    *function
	outer *frame
}

// args holds the arguments of a call. values is borrowed from the stack: clone it to keep it.
type args struct {
	values   []Value  // positional ones first
	keywords []string // the names of the last values
}

func (a args) positional() []Value { return a.values[:len(a.values)-len(a.keywords)] }

func (a args) keywordValues() []Value { return a.values[len(a.values)-len(a.keywords):] }

func (a args) positionalOnly() []Value {
	if len(a.keywords) > 0 {
		panic(fail("unexpected keyword argument"))
	}
	return a.values
}

// none checks that there are no arguments.
func (a args) none() {
	if len(a.values) > 0 {
		panic(fail("expected no arguments, got %d", len(a.values)))
	}
}

// bind matches the arguments with at most four parameters, of which the first few are required. Those not passed
// are absent. A parameter named "" takes no keyword.
func (a args) bind(required int, params ...string) (p [4]Value) {
	positional := a.positional()
	if len(positional) > len(params) {
		panic(fail("expected at most %d arguments, got %d", len(params), len(positional)))
	}
	for i := copy(p[:], positional); i < len(params); i++ {
		p[i].kind = kindAbsent
	}
	for i, v := range a.keywordValues() {
		at := slices.Index(params, a.keywords[i])
		if at < 0 || a.keywords[i] == "" || p[at].kind != kindAbsent {
			panic(fail("a keyword argument is unexpected or repeated"))
		}
		p[at] = v
	}
	for i := range required {
		if p[i].kind == kindAbsent {
			panic(fail("argument %d is missing", i+1))
		}
	}
	return p
}

func (s *state) clone(items []Value) []Value { return append(s.newItems(len(items)), items...) }

// pushArgs evaluates the arguments of e onto the stack, which the caller cuts back after the call.
func (s *state) pushArgs(e *expr) args {
	base, firstKeyword := len(s.stack), len(e.list)
	var keywords []string
	for i, arg := range e.list {
		v := s.eval(arg)
		switch e.names[i] {
		case "":
			s.stack = append(s.stack, v)
		case "*":
			items := s.iterate(v)
			s.allocate(len(items) * 2 * valueBytes)
			s.stack = append(s.stack, items...)
		case "**":
			keywords = s.pushKeywords(keywords, v)
		default:
			firstKeyword = min(firstKeyword, i)
			s.stack, keywords = append(s.stack, v), e.names[firstKeyword:i+1:i+1]
		}
	}
	return args{slices.Clip(s.stack[base:]), keywords}
}

func (s *state) pushKeywords(keywords []string, from Value) []string {
	if from.kind != kindDict {
		panic(wrongType(from, "a dict after **"))
	}
	written := keywords
	for _, e := range from.dict().entries {
		s.step(len(written))
		if slices.Contains(written, e.key.mustString()) {
			panic(fail("a keyword argument is repeated"))
		}
		s.stack, keywords = s.push(s.stack, e.value), append(keywords, e.key.str)
	}
	return keywords
}

// apply runs the filter or test e on v.
func (s *state) apply(e *expr, v Value) Value {
	if e.builtin == nil {
		panic(fail("there is no filter or test named %q", e.name))
	}
	if len(e.list) == 0 {
		return e.builtin(s, v, args{})
	}
	base := len(s.stack)
	v = e.builtin(s, v, s.pushArgs(e))
	s.stack = s.stack[:base]
	return v
}

// evalCall makes the call e. caller is the body of a call block, or None.
func (s *state) evalCall(e *expr, caller Value) Value {
	var callee Value
	var method builtin
	if e.x.kind == exprAttr {
		callee = s.eval(e.x.x)
		if method = methodOf(callee, e.x.name); method == nil {
			callee = s.attribute(callee, e.x.name)
		}
	} else {
		callee = s.eval(e.x)
	}
	base := len(s.stack)
	a := s.pushArgs(e)
	if caller.kind == kindMacro {
		a = args{append(a.values, caller), append(a.keywords, "caller")}
	}
	var result Value
	if s.site = e; method != nil {
		result = method(s, callee, a)
	} else {
		result = s.call(callee, a)
	}
	s.stack = s.stack[:base]
	return result
}

func (s *state) call(callee Value, a args) Value {
	switch f := callee.ref.(type) {
	case builtin:
		return f(s, None(), a)
	case *bound:
		return f.method(s, f.owner, a)
	case *closure:
		return s.callMacro(f, a)
	case *loop:
		return s.recurse(f, a)
	}
	panic(wrongType(callee, "something to call"))
}

func (s *state) define(fn *function) Value {
	s.allocate(valueBytes)
	return Value{kind: kindMacro, ref: &closure{fn, s.frame}}
}

func (s *state) newFrame(slots int, outer *frame) *frame {
	return &frame{slots: s.newItems(slots)[:slots], outer: outer}
}

func (s *state) callMacro(c *closure, a args) Value {
	fn, saved, line, mark := c.fn, s.frame, s.line, len(s.out)
	s.frame = s.newFrame(fn.slots, c.outer)
	missing := s.passArgs(fn, a)
	s.initialize(fn.body)
	for _, at := range missing {
		if i := at - (len(fn.params) - len(fn.defaults)); i >= 0 {
			s.frame.slots[at] = s.eval(fn.defaults[i])
		}
	}
	s.run(fn.body.stmts)
	s.frame, s.line = saved, line
	return String(s.cut(mark))
}

// passArgs fills the slots of a macro's parameters, and returns those that got no argument.
func (s *state) passArgs(fn *function, a args) (missing []int) {
	slots, positional := s.frame.slots, a.positional()
	passed := copy(slots[:len(fn.params)], positional)
	s.step(len(fn.params) * len(a.keywords) / 4)
	for at := passed; at < len(fn.params); at++ {
		if slots[at] = undefined(fn.params[at]); !slices.Contains(a.keywords, fn.params[at]) {
			missing = append(missing, at)
		}
	}
	if fn.varargs >= 0 {
		slots[fn.varargs] = tuple(s.clone(positional[passed:])...)
	} else if passed < len(positional) {
		panic(fail("the macro %s takes at most %d arguments", fn.name, len(fn.params)))
	}
	if fn.caller >= 0 {
		slots[fn.caller] = undefined("caller")
	}
	if fn.kwargs >= 0 {
		slots[fn.kwargs] = NewDict(0).Value()
	}
	for i, v := range a.keywordValues() {
		name := a.keywords[i]
		switch at := slices.Index(fn.params, name); {
		case at >= passed:
			slots[at] = v
		case name == "caller" && fn.caller >= 0:
			slots[fn.caller] = v
		case fn.kwargs >= 0:
			s.setItem(slots[fn.kwargs].dict(), String(name), v)
		default:
			panic(fail("the macro %s got a keyword argument that is unexpected or repeated", fn.name))
		}
	}
	return missing
}
