package plan

import (
	"fmt"
	"testing"
)

// Ten times the trace should cost about ten times as much.
func BenchmarkTraceLength(b *testing.B) {
	for _, requests := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(requests), func(b *testing.B) {
			q := question(b, requests, shared)
			b.ReportAllocs()
			for b.Loop() {
				mustRun(b, q)
			}
		})
	}
}
