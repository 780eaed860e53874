package events_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestEachTierIsMirrored(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]option{
		"placeholders": {withTiers(400, 700)},
		"described":    {withTiers(400, 700), func(c *simserver.Config) { c.KVEvents.SelfDescribing = true }},
		"SGLang":       {withTiers(400, 0), asRelease("sglang-0.5.20")},
		"large blocks": {withTiers(100, 175), withBlocks(64, 64)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, g := followed(t, options...)
			prompts, fromBelow := texts(0, 90, 12), 0
			for i := range 270 {
				if r := prompts[i*i/7%90]; i%30 != 0 {
					e.send(0, r)
				} else {
					g.mirrorsAll(r)
					held, a := e.cache(0).match(r), g.send(r)
					rig.Equal(t, "the prediction", a.predicted, a.cached)
					fromBelow += held.CPU + held.Disk
				}
			}
			g.mirrorsAll(prompts...)
			if fromBelow == 0 {
				t.Error("no prediction was of a lower tier")
			}
		})
	}
}

func TestTiersArePricedByBothCostPolicies(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"fleet_cost", "cost_model"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			const tokens = 100 * block
			cold, disk, cpu, gpu := startEngine(t), startEngine(t, withTiers(300, 2000)), startEngine(t, withTiers(2000, 0)), startEngine(t)
			prompts := texts(0, 4, 100)
			for _, e := range []*engine{disk, cpu} {
				e.send(0, prompts...)
				e.send(0, texts(100, 4, 100)...)
			}
			gpu.send(0, prompts[0])
			start := func(adjust func(*config.CostModel), engines ...*engine) *gateway {
				g := startGateway(t, func(c *config.Config) {
					c.Routing.DefaultPolicy = policy
					adjust(&c.Routing.CostModel)
				}, engines...)
				g.mirrorsAll(prompts...)
				return g
			}
			asItIs, prices := func(*config.CostModel) {}, config.Default().Routing.CostModel

			x := start(asItIs, cold, disk, cpu, gpu).explain(prompts[0])
			rig.Equal(t, "the winner", x.Winner, "r3")
			for i, want := range []struct {
				match
				load float64
			}{{}, {match{Disk: tokens}, tokens * prices.DiskLoadTokenSecs}, {match{CPU: tokens}, tokens * prices.CPULoadTokenSecs}, {match: match{GPU: tokens}}} {
				if got := x.Replicas[i]; got.match != want.match || math.Abs(got.Estimate.Tier-want.load) > 1e-5 {
					t.Errorf("target %d: got %+v, want %+v", i, got, want)
				}
			}

			// A disk that is slower than recomputing is priced as no hit at all.
			x = start(func(c *config.CostModel) { c.DiskLoadTokenSecs = 0.01 }, cold, disk).explain(prompts[0])
			rig.Equal(t, "the estimate with a slow disk", x.Replicas[1].Estimate, x.Replicas[0].Estimate)

			a := start(asItIs, cold, disk, cpu).send(prompts[1])
			rig.Equal(t, "with a CPU hit on offer", fmt.Sprint(a.replica, a.predicted, a.cached), fmt.Sprint("r2", tokens, tokens))
			a = start(asItIs, cold, disk).send(prompts[2])
			rig.Equal(t, "with a disk hit on offer", fmt.Sprint(a.replica, a.predicted, a.cached), fmt.Sprint("r1", tokens, tokens))
		})
	}
}

func TestLMCacheChunksAreUnderstood(t *testing.T) {
	t.Parallel()
	s := startScript(t)
	g, r := s.follow(nil), text(1, 40)
	// It has hashes of its own, one for each chunk of 256 tokens and a last one that is shorter, and names no group.
	chunk := func(id uint64, from, to int) kvevent.Event {
		return kvevent.Event{
			Type: kvevent.Stored, Medium: "cpu", Group: -1, NoExtraKeys: true, Hashes: []uint64{id}, Parent: id - 1, HasParent: from > 0,
			Tokens: r.tokens[from:to], BlockSize: to - from,
		}
	}
	s.say(stored("GPU", r, block, 1), chunk(901, 0, 256), chunk(902, 256, 512), chunk(903, 512, 641))
	g.believes(0, r, match{GPU: 640})
	s.say(removed("GPU", ids(4, 37)...))
	g.believes(0, r, match{GPU: 48, CPU: 464})
	s.say(removed("GPU", ids(1, 3)...))
	g.believes(0, r, match{CPU: 512})
	g.await(0, "to be exact", isExact)
}

func TestLMCacheChunksSmallerThanABlockHarmNothing(t *testing.T) {
	t.Parallel()
	s := startScript(t)
	g, r, short := s.follow(nil), text(1, 2), request{tokens: text(2, 1).tokens[:8]}
	s.say(stored("GPU", r, block, 1), inGroup(-1, "", stored("cpu", short, 8, 900)))
	g.believes(0, r, match{GPU: 32})
	s.say(removed("GPU", 2))
	g.believes(0, r, match{GPU: 16})
}

// The blocks of a hybrid model, which its engine enlarges at startup.
const large = 768

