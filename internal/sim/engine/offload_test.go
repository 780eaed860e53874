package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// tiered is tiny with this many blocks in each tier.
func tiered(gpu, cpu, disk int) Config {
	config := tiny(gpu)
	config.Offload.CPUBlocks, config.Offload.DiskBlocks = cpu, disk
	return config
}

// serve runs one request on an idle engine.
func (g *rig) serve(name, prompt, output int) Progress {
	r := g.add(name, prompt, output)
	g.drain()
	return r.Progress()
}

func TestTiersThatCannotWorkAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"needs a CPU tier":         func(c *Config) { c.Offload.CPUBlocks = 0 },
		"needs prefix caching":     func(c *Config) { c.PrefixCaching = false },
		"disk tier must have":      func(c *Config) { c.Offload.DiskBlocks = -1 },
		"token from the CPU tier ": func(c *Config) { c.Offload.CPULoadToken = time.Hour },
	} {
		config := tiered(4, 8, 16)
		change(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAHitIsLoadedFromEachTierAtItsPrice(t *testing.T) {
	config := tiered(8, 9, 30)
	config.Events = true
	g := newRig(t, config)
	g.serve(1, 25, 1)
	g.serve(2, 25, 1) // leaves one block of the first on the GPU, and three on the CPU
	r := g.add(1, 25, 1)
	g.step()
	equal(t, "as the load begins", g.told(), "-gpu 2:5; -gpu 2:4; -gpu 2:3; -gpu 2:2; -cpu 1:0 2:5 2:4; +cpu 1:3 1:4 1:5")
	g.drain()
	p, stats := r.Progress(), g.Stats()
	equal(t, "cached tokens", p.CachedTokens, 24)
	equal(t, "hits by tier", [3]int64{stats.PrefixHitTokens, stats.CPUHitTokens, stats.DiskHitTokens}, [3]int64{4, 8, 12})
	equal(t, "TTFT", p.FirstToken-p.Arrived, 8*DefaultCPULoadToken+12*DefaultDiskLoadToken+config.Latency.Prefill(1, 24))
	equal(t, "as it ends", g.told(), "+gpu 1:1 1:2 1:3 1:4 1:5; -gpu 2:1")
}

func TestOnlyPromptsAreOffloadedUnlessAsked(t *testing.T) {
	for outputs, want := range map[bool]int{false: 2, true: 4} {
		config := tiered(8, 20, 0)
		config.Offload.Outputs = outputs
		g := newRig(t, config)
		g.serve(1, 9, 8)
		g.ResetPrefixCache()
		equal(t, "blocks on the CPU", len(g.Held(kv.CPU)), want)
		equal(t, "cached tokens", g.serve(1, 20, 1).CachedTokens, 4*want)
	}
}

func TestALoadHoldsUpOnlyThoseThatWantItsBlocks(t *testing.T) {
	config := tiered(20, 40, 0)
	config.Offload.CPULoadToken = 10 * time.Millisecond
	g := newRig(t, config)
	g.serve(1, 17, 1)
	g.serve(2, 9, 1)
	g.ResetPrefixCache()
	start := g.now
	first, twin, second := g.add(1, 17, 1), g.add(1, 17, 1), g.add(2, 9, 1)
	g.runUntil(start + 50*time.Millisecond)
	equal(t, "waiting, and blocks in use", [2]int{g.Stats().Waiting, g.Stats().UsedBlocks}, [2]int{3, 6})
	equal(t, "a reset", g.ResetPrefixCache(), false)
	cold := g.add(3, 9, 1)
	g.drain()
	equal(t, "the cold one's start", cold.Progress().Scheduled, start+50*time.Millisecond)
	equal(t, "the first's start", first.Progress().Scheduled, start+160*time.Millisecond)
	equal(t, "the twin's start", twin.Progress().Scheduled, start+160*time.Millisecond)
	equal(t, "the second load's end", second.Progress().Scheduled, start+240*time.Millisecond)
	equal(t, "tokens loaded", g.Stats().CPUHitTokens, 16+8)
}

func TestAnAbortedLoadCachesNothing(t *testing.T) {
	g := newRig(t, tiered(20, 40, 0))
	g.serve(1, 17, 1)
	g.ResetPrefixCache()
	r := g.add(1, 17, 1)
	g.step()
	g.Abort(r)
	equal(t, "blocks used, cached and waiting", [3]int{g.Stats().UsedBlocks, g.cached(1), g.Stats().Waiting}, [3]int{})
}
