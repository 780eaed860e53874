// Package jinja renders chat templates as transformers does: Jinja2's immutable sandbox with trim_blocks,
// lstrip_blocks, loop controls, the generation tag, and transformers' tojson, raise_exception and strftime_now.
// Values, operators and formatting are those of Python 3.12. It imports nothing from this module.
//
// What chat templates have no use for is declined with ErrUnsupported, never approximated: the tags that load or
// inherit from other templates, autoescape, and a few filters meant for web pages.
//
// An error quotes the template but never the values it was given, so it is safe to log.
package jinja

import (
	"fmt"
	"slices"
	"time"
)

// Limits on a template and on one rendering of it. Passing one is ErrLimit.
const (
	MaxSource  = 1 << 20   // bytes of template
	MaxNesting = 400       // levels of statements and expressions in the source
	MaxSteps   = 12 << 20  // a step is one operation, one element visited or 32 bytes searched
	MaxDepth   = 2000      // levels of calls, statements, expressions and values open at once
	MaxMemory  = 256 << 20 // bytes of strings and lists built, in all
	MaxOutput  = 128 << 20 // bytes written
	MaxIntBits = 1 << 15   // size of an integer
)

// Template is a parsed template. It is immutable and safe for concurrent use.
type Template struct {
	root  *function
	reads []string // the names taken from the caller's variables or the globals
}

// Parse reads a template.
func Parse(source string) (t *Template, err error) {
	if len(source) > MaxSource {
		return nil, fmt.Errorf("%w: the template is larger than %d bytes", ErrLimit, MaxSource)
	}
	defer func() {
		if r := recover(); r != nil {
			t, err = nil, recovered(r, 0)
		}
	}()
	p := parser{tokens: lex(source)}
	root := &function{body: &block{stmts: p.statements()}}
	return &Template{root: root, reads: resolve(root)}, nil
}

// Render appends the template's output to dst, or returns dst at its old length with an error. It reads vars without
// changing or keeping them. strftime_now calls now, or time.Now if that is nil.
func (t *Template) Render(dst []byte, vars *Dict, now func() time.Time) (out []byte, err error) {
	s := newState(dst, now)
	defer func() {
		if r := recover(); r != nil {
			out, err = dst, recovered(r, s.line)
		}
		s.release()
	}()
	for _, name := range t.reads {
		v, ok := vars.Get(name)
		if !ok {
			v = global(name)
		}
		s.given = append(s.given, v)
	}
	s.root.slots = slices.Grow(s.root.slots, t.root.slots)[:t.root.slots]
	s.frame = &s.root
	s.runBlock(t.root.body)
	return s.out, nil
}

// Undeclared returns, sorted, the variables that the template may take from its caller, as
// jinja2.meta.find_undeclared_variables finds them. Globals are left out.
func (t *Template) Undeclared() []string {
	names := slices.DeleteFunc(slices.Clone(t.reads), func(name string) bool {
		return global(name).kind != kindUndefined
	})
	slices.Sort(names)
	return names
}
