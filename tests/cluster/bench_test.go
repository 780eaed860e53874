//go:build outside

package cluster_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/tests/rig"
)

// BenchmarkSharingDelay times from before a request is sent to one gateway until another's index has its prompt.
func BenchmarkSharingDelay(b *testing.B) {
	f, random := newFleet(b, 6, engine.Latency{}), rand.New(rand.NewPCG(1, 1))
	all := f.startCluster(3, startStore(b).config())
	var delays []time.Duration
	for n := 0; b.Loop(); n++ {
		time.Sleep(time.Duration(random.IntN(25_000)) * time.Microsecond) // out of step with the exchanges
		from := random.IntN(3)
		to, body, start := all[(from+1+random.IntN(2))%3], chat(1, rig.Words(n, 2000)), time.Now()
		for replica := all[from].serve(body); to.believed(body)[replica] == 0; time.Sleep(time.Millisecond) {
			if time.Since(start) > rig.Patience {
				b.Fatal("a placement was never shared")
			}
		}
		delays = append(delays, time.Since(start))
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	for unit, percent := range map[string]int{"p50-ms": 50, "p99-ms": 99, "max-ms": 100} {
		b.ReportMetric(delays[(len(delays)-1)*percent/100].Seconds()*1000, unit)
	}
}
