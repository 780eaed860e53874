package jsonview

import "golang.org/x/sys/cpu"

// wideBytes is what crossWide looks at in one step.
const wideBytes = 32

// crossWide is crossSimple for as long as more than 32 bytes remain.
func crossWide(dst, src []byte, copying bool) (written, read int) {
	switch {
	case !cpu.X86.HasAVX2 || len(src) <= wideBytes:
		return 0, 0
	case copying:
		return copyAVX2(&dst[0], &src[0], len(src)-wideBytes, &unescaped)
	}
	return 0, skipAVX2(&src[0], len(src)-wideBytes, &unescaped)
}

// These stop once they have read limit bytes, or sooner.

//go:noescape
func copyAVX2(dst, src *byte, limit int, unescaped *[256]byte) (written, read int)

//go:noescape
func skipAVX2(src *byte, limit int, unescaped *[256]byte) (read int)
