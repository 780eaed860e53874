package jsonview

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// crossBytewise is the plainest statement of crossSimple.
func crossBytewise(src []byte) (text []byte, read int) {
	for ; read < len(src) && src[read] >= ' ' && src[read] != '"'; read++ {
		c := src[read]
		if c == '\\' {
			if read+1 == len(src) || unescaped[src[read+1]] == 0 {
				break
			}
			read++
			c = unescaped[src[read]]
		}
		text = append(text, c)
	}
	return text, read
}

func TestWideAndNarrowCrossingAgreeAndStayInBounds(t *testing.T) {
	parts := rapid.SampledFrom([]string{"a", "é", "\x7f", " !#[]", strings.Repeat("x", 15), strings.Repeat("y", 31), "n", `\n`, `\t`, `\r`, `\\`, `\"`})
	ends := rapid.SampledFrom([]string{"", `"`, `\`, `\u0041`, `\q`, "\x1f", "\x00"})
	rapid.Check(t, func(t *rapid.T) {
		src := []byte(strings.Join(rapid.SliceOfN(parts, 0, 30).Draw(t, "parts"), "") + ends.Draw(t, "end") +
			strings.Repeat("z", rapid.IntRange(0, 40).Draw(t, "after")))
		want, wantRead := crossBytewise(src)
		for _, cross := range []func([]byte, []byte, bool) (int, int){crossSimple, crossNarrow} {
			for copying, room := range map[bool]int{true: len(src), false: 0} {
				dst := make([]byte, room+64)
				written, read := cross(dst[:room], src, copying)
				if read != wantRead || (copying && !bytes.Equal(dst[:written], want)) || !bytes.Equal(dst[room:], make([]byte, 64)) {
					t.Fatalf("copying %v: read %d of %d, wrote %q", copying, read, wantRead, dst)
				}
			}
		}
	})
}
