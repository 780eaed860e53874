package jsonview

import (
	"bytes"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// appendUnescaped decodes the inside of a string that Parse has accepted.
func appendUnescaped(dst, src []byte) []byte {
	dst = slices.Grow(dst, len(src))
	for len(src) > 0 {
		if src[0] != '\\' {
			plain := bytes.IndexByte(src, '\\')
			if plain < 0 {
				return append(dst, src...)
			}
			dst, src = append(dst, src[:plain]...), src[plain:]
		}
		if src[1] != 'u' {
			dst, src = append(dst, unescapeByte(src[1])), src[2:]
			continue
		}
		r := hexRune(src[2:6])
		src = src[6:]
		if utf16.IsSurrogate(r) && len(src) >= 6 && src[0] == '\\' && src[1] == 'u' {
			if pair := utf16.DecodeRune(r, hexRune(src[2:6])); pair != utf8.RuneError {
				r, src = pair, src[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst
}

// unescapeByte returns the byte that a backslash and c stand for, or 0 if JSON has no such escape.
func unescapeByte(c byte) byte {
	switch c {
	case 'n':
		return '\n'
	case '"', '\\', '/':
		return c
	case 't':
		return '\t'
	case 'r':
		return '\r'
	case 'b':
		return '\b'
	case 'f':
		return '\f'
	}
	return 0
}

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
