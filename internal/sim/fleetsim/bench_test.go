package fleetsim_test

import (
	"testing"

	"github.com/inferrail/inferrail/internal/router/policy"
)

// BenchmarkCaches shows what the exact index and a CPU tier add to the time that a simulation takes.
func BenchmarkCaches(b *testing.B) {
	requests := traffic(b, "w3", 5, 3000)
	for _, c := range []struct {
		name  string
		exact bool
		cpu   int
	}{{"baseline", false, 0}, {"exact", true, 0}, {"tier", false, 16384}, {"exact+tier", true, 16384}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				run(b, cached(policy.FleetCost, c.exact, c.cpu, 0), requests)
			}
		})
	}
}
