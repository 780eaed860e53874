package engine

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func (g *rig) addHeld(name, prompt int) *Request {
	return g.submit(&Request{PromptTokens: prompt, OutputTokens: 1, Blocks: chain(name, prompt/g.config.BlockSize), Hold: true})
}

func (g *rig) addRemote(name, prompt, output int, remote Remote) *Request {
	return g.submit(&Request{PromptTokens: prompt, OutputTokens: output, Blocks: chain(name, prompt/g.config.BlockSize), Remote: remote})
}

func TestHeldBlocksAreUsedUntilReleasedAndCachedAfter(t *testing.T) {
	g := newRig(t, tiny(10))
	r := g.addHeld(1, 30)
	g.drain()
	equal(t, "blocks used", g.Stats().UsedBlocks, 8)
	equal(t, "reset", g.ResetPrefixCache(), false)

	blocked := g.add(2, 20, 1)
	g.runUntil(time.Second)
	equal(t, "tokens of a request that finds no room", blocked.Generated(), 0)
	equal(t, "released", g.Release(r), true)
	equal(t, "released twice", g.Release(r), false)
	equal(t, "blocks cached", g.cached(1), 7)
	g.drain()
	equal(t, "finished once there is room", blocked.Finished(), true)
}

func TestALeaseEndsUnlessItIsRenewed(t *testing.T) {
	g := newRig(t, tiny(10))
	renewed, left := g.addHeld(1, 8), g.addHeld(2, 8)
	g.drain()
	end := g.now + g.config.Transfer.Lease
	equal(t, "renewed in time", g.Renew(renewed, end-1), true)
	equal(t, "held to the end", left.Holding(), true)
	equal(t, "renewed too late", g.Renew(left, end), false)
	equal(t, "blocks used", g.Stats().UsedBlocks, 2)

	whole := g.add(3, 39, 1)
	g.drain()
	if started := whole.Progress().Scheduled - end; started < g.config.Transfer.Lease-1 {
		t.Errorf("a request that needs every block started %v into the second lease", started)
	}
	equal(t, "leases expired", g.Stats().ExpiredLeases, 2)
}

func TestOnlyMissingTokensMoveAndOneRequestAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := DefaultConfig()
		config.Latency.DecodeToken, config.Latency.DecodeSeq = 0, 0
		g, cost := newRig(t, config), config.Transfer
		cached, missing := 16*rapid.IntRange(0, 100).Draw(t, "blocks"), rapid.IntRange(1, 9000).Draw(t, "missing")
		g.add(1, cached+1, 1)
		g.drain()
		start, computed := g.now, g.Stats().ComputedTokens
		first, second := g.addRemote(1, cached+missing, 1, Pulled), g.addRemote(2, 100, 1, Pulled)
		g.step()
		if stats := g.Stats(); stats.Waiting != 2 || stats.Running != 0 {
			t.Fatalf("during the transfers: %+v", stats)
		}
		g.drain()
		want := start + time.Duration(missing)*cost.Token + cost.Fixed
		if p := first.Progress(); p.FirstToken != want || p.CachedTokens != cached || p.TransferredTokens != missing {
			t.Fatalf("%+v, want a first token at %v", p, want)
		}
		if got := second.Progress().FirstToken; got != want+100*cost.Token {
			t.Fatalf("the second transfer ended %v after the first", got-want)
		}
		if got := g.Stats().ComputedTokens - computed; got != 2 || g.cached(1) != (cached+missing)/16 {
			t.Fatalf("%d tokens were computed, and %d blocks are cached", got, g.cached(1))
		}
	})
}

func TestAwaitedKVHoldsBlocksButHoldsUpNobody(t *testing.T) {
	g := newRig(t, tiny(20))
	r := g.addRemote(1, 30, 2, Awaited)
	g.step()
	allocated, _ := g.Transfers()
	equal(t, "announced", slices.Equal(allocated, []*Request{r}), true)
	twin := g.add(1, 30, 1)
	g.runUntil(time.Second)
	equal(t, "the same prompt, computed here, finished", twin.Finished(), true)
	equal(t, "tokens before the KV", r.Generated(), 0)
	equal(t, "blocks used", g.Stats().UsedBlocks, 8)
	g.Supply(r, g.now)
	g.drain()
	equal(t, "finished", r.Finished(), true)
}

func TestRandomTransfersDrainAndLeaveNothingHeld(t *testing.T) {
	var total Stats
	rapid.Check(t, func(t *rapid.T) {
		config := tiny(rapid.IntRange(2, 12).Draw(t, "blocks"))
		config.MaxNumSeqs = rapid.IntRange(1, 6).Draw(t, "seqs")
		config.MaxNumBatchedTokens = config.MaxNumSeqs + rapid.IntRange(0, 30).Draw(t, "budget")
		config.Offload.CPUBlocks, config.Transfer.Lease = rapid.IntRange(0, 30).Draw(t, "CPU blocks"), 50*time.Millisecond
		g := newRig(t, config)
		var all []*Request
		arrivals, aborted := map[*Request]int{}, map[*Request]bool{}
		step := func(*rapid.T) {
			if !g.busy() {
				return
			}
			g.step()
			allocated, arrived := g.Transfers()
			for _, r := range allocated {
				g.Supply(r, g.now)
			}
			for _, r := range arrived {
				arrivals[r]++
			}
		}
		some := func(act func(*Request)) func(*rapid.T) {
			return func(t *rapid.T) {
				if i := rapid.IntRange(0, 2*len(all)).Draw(t, "request"); i < len(all) {
					act(all[i])
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				prompt := rapid.IntRange(1, config.MaxModelLen-1).Draw(t, "prompt")
				all = append(all, g.submit(&Request{
					PromptTokens: prompt, OutputTokens: rapid.IntRange(1, config.MaxModelLen-prompt).Draw(t, "output"),
					Blocks: chain(rapid.IntRange(1, 3).Draw(t, "chain"), prompt/config.BlockSize),
					Hold:   rapid.Bool().Draw(t, "hold"), Remote: Remote(rapid.Uint8Max(2).Draw(t, "remote")),
				}))
			},
			"step":    step,
			"release": some(func(r *Request) { g.Release(r) }),
			"renew":   some(func(r *Request) { g.Renew(r, g.now) }),
			"abort":   some(func(r *Request) { aborted[r] = true; g.Abort(r) }),
		})
		for steps := 0; g.busy(); steps++ {
			if step(t); steps > 100_000 {
				t.Fatalf("the engine never drains: %+v", g.Stats())
			}
		}
		g.Expire(g.now + config.Transfer.Lease)
		for _, r := range all {
			if !aborted[r] && (!r.Finished() || arrivals[r] != min(int(r.Remote), 1)) {
				t.Fatalf("%+v had its KV arrive %d times", r, arrivals[r])
			}
		}
		stats := g.Stats()
		if stats.UsedBlocks != 0 || stats.Holding != 0 || stats.Finished+stats.Aborted != int64(len(all)) {
			t.Fatalf("after %d requests: %+v", len(all), stats)
		}
		total.ExpiredLeases += stats.ExpiredLeases
		total.TransferredTokens += stats.TransferredTokens
		total.Preemptions += stats.Preemptions
	})
	if total.ExpiredLeases == 0 || total.TransferredTokens == 0 || total.Preemptions == 0 {
		t.Errorf("the schedules missed a case: %+v", total)
	}
}
