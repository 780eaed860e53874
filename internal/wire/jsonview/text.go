package jsonview

import (
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// appendUnescaped decodes the inside of a string that Parse has accepted. It may scribble on len(src) bytes of dst's
// spare capacity.
func appendUnescaped(dst, src []byte) []byte {
	dst = slices.Grow(dst, len(src))
	for len(src) > 0 {
		if !isUnicodeEscape(src) {
			written, read := crossSimple(dst[len(dst):cap(dst)], src, true)
			dst, src = dst[:len(dst)+written], src[read:]
			continue
		}
		r := hexRune(src[2:6])
		src = src[6:]
		if utf16.IsSurrogate(r) && isUnicodeEscape(src) {
			if pair := utf16.DecodeRune(r, hexRune(src[2:6])); pair != utf8.RuneError {
				r, src = pair, src[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst
}

func isUnicodeEscape(src []byte) bool { return len(src) >= 6 && src[0] == '\\' && src[1] == 'u' }

// hexRune reads hexadecimal digits, and returns -1 if it meets anything else.
func hexRune(digits []byte) rune {
	var r rune
	for _, c := range digits {
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			r = r<<4 | rune(c-'0')
		case 'a' <= lower && lower <= 'f':
			r = r<<4 | rune(lower-'a'+10)
		default:
			return -1
		}
	}
	return r
}
