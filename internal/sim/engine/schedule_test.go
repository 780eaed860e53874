package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// checkAccounts compares the engine's state with what its requests imply.
func checkAccounts(t *rapid.T, e *Engine) {
	if len(e.running) > e.config.MaxNumSeqs {
		t.Fatalf("%d requests run, over the cap of %d", len(e.running), e.config.MaxNumSeqs)
	}
	refs, order := map[blockID]int32{}, []uint64{}
	for _, r := range e.running {
		order = append(order, r.serial)
		if len(r.held) != e.config.blocksFor(r.computed) {
			t.Fatalf("%d blocks hold %d tokens", len(r.held), r.computed)
		}
		for i, id := range r.held {
			refs[id]++
			b, full := e.pool.blocks[id], e.config.PrefixCaching && (i+1)*e.config.BlockSize <= r.computed
			if full != (b.chain != unhashed) || full && b.hash != r.blockHash(i) {
				t.Fatalf("block %d of a request with %d tokens computed is %+v", i, r.computed, b)
			}
		}
	}
	for r := e.waiting.head; r != nil; r = r.next {
		order = append(order, r.serial)
	}
	if !slices.IsSorted(order) || len(order) != len(e.running)+e.waiting.len {
		t.Fatalf("%d running and then %d waiting requests arrived in the order %v", len(e.running), e.waiting.len, order)
	}
	for id, b := range e.pool.blocks {
		if b.refs != refs[blockID(id)] {
			t.Fatalf("block %d has %d references from %d holders", id, b.refs, refs[blockID(id)])
		}
	}
	if e.pool.used() != len(refs) {
		t.Fatalf("%d blocks are counted as used, of %d held", e.pool.used(), len(refs))
	}
}

func TestRandomSchedulesKeepOrderLimitsAndAccounts(t *testing.T) {
	var preemptions, hits, aborts int64
	rapid.Check(t, func(t *rapid.T) {
		config := tiny(rapid.IntRange(2, 12).Draw(t, "blocks"))
		config.MaxNumSeqs = rapid.IntRange(1, 6).Draw(t, "seqs")
		config.MaxNumBatchedTokens = config.MaxNumSeqs + rapid.IntRange(0, 30).Draw(t, "budget")
		config.PrefixCaching = rapid.IntRange(0, 4).Draw(t, "caching") < 4
		g := newRig(t, config)
		var all []*Request
		tokens, aborted := map[*Request]int{}, map[*Request]bool{}
		advance := func(t *rapid.T) {
			if g.stepping {
				for _, r := range g.EndStep() {
					if tokens[r]++; aborted[r] {
						t.Fatalf("an aborted request got a token")
					}
				}
				return
			}
			before, busy := g.Stats(), g.busy()
			end, ok := g.BeginStep(g.now)
			computed := g.Stats().ComputedTokens - before.ComputedTokens
			if ok != busy || ok && (end <= g.now || computed < 1 || computed > int64(config.MaxNumBatchedTokens)) {
				t.Fatalf("busy %v, stepped %v, from %v to %v with %d tokens", busy, ok, g.now, end, computed)
			}
			g.now = max(g.now, end)
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				prompt := rapid.IntRange(1, config.MaxModelLen-1).Draw(t, "prompt")
				output := rapid.IntRange(1, config.MaxModelLen-prompt).Draw(t, "output")
				blocks := chain(rapid.IntRange(1, 3).Draw(t, "chain"), rapid.IntRange(0, config.NumBlocks).Draw(t, "named"))
				all = append(all, g.submit(&Request{PromptTokens: prompt, OutputTokens: output, Blocks: blocks}))
			},
			"advance": advance,
			"abort": func(t *rapid.T) {
				if i := rapid.IntRange(0, 3*len(all)).Draw(t, "request"); i < len(all) {
					aborted[all[i]] = !all[i].Finished()
					g.Abort(all[i])
				}
			},
			"": func(t *rapid.T) { checkAccounts(t, g.Engine) },
		})
		for steps := 0; g.busy() || g.stepping; steps++ {
			if advance(t); steps > 100_000 {
				t.Fatalf("the engine never drains")
			}
			checkAccounts(t, g.Engine)
		}
		for _, r := range all {
			if !aborted[r] && tokens[r] != r.OutputTokens {
				t.Fatalf("a request got %d tokens of %d", tokens[r], r.OutputTokens)
			}
		}
		stats := g.Stats()
		if stats.UsedBlocks != 0 || stats.Finished+stats.Aborted != int64(len(all)) {
			t.Fatalf("after %d requests: %+v", len(all), stats)
		}
		preemptions, hits, aborts = preemptions+stats.Preemptions, hits+stats.PrefixHitTokens, aborts+stats.Aborted
	})
	if preemptions == 0 || hits == 0 || aborts == 0 {
		t.Errorf("the schedules had %d preemptions, %d tokens hit and %d aborts", preemptions, hits, aborts)
	}
}

func TestChunksAddUpToTheIdlePrefillTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := DefaultConfig()
		config.MaxNumBatchedTokens = rapid.IntRange(256, 4096).Draw(t, "budget")
		cached, uncached := 16*rapid.IntRange(0, 500).Draw(t, "blocks"), rapid.IntRange(1, 20000).Draw(t, "uncached")
		g := newRig(t, config)
		g.add(1, cached+1, 1)
		g.drain()
		r := g.add(1, cached+uncached, 1)
		g.drain()
		u, c := float64(uncached), float64(cached)
		got, want := r.Progress().FirstToken-r.Progress().Arrived, 100e3*u+3.3*u*(c+u/2)+5e6
		if math.Abs(float64(got)-want) > 1.01 {
			t.Fatalf("TTFT is %d ns, want %.1f", got, want)
		}
	})
}

func TestDecodeStepsStretchWithTheBatchAndWithPrefill(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newRig(t, DefaultConfig())
		seqs, prompt := rapid.IntRange(1, 200).Draw(t, "seqs"), rapid.IntRange(1, 5000).Draw(t, "prompt")
		for name := range seqs {
			g.add(name, 10, 10)
		}
		g.step()
		decode := 20*time.Millisecond + time.Duration(seqs-1)*100*time.Microsecond
		if got := g.step(); got != decode {
			t.Fatalf("a step takes %v, want %v", got, decode)
		}
		g.add(seqs, prompt, 1)
		if got, want := g.step(), decode+g.config.Latency.Prefill(min(prompt, 2048-seqs), 0); got != want {
			t.Fatalf("a step with a prefill takes %v, want %v", got, want)
		}
	})
}

func TestTTFTBendsAtCapacity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prompt, seed := rapid.IntRange(200, 3000).Draw(t, "prompt"), rapid.Uint64().Draw(t, "seed")
		idle := DefaultLatency().Prefill(prompt, 0)
		config := DefaultConfig()
		config.BlockSize, config.NumBlocks = 512, 128
		// The same arrivals at each load, in multiples of the most that the engine can prefill.
		var slowdown []float64
		for _, load := range []float64{0.1, 0.5, 1, 2} {
			g, random := newRig(t, config), rand.New(rand.NewPCG(seed, 0))
			var all []*Request
			var at, total time.Duration
			for range 200 {
				at += time.Duration(random.ExpFloat64() * float64(idle) / load)
				g.runUntil(at)
				r := &Request{PromptTokens: prompt, OutputTokens: 1}
				if err := g.Add(r, at); err != nil {
					t.Fatal(err)
				}
				all = append(all, r)
			}
			g.drain()
			for _, r := range all {
				total += r.Progress().FirstToken - r.Progress().Arrived
			}
			slowdown = append(slowdown, float64(total)/200/float64(idle))
		}
		if !slices.IsSorted(slowdown) || slowdown[0] < 1 || slowdown[1] > 5 || slowdown[3] < 25 {
			t.Fatalf("mean TTFT over its idle value: %.2f", slowdown)
		}
	})
}

func TestADryPoolPreemptsButFinishesEveryRequest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newRig(t, tiny(rapid.IntRange(8, 40).Draw(t, "blocks")))
		requests := rapid.IntRange(2, 20).Draw(t, "requests")
		for name := range requests {
			g.add(name, rapid.IntRange(1, 8).Draw(t, "prompt"), g.config.MaxModelLen-8)
		}
		g.drain()
		if stats := g.Stats(); stats.Preemptions == 0 || stats.Finished != int64(requests) || stats.UsedBlocks != 0 {
			t.Fatalf("after %d requests: %+v", requests, stats)
		}
	})
}

func TestStepsAllocateNothing(t *testing.T) {
	everything := DefaultConfig()
	everything.Events, everything.Offload = true, Offload{CPUBlocks: 100, DiskBlocks: 200, Outputs: true}
	for _, config := range []Config{DefaultConfig(), everything} {
		g := newRig(t, config)
		for name := range 50 {
			g.add(name, 10, 1000)
		}
		g.step()
		equal(t, "allocations a step", testing.AllocsPerRun(500, func() { g.step() }), 0)
	}
}
