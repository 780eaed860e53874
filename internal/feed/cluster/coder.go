package cluster

import (
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("the message is cut short, or breaks a limit of the format")

// coder writes values to buf, or reads them from it, so that one function states a layout for both directions. After
// an error it reads nothing more.
type coder struct {
	buf     []byte
	reading bool
	err     error
}

// require fails a reading unless ok.
func (c *coder) require(ok bool) bool {
	if c.reading && !ok {
		c.buf, c.err = nil, errMalformed
	}
	return c.err == nil
}

// number is a zigzag varint.
func number[T ~int | ~int64 | ~uint32](c *coder, v *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
	} else if n, size := binary.Varint(c.buf); c.require(size > 0) {
		*v, c.buf = T(n), c.buf[size:]
	}
}

// word is eight bytes, the lowest first.
func word(c *coder, v *uint64) {
	if !c.reading {
		c.buf = binary.LittleEndian.AppendUint64(c.buf, *v)
	} else if c.require(len(c.buf) >= 8) {
		*v, c.buf = binary.LittleEndian.Uint64(c.buf), c.buf[8:]
	}
}

func flag(c *coder, v *bool) {
	n := 0
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n != 0
	}
}

// length codes a count of things that take at least a byte each, so no more can be claimed than were sent.
func length(c *coder, n, limit int) int {
	if number(c, &n); !c.require(n >= 0 && n <= min(limit, len(c.buf))) {
		return 0
	}
	return n
}

func text(c *coder, v *string) {
	if n := length(c, len(*v), maxTextBytes); c.reading {
		*v, c.buf = string(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func list[T any](c *coder, items *[]T, limit int, code func(*coder, *T)) {
	if n := length(c, len(*items), limit); c.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := 0; i < len(*items) && c.err == nil; i++ {
		code(c, &(*items)[i])
	}
}
