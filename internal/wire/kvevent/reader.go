package kvevent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tinylib/msgp/msgp"
)

// The first bytes of the msgpack values that are read here without a call into msgp.
const (
	leadFixMap   = 0x80
	leadFixArray = 0x90
	leadFixStr   = 0xa0
	leadNil      = 0xc0
	leadUint8    = 0xcc
	leadUint16   = 0xcd
	leadUint32   = 0xce
	leadUint64   = 0xcf
	leadInt64    = 0xd3
	leadMap16    = 0xde
)

var errTruncated = errors.New("the payload ends too soon")

// reader walks over msgpack. Its first error sticks and ends the input, so callers check once, after many reads.
// Errors never quote the input, which holds prompts.
type reader struct {
	in  []byte
	at  int
	err error
}

func (r *reader) rest() []byte { return r.in[r.at:] }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.at = len(r.in)
}

// took moves past a value that msgp has read, or fails for lack of the wanted kind of value.
func (r *reader) took(rest []byte, err error, want string) bool {
	switch {
	case err == nil:
		r.at = len(r.in) - len(rest)
	case errors.Is(err, msgp.ErrShortBytes):
		r.fail(errTruncated)
	default:
		r.fail(fmt.Errorf("want %s, found %s", want, r.next()))
	}
	return err == nil
}

func (r *reader) next() msgp.Type { return msgp.NextType(r.rest()) }

// null takes a nil if one is next.
func (r *reader) null() bool {
	if r.at < len(r.in) && r.in[r.at] == leadNil {
		r.at++
		return true
	}
	return false
}

// array reads an array's header. The length that it returns is at most the number of bytes left.
func (r *reader) array() int {
	if b := r.rest(); len(b) > 0 && b[0]&0xf0 == leadFixArray && int(b[0]&0x0f) < len(b) {
		r.at++
		return int(b[0] & 0x0f)
	}
	n, rest, err := msgp.ReadArrayHeaderBytes(r.rest())
	return r.count(n, rest, err, "an array")
}

// pairs is array for a map.
func (r *reader) pairs() int {
	n, rest, err := msgp.ReadMapHeaderBytes(r.rest())
	return r.count(n, rest, err, "a map")
}

func (r *reader) count(n uint32, rest []byte, err error, want string) int {
	if err == nil && uint64(n) > uint64(len(rest)) {
		err = msgp.ErrShortBytes
	}
	if !r.took(rest, err, want) {
		return 0
	}
	return int(n)
}

// text returns a string's bytes, in place.
func (r *reader) text() []byte {
	if b := r.rest(); len(b) > 0 && b[0]&0xe0 == leadFixStr && int(b[0]&0x1f) < len(b) {
		end := 1 + int(b[0]&0x1f)
		r.at += end
		return b[1:end]
	}
	s, rest, err := msgp.ReadStringZC(r.rest())
	r.took(rest, err, "a string")
	return s
}

// bits reads an integer of any width, a negative one as its two's complement.
func (r *reader) bits() uint64 {
	b := r.rest()
	switch {
	case len(b) > 0 && b[0] < leadFixMap:
		r.at++
		return uint64(b[0])
	case len(b) > 8 && (b[0] == leadUint64 || b[0] == leadInt64):
		r.at += 9
		return binary.BigEndian.Uint64(b[1:])
	}
	v, rest, err := msgp.ReadInt64Bytes(b)
	r.took(rest, err, "an integer")
	return uint64(v)
}

// size reads an integer that counts or numbers something.
func (r *reader) size() int {
	v := r.bits()
	if v > math.MaxInt32 {
		r.fail(fmt.Errorf("want an integer from 0 to %d", math.MaxInt32))
		return 0
	}
	return int(v)
}

// hash reads an integer or a digest, and says which.
func (r *reader) hash() (h uint64, digest bool) {
	if b := r.rest(); len(b) > 0 && b[0] == leadUint64 || r.next() != msgp.BinType {
		return r.bits(), false
	}
	b, rest, err := msgp.ReadBytesZC(r.rest())
	r.took(rest, err, "bytes")
	for _, c := range b[max(0, len(b)-8):] {
		h = h<<8 | uint64(c)
	}
	return h, true
}

// tokenBytes gives the length of an unsigned integer of up to 32 bits by its first byte, and 0 for any other value.
// Tokens' widths mix too randomly to branch on.
var tokenBytes = func() (lengths [256]uint8) {
	for lead := range leadFixMap {
		lengths[lead] = 1
	}
	lengths[leadUint8], lengths[leadUint16], lengths[leadUint32] = 2, 3, 5
	return lengths
}()

// plainTokens fills out with unsigned integers of up to 32 bits, and returns how many came before anything else did.
// It leaves the last seven bytes of the input to the general path.
func (r *reader) plainTokens(out []uint32) int {
	in, at := r.in, r.at
	for i := range out {
		if at+8 > len(in) {
			r.at = at
			return i
		}
		lead := in[at]
		bytes := uint(tokenBytes[lead])
		if bytes == 0 {
			r.at = at
			return i
		}
		// The value ends the integer's bytes, and is all of them or all but the first.
		word := binary.BigEndian.Uint64(in[at:]) << (lead >> 7 * 8)
		out[i] = uint32(word >> ((64 - 8*(bytes-uint(lead>>7))) & 63))
		at += int(bytes)
	}
	r.at = at
	return len(out)
}

// skip passes over one value and returns its bytes.
func (r *reader) skip() []byte {
	start := r.at
	r.skipWithin(MaxDepth)
	return r.in[start:r.at]
}

func (r *reader) skipWithin(depth int) {
	var n int
	switch r.next() {
	case msgp.ArrayType:
		n = r.array()
	case msgp.MapType:
		n = 2 * r.pairs()
	default:
		rest, err := msgp.Skip(r.rest())
		r.took(rest, err, "a value")
		return
	}
	if depth == 0 {
		r.fail(fmt.Errorf("%w: values nest more than %d deep", ErrLimit, MaxDepth))
	}
	for ; n > 0 && r.err == nil; n-- {
		r.skipWithin(depth - 1)
	}
}
