package jsonview

import "golang.org/x/sys/cpu"

// crossWide is crossSimple for as long as more than 32 bytes remain. With copying off, dst needs room for only 32.
func crossWide(dst, src []byte, copying bool) (written, read int) {
	if !cpu.X86.HasAVX2 || len(src) <= wideBytes {
		return 0, 0
	}
	step := 0
	if copying {
		step = -1
	}
	return crossAVX2(&dst[0], &src[0], len(src)-wideBytes, step, &unescaped)
}

// crossAVX2 stops at or just after limit. dst moves on by the bytes produced, masked with step.
//
//go:noescape
func crossAVX2(dst, src *byte, limit, step int, unescaped *[256]byte) (written, read int)