func TestAHybridModelResumesOnlyWhereAllGroupsCan(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]option{
		"by its metrics": {withBlocks(50, large)},
		"by its events":  {withBlocks(50, large), withFault(simserver.NoMetrics)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startScript(t, options...)
			g, r := s.follow(nil), text(1, 4*large/block)
			// A Mamba group skips blocks: its tokens span the whole range, and its hashes do not.
			mamba := func(group int, ids ...uint64) kvevent.Event {
				e := inGroup(group, "mamba", stored("GPU", r, large, 1))
				e.Hashes = ids
				return e
			}
			s.say(mamba(0, 2, 4), mamba(1, 2, 3, 4), inGroup(2, "full_attention", stored("GPU", r, large, 1)))
			g.believes(0, r, match{GPU: 4 * large})
			g.await(0, "to learn the block size", func(t target) bool { return isExact(t) && t.BlockSize == large && t.Blocks == 4 })
			g.believes(0, request{tokens: r.tokens[:4*large-100]}, match{GPU: 2 * large})
			g.believes(0, request{tokens: r.tokens[:2*large-100]}, match{})

			s.say(inGroup(0, "", removed("GPU", 4)))
			g.believes(0, r, match{GPU: 2 * large})
			rig.Equal(t, "blocks of full attention", g.index()[0].Blocks, 4)
			s.say(inGroup(2, "", removed("GPU", 2)))
			g.believes(0, r, match{})
		})
	}
}

func TestASlidingWindowNeedsAllOfItsBlocks(t *testing.T) {
	t.Parallel()
	s := startScript(t)
	g, r := s.follow(nil), text(1, 10)
	window := inGroup(1, "sliding_window", stored("GPU", r, block, 1))
	window.Window = 3*block + 1
	s.say(stored("GPU", r, block, 1), window)
	g.believes(0, r, match{GPU: 10 * block})
	s.say(inGroup(1, "", removed("GPU", 1, 2, 8)))
	g.believes(0, r, match{GPU: 7 * block})
	s.say(inGroup(1, "", removed("GPU", 5)))
	g.believes(0, r, match{})
}

func TestCopiesAreCountedAndACPUCopyOutlivesTheGPUs(t *testing.T) {
	t.Parallel()
	s := startScript(t, withBlocks(50, large))
	g, r := s.follow(nil), text(1, 2*large/block)
	s.say(stored("GPU", r, large, 1), stored("GPU", r, large, 1), placeholder("CPU", 1))
	s.say(removed("GPU", 2), removed("GPU", 1))
	g.await(0, "to apply both batches", func(t target) bool { return t.Events.Batches == 2 && t.CPUBlocks == 1 })
	s.say(stored("GPU", text(2, large/block), large, 50))
	g.believes(0, text(2, large/block), match{GPU: large})
	rig.Equal(t, "with one of two copies left", g.explain(r).Replicas[0].match, match{GPU: 2 * large})
	s.say(removed("GPU", 2), removed("GPU", 1))
	g.believes(0, r, match{CPU: large})
	s.say(placeholder("STORAGE", 2)) // a copy may be complete only after the GPU has let go
	g.believes(0, r, match{CPU: large, Disk: large})
	s.say(removed("CPU", 1))
	g.believes(0, r, match{})
}

func TestAStrangeEventCorruptsNothingElse(t *testing.T) {
	t.Parallel()
	s := startScript(t)
	g, kept, other := s.follow(nil), text(1, 10), text(2, 4)
	s.say(stored("GPU", kept, block, 1))
	edited := func(edit func(*kvevent.Event)) kvevent.Event {
		e := stored("GPU", other, block, 100)
		edit(&e)
		return e
	}
	for i, strange := range []kvevent.Event{
		edited(func(e *kvevent.Event) { e.Tokens = e.Tokens[:21] }),
		edited(func(e *kvevent.Event) { e.Tokens = nil }),
		edited(func(e *kvevent.Event) { e.Hashes = nil }),
		edited(func(e *kvevent.Event) { e.BlockSize = 0 }),
		edited(func(e *kvevent.Event) { e.BlockSize, e.Tokens = 7, e.Tokens[:28] }),
		edited(func(e *kvevent.Event) { e.Medium = "TAPE" }),
		edited(func(e *kvevent.Event) { e.Remote = true }),
		edited(func(e *kvevent.Event) { e.Group = 1 << 20 }),
		edited(func(e *kvevent.Event) { e.Group, e.GroupKind = 5, "cross_attention" }),
		edited(func(e *kvevent.Event) { e.Parent, e.HasParent = 999, true }),
		// With --prefix-match-unit, a small unit inside a block, whose parent was never announced.
		edited(func(e *kvevent.Event) { e.Parent, e.HasParent, e.BlockSize, e.Tokens = 999, true, 4, e.Tokens[:16] }),
		placeholder("CPU", 999),
		removed("GPU", 999),
		removed("CPU", 1),
		removed("TAPE", 1),
		inGroup(5, "", removed("GPU", 1)),
		inGroup(6, "", removed("GPU", 1)),
	} {
		marker := text(1000+i, 1)
		s.say(strange, stored("GPU", marker, block, uint64(1000+i)))
		g.believes(0, marker, match{GPU: block})
		target := g.index()[0]
		got := fmt.Sprint(target.Mode, target.Blocks, target.CPUBlocks, g.explain(kept).Replicas[0].match, g.explain(other).Replicas[0].match)
		rig.Equal(t, fmt.Sprintf("after %+v", strange), got, fmt.Sprint("exact", 11+i, 0, match{GPU: 10 * block}, match{}))
	}
}
