package jinja

// loop is the variable of that name in a for statement.
type loop struct {
	st      *stmt
	items   []Value // those that have passed the filter
	pending []Value // those that it has not seen: it runs no earlier than needed, as it may read what the body sets
	at      int
	depth   int
	frame   *frame // in which the loop runs
	changed *Value // the last arguments of loop.changed
}

func (s *state) runLoop(st *stmt, over Value, in *frame, depth int) flow {
	saved := s.frame
	if st.loop.recursive {
		s.frame = s.newFrame(st.loop.slots, in)
	}
	s.step(8)
	l := &loop{st: st, items: s.iterate(over), depth: depth, frame: s.frame}
	if st.loop.filter != nil {
		l.items, l.pending = nil, l.items
	}
	// Jinja2 runs the else branch unless some round reached the end of the body.
	finished := false
	for at := 0; s.hasItem(l, at); at++ {
		l.at = at
		s.frame.slots[st.loop.slot] = Value{kind: kindLoop, ref: l}
		s.assign(st.target, l.items[at])
		f := s.runBlock(st.loop.body)
		if f == flowBreak {
			break
		}
		finished = finished || f == flowNext
	}
	f := flowNext
	if !finished && st.loop.otherwise != nil {
		f = s.runBlock(st.loop.otherwise)
	}
	s.frame = saved
	return f
}

// hasItem reports whether the loop has an item at this index, running its filter as far as it must.
func (s *state) hasItem(l *loop, at int) bool {
	for at >= len(l.items) && len(l.pending) > 0 {
		item, saved, spec := l.pending[0], s.frame, l.st.loop
		l.pending, s.frame = l.pending[1:], l.frame
		s.assign(spec.filterTarget, item)
		s.initialize(&spec.filterScope)
		if s.holds(spec.filter) {
			l.items = s.push(l.items, item)
		}
		s.frame = saved
	}
	return at < len(l.items)
}

func (s *state) loopLength(l *loop) int {
	s.hasItem(l, len(l.items)+len(l.pending))
	return len(l.items)
}

func (s *state) loopAttribute(l *loop, name string) Value {
	switch name {
	case "index0":
		return integer(l.at)
	case "index":
		return integer(l.at + 1)
	case "first":
		return Bool(l.at == 0)
	case "last":
		return Bool(!s.hasItem(l, l.at+1))
	case "length":
		return integer(s.loopLength(l))
	case "revindex":
		return integer(s.loopLength(l) - l.at)
	case "revindex0":
		return integer(s.loopLength(l) - l.at - 1)
	case "depth0":
		return integer(l.depth)
	case "depth":
		return integer(l.depth + 1)
	case "previtem":
		if l.at > 0 {
			return l.items[l.at-1]
		}
	case "nextitem":
		if s.hasItem(l, l.at+1) {
			return l.items[l.at+1]
		}
	}
	return undefined(name)
}

func loopMethod(name string) builtin {
	switch name {
	case "cycle":
		return func(_ *state, v Value, a args) Value {
			if len(a.positionalOnly()) == 0 {
				panic(fail("loop.cycle needs items"))
			}
			return a.values[refOf[loop](v).at%len(a.values)]
		}
	case "changed":
		return func(s *state, v Value, a args) Value {
			l, now := refOf[loop](v), tuple(s.clone(a.positionalOnly())...)
			changed := l.changed == nil || !s.equal(*l.changed, now)
			l.changed = &now
			return Bool(changed)
		}
	}
	return nil
}

// recurse is a call of loop(items).
func (s *state) recurse(l *loop, a args) Value {
	if !l.st.loop.recursive {
		panic(fail("the loop is called but not marked recursive"))
	}
	mark := len(s.out)
	s.runLoop(l.st, a.bind(1, "iterable")[0], l.frame.outer, l.depth+1)
	return String(s.cut(mark))
}
