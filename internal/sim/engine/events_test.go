package engine

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
)

// told writes the last batch as "+gpu 1:0 1:1; -cpu 2:3", where 2:3 is block 3 of chain 2.
func (g *rig) told() string {
	var events []string
	for _, e := range g.Events() {
		words := string("+-!"[e.Kind]) + []string{"gpu", "cpu", "disk"}[e.Tier]
		for _, h := range e.Blocks {
			words += fmt.Sprintf(" %d:%d", h.Hi, h.Lo)
		}
		events = append(events, words)
	}
	return strings.Join(events, "; ")
}

func TestEventsComeInVLLMsOrder(t *testing.T) {
	config := tiny(5)
	config.Events = true
	g := newRig(t, config)
	g.add(1, 11, 2)
	g.step()
	equal(t, "a prompt", g.told(), "+gpu 1:0 1:1")
	g.step()
	equal(t, "a generated block", g.told(), "+gpu 1:2")
	g.add(1, 12, 1)
	g.step()
	equal(t, "a second copy", g.told(), "+gpu 1:2")
	g.add(2, 13, 2)
	g.step()
	equal(t, "reuse", g.told(), "-gpu 1:2; -gpu 1:2; -gpu 1:1; +gpu 2:0 2:1 2:2")
	g.step()
	equal(t, "a step that fills no block", g.told(), "")
	g.ResetPrefixCache()
	g.ResetPrefixCache()
	equal(t, "after a reset", g.told(), "")
	g.add(2, 4, 1)
	g.step()
	equal(t, "the step after it", g.told(), "!gpu; +gpu 2:0")
}

func TestNothingIsCollectedUnlessAsked(t *testing.T) {
	g := newRig(t, tiered(4, 8, 16))
	for name := range 9 {
		g.add(name%3, 13, 2)
		g.drain()
		g.ResetPrefixCache()
	}
	equal(t, "events", len(g.Events())+cap(g.pending.gpu)+cap(g.pending.lower)+cap(g.pending.hashes), 0)
}

// mirror counts the copies of each block in each tier, from events alone.
type mirror [3]map[kv.Hash]int

func (m *mirror) apply(t *rapid.T, e Event) {
	if e.Kind == kv.Cleared {
		clear(m[kv.GPU])
	}
	if e.Kind == kv.Stored && e.First > 0 && e.Parent != e.Request.blockHash(e.First-1) {
		t.Fatalf("a store has the wrong parent: %+v", e)
	}
	for i, h := range e.Blocks {
		switch copies := m[e.Tier][h]; {
		case e.Kind == kv.Stored && h != e.Request.blockHash(e.First+i):
			t.Fatalf("a store is not of its request's blocks: %+v", e)
		case e.Kind == kv.Stored && (e.Tier == kv.GPU || copies == 0):
			m[e.Tier][h]++
		case e.Kind == kv.Stored || copies == 0:
			t.Fatalf("%+v, with %d copies of block %d", e, copies, i)
		case copies == 1:
			delete(m[e.Tier], h)
		default:
			m[e.Tier][h]--
		}
	}
}

func TestAMirrorBuiltFromEventsEqualsTheCache(t *testing.T) {
	seen := map[string]int64{}
	rapid.Check(t, func(t *rapid.T) {
		config := tiered(rapid.IntRange(2, 12).Draw(t, "blocks"), rapid.IntRange(0, 16).Draw(t, "cpu"), 0)
		if config.Offload.CPUBlocks > 0 {
			config.Offload.DiskBlocks = rapid.IntRange(0, 40).Draw(t, "disk")
		}
		config.Offload.CPULoadToken = time.Duration(rapid.IntRange(0, 300).Draw(t, "load")) * time.Microsecond
		config.Offload.Outputs, config.Events = rapid.Bool().Draw(t, "outputs"), true
		config.MaxNumSeqs = rapid.IntRange(1, 6).Draw(t, "seqs")
		config.MaxNumBatchedTokens = config.MaxNumSeqs + rapid.IntRange(0, 30).Draw(t, "budget")
		g, m := newRig(t, config), mirror{{}, {}, {}}
		var all []*Request
		advance := func(t *rapid.T) {
			if !g.stepping {
				end, _ := g.BeginStep(g.now)
				g.now = max(g.now, end)
				return
			}
			g.EndStep()
			for _, e := range g.Events() {
				m.apply(t, e)
				seen[fmt.Sprint("kind ", e.Kind, " in tier ", e.Tier)]++
			}
			for tier := range m {
				held := map[kv.Hash]int{}
				for _, h := range g.Held(kv.Tier(tier)) {
					held[h]++
				}
				if !maps.Equal(held, m[tier]) {
					t.Fatalf("tier %d holds %v, and its mirror %v", tier, held, m[tier])
				}
			}
		}
		drain := func(t *rapid.T) {
			for steps := 0; g.busy() || g.stepping; steps++ {
				if advance(t); steps > 100_000 {
					t.Fatalf("the engine never drains: %+v", g.Stats())
				}
			}
		}
		add := func(t *rapid.T) {
			prompt := rapid.IntRange(1, config.MaxModelLen-1).Draw(t, "prompt")
			output := rapid.IntRange(1, config.MaxModelLen-prompt).Draw(t, "output")
			blocks := chain(rapid.IntRange(1, 4).Draw(t, "chain"), config.NumBlocks-rapid.IntRange(0, config.NumBlocks).Draw(t, "unnamed"))
			all = append(all, g.submit(&Request{PromptTokens: prompt, OutputTokens: output, Blocks: blocks}))
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add, "add more": add, "advance": advance, "drain": drain,
			"abort": func(t *rapid.T) {
				if len(all) > 0 {
					g.Abort(all[len(all)-1-rapid.IntRange(0, len(all)-1).Draw(t, "request")])
				}
			},
			"reset": func(*rapid.T) { g.ResetPrefixCache() },
		})
		drain(t)
		stats := g.Stats()
		if stats.UsedBlocks != 0 || stats.Finished+stats.Aborted != int64(len(all)) {
			t.Fatalf("after %d requests: %+v", len(all), stats)
		}
		seen["preemptions"] += stats.Preemptions
		seen["aborts"] += stats.Aborted
		seen["CPU hits"] += stats.CPUHitTokens
		seen["disk hits"] += stats.DiskHitTokens
	})
	maps.DeleteFunc(seen, func(_ string, n int64) bool { return n == 0 })
	if len(seen) != 7+4 {
		t.Errorf("the schedules reached only %v", seen)
	}
}
