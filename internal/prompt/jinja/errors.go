package jinja

import (
	"errors"
	"fmt"
)

// Every error from this package wraps one of these.
var (
	ErrSyntax      = errors.New("syntax error")
	ErrRender      = errors.New("render error") // Jinja2 would raise an exception too
	ErrLimit       = errors.New("limit reached")
	ErrUnsupported = errors.New("not supported")
	errInternal    = errors.New("internal error")
)

// failure carries an error up the parser's or the renderer's stack to Parse or Render.
type failure struct {
	class error
	line  int // 0 means the line being rendered
	text  string
}

func failAt(line int, class error, format string, a ...any) failure {
	return failure{class, line, fmt.Sprintf(format, a...)}
}

func fail(format string, a ...any) failure { return failAt(0, ErrRender, format, a...) }

func exceeded(format string, a ...any) failure { return failAt(0, ErrLimit, format, a...) }

func unsupported(format string, a ...any) failure { return failAt(0, ErrUnsupported, format, a...) }

// recovered turns a panic into an error. A fault of ours costs one request its prediction, not the process its life.
func recovered(r any, line int) error {
	f, ok := r.(failure)
	if !ok {
		f = failAt(0, errInternal, "%v", r)
	}
	if f.line != 0 {
		line = f.line
	}
	return fmt.Errorf("line %d: %w: %s", line, f.class, f.text)
}

// wrongType describes the use of v where something else is needed.
func wrongType(v Value, want string) failure {
	if v.kind == kindUndefined {
		return fail("%q is undefined", v.str)
	}
	return fail("expected %s, got %s", want, v.typeName())
}
