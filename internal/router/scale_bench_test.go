package router_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// BenchmarkLargeFleet times fleet_cost's decisions as the fleet grows, with the offer of the candidates that the gateway
// takes for its telemetry. 64 targets are the baseline.
func BenchmarkLargeFleet(b *testing.B) {
	observed := func(b *testing.B, roles string) *bed {
		bed := splitBed(b, roles)
		bed.offer = new(router.Offer)
		return bed
	}
	for _, n := range []int{64, 256, 512} {
		b.Run(fmt.Sprint("targets=", n), func(b *testing.B) { timeDecisions(b, observed(b, strings.Repeat("b", n)), nil) })
	}
	b.Run("targets=512,split", func(b *testing.B) { timeDecisions(b, observed(b, strings.Repeat("pd", 256)), nil) })
	b.Run("targets=512,peers", func(b *testing.B) {
		timeDecisions(b, observed(b, strings.Repeat("b", 512)).join("a"), newBed(b, policy.FleetCost, 512, nil).join("b"))
	})
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkMemoryHeld weighs a whole router whose caches of 16,384 blocks have been filled three times over, by prompts
// that share their first 1,000 tokens. The smallest fleet is the baseline. Nothing is timed, so nothing is repeated.
func BenchmarkMemoryHeld(b *testing.B) {
	for _, tokens := range []int{2000, 8000} {
		for _, n := range []int{8, 64, 512} {
			b.Run(fmt.Sprintf("prompt=%d,targets=%d", tokens, n), func(b *testing.B) {
				before := liveBytes()
				bed := newBed(b, policy.FleetCost, n, nil)
				for i := range 3 * n * 16384 * 16 / (tokens - 1000) {
					req := bed.request(1, 1000, tokens-1000)
					req.Only, bed.spare = bed.replicas[i%n], req.Prompt.Blocks[:0]
					bed.Done(bed.now, bed.lease(req), router.Succeeded)
				}
				bytes, blocks := liveBytes()-before, float64(bed.blocksHeld())
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(blocks, "blocks")
				b.ReportMetric(bytes/(1<<20), "MiB")
				b.ReportMetric(bytes/blocks, "B/block")
				b.ReportMetric(float64(bed.SharedIndexBytes())/bytes, "estimate/true")
			})
		}
	}
}
