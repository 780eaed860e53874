package engine

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// BenchmarkTraffic simulates requests of 5,000 shared tokens, 50 to 500 of their own and 16 to 64 of output. The
// baseline only looks the same blocks up in a Go map.
func BenchmarkTraffic(b *testing.B) {
	const shared = 5000
	prompts := make([][]kv.Hash, 256)
	for i := range prompts {
		prompts[i] = kv.AppendBlocks(nil, kv.Hash{Lo: uint64(i)}, make([]uint32, shared), 16)
	}
	b.Run("baseline", func(b *testing.B) {
		blocks := map[kv.Hash]int{}
		for i := 0; b.Loop(); i++ {
			for _, h := range prompts[i%8] {
				blocks[h]++
			}
		}
	})
	for _, c := range []struct {
		name    string
		prompts int
		gap     time.Duration
	}{{"warm", 8, 80 * time.Millisecond}, {"cold", 256, 800 * time.Millisecond}} {
		b.Run(c.name, func(b *testing.B) {
			e, err := New(DefaultConfig())
			if err != nil {
				b.Fatal(err)
			}
			random := rand.New(rand.NewPCG(1, 2))
			var at, now time.Duration
			b.ReportAllocs()
			for b.Loop() {
				at += time.Duration(random.ExpFloat64() * float64(c.gap))
				for now < at {
					end, ok := e.BeginStep(now)
					if !ok {
						break
					}
					e.EndStep()
					now = end
				}
				r := &Request{PromptTokens: shared + 50 + random.IntN(451), OutputTokens: 16 + random.IntN(49), Blocks: prompts[random.IntN(c.prompts)]}
				if err := e.Add(r, at); err != nil {
					b.Fatal(err)
				}
			}
			stats := e.Stats()
			b.ReportMetric(float64(stats.Finished)/b.Elapsed().Seconds(), "requests/s")
			b.ReportMetric(float64(stats.PrefixHitTokens)/float64(stats.PrefixQueryTokens), "hit-rate")
		})
	}
}
