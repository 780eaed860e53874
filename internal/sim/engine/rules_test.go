package engine

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestConfigsThatCannotWorkAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"--num-gpu-blocks-override to 2049": func(c *Config) { c.NumBlocks = 2048 }, // one is reserved
		"at least --max-num-seqs":           func(c *Config) { c.MaxNumBatchedTokens = 255 },
		"--block-size must be":              func(c *Config) { c.BlockSize = 0 },
		"--decode-token-ms":                 func(c *Config) { c.Latency.DecodeToken = -1 },
		"--prefill-pair-ns":                 func(c *Config) { c.Latency.PrefillPairNanos = math.NaN() },
	} {
		config := DefaultConfig()
		change(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestRequestsThatCannotFinishAreRefused(t *testing.T) {
	g := newRig(t, tiny(4))
	added := g.add(1, 15, 1)
	for _, r := range []*Request{added, {PromptTokens: 15, OutputTokens: 2}, {PromptTokens: 1}, {OutputTokens: 1}, {PromptTokens: 1, OutputTokens: math.MaxInt}} {
		if g.Add(r, 0) == nil {
			t.Errorf("added %d + %d tokens", r.PromptTokens, r.OutputTokens)
		}
	}
	equal(t, "waiting", g.Stats().Waiting, 1)
}

func TestAFullyCachedPromptRecomputesItsLastBlock(t *testing.T) {
	for prompt, want := range map[int]int{4: 0, 5: 4, 16: 12, 17: 16} {
		g := newRig(t, tiny(20))
		g.add(1, 40, 1)
		g.drain()
		r := g.add(1, prompt, 1)
		equal(t, "step", g.step(), g.config.Latency.Prefill(prompt-want, want))
		equal(t, "cached tokens", r.Progress().CachedTokens, want)
	}
}

func TestBlocksAreHitInTheStepThatComputesThemAndCostNoBudget(t *testing.T) {
	config := tiny(20)
	config.MaxNumSeqs, config.MaxNumBatchedTokens = 2, 18
	g := newRig(t, config)
	g.add(1, 17, 5)
	second := g.add(1, 17, 5)
	g.step()
	equal(t, "cached tokens", second.Progress().CachedTokens, 16)
	equal(t, "generated", second.Generated(), 1)
	equal(t, "blocks, the shared ones once", g.Stats().UsedBlocks, 4+2)
}

func TestTheLastTokenLeavesNoKV(t *testing.T) {
	for output, want := range map[int]int{2: 1, 3: 2} {
		g := newRig(t, tiny(20))
		g.add(1, 6, output)
		g.drain()
		equal(t, "blocks left", g.cached(1), want)
	}
}

func TestEvictionSpendsUnhashedBlocksThenTheOldestTail(t *testing.T) {
	g := newRig(t, tiny(8))
	for name := 1; name <= 2; name++ {
		g.add(name, 13, 1) // three full blocks and one that is not
		g.drain()
	}
	g.add(3, 8, 1)
	g.drain()
	equal(t, "after the two unhashed blocks", [2]int{g.cached(1), g.cached(2)}, [2]int{3, 3})
	g.add(4, 8, 1)
	g.drain()
	equal(t, "after two more", [2]int{g.cached(1), g.cached(2)}, [2]int{1, 3})
}

func TestAdmissionNeedsRoomForTheWholePrompt(t *testing.T) {
	config := tiny(10)
	config.MaxNumSeqs, config.MaxNumBatchedTokens = 4, 16
	g := newRig(t, config)
	first := g.add(1, 9, 3)
	g.add(2, 29, 1) // its first chunk would fit in the 7 free blocks, but it needs 8
	g.add(3, 1, 1)  // this would fit, but is behind
	for !first.Finished() {
		g.step()
		equal(t, "waiting", g.Stats().Waiting, 2)
	}
	g.step()
	equal(t, "blocks taken for the first chunk", g.Stats().UsedBlocks, 4)
	equal(t, "preemptions", g.Stats().Preemptions, 0)
}

func TestHitsOnTheFreeListCountAgainstIt(t *testing.T) {
	g := newRig(t, tiny(10))
	g.add(1, 24, 1)
	g.drain()
	g.add(2, 13, 3) // leaves 6 free blocks, which are all hits
	g.add(1, 25, 1)
	g.step()
	equal(t, "waiting", g.Stats().Waiting, 1)
}

func TestPreemptionSendsTheNewestToTheFrontOfTheQueue(t *testing.T) {
	g := newRig(t, tiny(6))
	oldest := g.add(1, 4, 8)
	newest := g.add(2, 17, 4) // holds 5 blocks, of which 4 are full
	g.step()
	late := g.add(3, 1, 1)
	g.step()
	equal(t, "the oldest's tokens", oldest.Generated(), 2)
	equal(t, "the newest's progress", [2]int{newest.Generated(), newest.Progress().Preemptions}, [2]int{1, 1})
	equal(t, "front of the queue", g.waiting.head, newest)
	g.drain()
	equal(t, "the late one waited for it", late.Progress().Scheduled, oldest.Progress().LastToken)
	equal(t, "its hit on resuming", newest.hit, 12)
	equal(t, "its cached tokens", newest.Progress().CachedTokens, 0)
	stats := g.Stats()
	equal(t, "queries and hits leave out the resumption", [2]int64{stats.PrefixQueryTokens, stats.PrefixHitTokens}, [2]int64{4 + 17 + 1, 0})
}

func TestAStepThatPreemptedLeavesOutEvenWhatFits(t *testing.T) {
	g := newRig(t, tiny(5))
	g.add(1, 8, 8)
	victim := g.add(1, 8, 8) // it computes its own copies of blocks that it can share on resuming
	for victim.Progress().Preemptions == 0 && g.busy() {
		g.step()
	}
	equal(t, "preemptions", victim.Progress().Preemptions, 1)
	equal(t, "state after the step", victim.state, waiting)
	g.step()
	equal(t, "state a step later, with no block freed", victim.state, running)
}

func TestAbortsWaitForTheStepOnlyIfRunning(t *testing.T) {
	config := tiny(20)
	config.MaxNumSeqs = 1
	g := newRig(t, config)
	started, queued := g.add(1, 9, 1), g.add(2, 9, 1)
	g.BeginStep(0)
	for range 2 {
		g.Abort(started)
		g.Abort(queued)
	}
	equal(t, "during the step", g.Stats(), Stats{Running: 1, UsedBlocks: 3, Aborted: 2, PrefixQueryTokens: 9, ComputedTokens: 9})
	equal(t, "a reset", g.ResetPrefixCache(), false)
	equal(t, "tokens", len(g.EndStep()), 0)
	equal(t, "after it", g.Stats(), Stats{Aborted: 2, PrefixQueryTokens: 9, ComputedTokens: 9})
	equal(t, "blocks left", g.cached(1), 2)
	equal(t, "a reset", g.ResetPrefixCache(), true)
	equal(t, "blocks left", g.cached(1), 0)
}

func TestNothingIsKeptWithoutPrefixCaching(t *testing.T) {
	config := tiny(20)
	config.PrefixCaching = false
	g := newRig(t, config)
	g.add(1, 17, 2)
	second := g.add(1, 17, 2)
	g.drain()
	equal(t, "cached tokens", second.Progress().CachedTokens, 0)
	equal(t, "queries", g.Stats().PrefixQueryTokens, 0)
}

func TestUnnamedBlocksFillTheCacheButAreNotShared(t *testing.T) {
	g := newRig(t, tiny(8))
	g.add(1, 16, 1)
	g.drain()
	for range 2 {
		r := g.submit(&Request{PromptTokens: 12, OutputTokens: 1})
		g.drain()
		equal(t, "cached tokens", r.Progress().CachedTokens, 0)
	}
	equal(t, "blocks left of the first", g.cached(1), 2)
}

func TestALateDriverKeepsAnExactTimeline(t *testing.T) {
	g := newRig(t, DefaultConfig())
	prefill := g.config.Latency.Prefill(100, 0)
	g.now = time.Second
	first := g.add(1, 100, 10)
	g.now += prefill + 30*time.Millisecond
	second := g.add(2, 100, 1)
	for _, ok := g.BeginStep(0); ok; _, ok = g.BeginStep(0) {
		g.EndStep()
	}
	equal(t, "first token", first.Progress().FirstToken, time.Second+prefill)
	equal(t, "the second's first step", second.Progress().Scheduled, time.Second+prefill+40*time.Millisecond)
}
