package jinja

import (
	"sync"
	"time"
	"unsafe"
)

const (
	valueBytes   = 48 // the size of a Value
	bytesPerStep = 32
	keptText     = 1 << 20 // the most that is pooled for built strings
	keptStack    = 1024    // a larger stack is not worth pooling
)

// state is one rendering. Its methods panic with a failure, which Render recovers.
type state struct {
	out    []byte
	outEnd int     // the length that out may reach
	given  []Value // the values of Template.reads
	stack  []Value // the arguments of calls in progress
	text   []byte  // holds built strings, none of which outlives the rendering
	root   frame
	frame  *frame
	now    func() time.Time
	line   int
	site   *expr // the call being made

	steps, depth, memory int // used so far
}

// frame holds the variables of one call of a function.
type frame struct {
	slots []Value
	outer *frame // where the function was defined
}

var states = sync.Pool{New: func() any { return new(state) }}

func newState(dst []byte, now func() time.Time) *state {
	s, _ := states.Get().(*state)
	if now == nil {
		now = time.Now
	}
	s.out, s.outEnd, s.now = dst, len(dst)+MaxOutput, now
	return s
}

func (s *state) release() {
	if cap(s.stack) > keptStack {
		s.stack = nil
	}
	clear(s.given)
	clear(s.root.slots)
	clear(s.stack[:cap(s.stack)])
	*s = state{given: s.given[:0], stack: s.stack[:0], text: s.text[:0], root: frame{slots: s.root.slots[:0]}}
	states.Put(s)
}

func (s *state) step(n int) {
	if s.steps += n; s.steps > MaxSteps {
		tooManySteps()
	}
}

func tooManySteps() { panic(exceeded("the template ran for more than %d steps", MaxSteps)) }

// scan accounts for a search or a comparison of n bytes.
func (s *state) scan(n int) { s.step(1 + n/bytesPerStep) }

// walk accounts for visiting n bytes one character at a time.
func (s *state) walk(n int) { s.step(1 + n/4) }

// allocate accounts for n bytes before they are asked for.
func (s *state) allocate(n int) {
	if n > MaxMemory-s.memory {
		panic(exceeded("the template built more than %d bytes of strings and lists", MaxMemory))
	}
	s.memory += n
	s.scan(n)
}

func (s *state) newItems(n int) []Value {
	s.allocate((n + 1) * valueBytes)
	return make([]Value, 0, n)
}

// push appends to a list whose length is not known beforehand.
func (s *state) push(items []Value, v Value) []Value {
	s.allocate(2 * valueBytes)
	return append(items, v)
}

func (s *state) enter() {
	if s.depth++; s.depth > MaxDepth {
		tooDeep()
	}
}

func tooDeep() { panic(exceeded("calls or values are nested more than %d deep", MaxDepth)) }

func (s *state) leave() { s.depth-- }

func (s *state) write(text string) {
	if len(text) > s.outEnd-len(s.out) {
		panic(exceeded("the output is larger than %d bytes", MaxOutput))
	}
	s.scan(len(text))
	s.out = append(s.out, text...)
}

// cut removes what was written since out had the length mark, and returns it. Strings are built this way too, so
// that one buffer and one limit serve all.
func (s *state) cut(mark int) string {
	built := s.out[mark:]
	s.allocate(len(built))
	s.out = s.out[:mark]
	if len(built) > cap(s.text)-len(s.text) {
		if cap(s.text) == keptText || len(built) > keptText {
			return string(built)
		}
		s.text = make([]byte, 0, min(2*(cap(s.text)+len(built)), keptText))
	}
	start := len(s.text)
	s.text = append(s.text, built...)
	return unsafe.String(unsafe.SliceData(s.text[start:]), len(built))
}

func (s *state) variable(r slotRef) *Value {
	f := s.frame
	for range r.hops {
		f = f.outer
	}
	return &f.slots[r.slot]
}
