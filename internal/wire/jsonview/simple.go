package jsonview

import (
	"encoding/binary"
	"math/bits"
)

// unescaped maps the byte after a backslash to what the two stand for, and is 0 for \u and for what JSON lacks.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// crossSimple passes over the simple part of a string, which is plain text and two-byte escapes. It stops at a quote,
// a control character or any other backslash. If copying, it decodes into dst, which must be as long as src.
//
// Most of a request's bytes go through here twice, to be checked and to be decoded, so amd64 has a vector version.
func crossSimple(dst, src []byte, copying bool) (written, read int) {
	written, read = crossWide(dst, src, copying)
	w, r := crossNarrow(dst[written:], src[read:], copying)
	return written + w, read + r
}

func crossNarrow(dst, src []byte, copying bool) (written, read int) {
	for {
		plain := plainLen(src[read:])
		if copying {
			written += copy(dst[written:], src[read:read+plain])
		}
		if read += plain; read+1 >= len(src) || src[read] != '\\' || unescaped[src[read+1]] == 0 {
			return written, read
		}
		if copying {
			dst[written] = unescaped[src[read+1]]
			written++
		}
		read += 2
	}
}

// plainLen counts the bytes before the first quote, backslash or control character, eight at a time.
func plainLen(text []byte) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	rest := text
	for len(rest) >= 8 {
		// A subtraction sets the top bit of each byte that is below what it takes away. Flipping bit 1 moves the
		// quote down next to the control characters, so one subtraction finds both. A borrow can mark later bytes
		// falsely, but never an earlier one.
		w := binary.LittleEndian.Uint64(rest)
		if found := (((w ^ 2*ones) - 0x21*ones) | ((w ^ '\\'*ones) - ones)) &^ w & tops; found != 0 {
			return len(text) - len(rest) + bits.TrailingZeros64(found)/8
		}
		rest = rest[8:]
	}
	for len(rest) > 0 && rest[0] >= ' ' && rest[0] != '"' && rest[0] != '\\' {
		rest = rest[1:]
	}
	return len(text) - len(rest)
}
