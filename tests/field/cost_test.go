package field_test

import (
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func withLargeSlowPages() habit {
	const line = `vllm:request_params_n_bucket{engine="0",le="20.0",model_name="meta-llama/Llama-3.1-8B-Instruct"} 12345.0` + "\n"
	padding := []byte(strings.Repeat(line, 300<<10/len(line)))
	return func(h *habits) { h.metrics, h.pagePadding, h.pageDuration = true, padding, 30*time.Millisecond }
}

func TestScrapesOfALargeFleetStayWithinABudget(t *testing.T) {
	f := newFleet(t, 500/lighter/lighter, withLargeSlowPages())
	scrapes := func() (n int64) {
		for _, e := range f {
			n += e.scrapes.Load()
		}
		return n
	}
	began := time.Now()
	g := launch(t, f)
	rig.Eventually(t, "the engines are scraped three times each", func() bool { return scrapes() >= 3*int64(len(f)) })
	g.serveMany("beside", 20)
	// Two scrapes of each come at the start. Then ten a second of 500 such pages would be 1.5 GB; 250 pages are 77 MB.
	if n := scrapes(); float64(n) > 2*float64(len(f))+250*time.Since(began).Seconds() {
		t.Errorf("%d scrapes in %v", n, time.Since(began))
	}
}

func TestAnEngineWithASlowPageIsScrapedLess(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, withMetrics, func(h *habits) { h.pageDuration = 200 * time.Millisecond })
	began := time.Now()
	start(t, f)
	rig.Eventually(t, "it is scraped five times", func() bool { return f[0].scrapes.Load() >= 5 })
	if took := time.Since(began); took < 3*time.Second {
		t.Errorf("it was kept rendering its page for 1 s in %v", took)
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestDistinctPromptsAndNamesLeaveNothingBehind(t *testing.T) {
	const batch = 2400 / lighter
	f := newFleet(t, 2, withMetrics, func(h *habits) { h.forgets, h.kvBlocks = true, 512 })
	g := start(t, f)
	send := func(round, n int) {
		spread(n, 4, func(i int) {
			unique := strings.ReplaceAll(text(named(round, i), 200), " ", "_")
			g.serve(chat("distinct", i%2 == 0, rig.Message("user", unique)).with("X-Session-Id", unique, "X-Request-Id", unique[:100]))
			if i%2 == 0 {
				rig.Refused(t, g.do(chatWith(unique, "model")), http.StatusNotFound, "does not exist")
			} else {
				rig.Refused(t, g.do(request{path: "/" + unique}), http.StatusNotFound, "no route")
			}
		})
		g.AwaitIdle()
	}
	send(0, g.Config.Observability.RecentDecisions+100) // enough to fill those, and the engines' caches
	series := len(g.Series("inferrail_"))
	before := liveHeap()
	send(1, batch)
	// The allowance is for buffers of connections. Keeping a name or a prompt takes 800 bytes a request.
	if grown := liveHeap() - before; grown > 250<<10 {
		t.Errorf("the heap grew by %d bytes over %d requests", grown, 2*batch)
	} else {
		t.Logf("the heap grew by %d bytes", grown)
	}
	if now := len(g.Series("inferrail_")); now != series || now == 0 {
		t.Errorf("%d series became %d", series, now)
	}
}

func TestOneBudgetCoversAllBufferedBodies(t *testing.T) {
	// Both limits are a thirty-second of their defaults.
	const uploads, size, budget = 24, 15 << 17, 16 << 20
	f := newFleet(t, 2)
	g := start(t, f, func(c *config.Config) { c.Server.MaxBodyBytes /= 32; c.Server.MaxBufferedBytes /= 32 })
	answer := newGate()
	f.set(doing(func(c *call) {
		if c.size > size {
			c.waitFor(answer.opened)
		}
		c.answer()
	}))
	large := chat("", whole, withImage("Look.", image('A', size)))
	wait := g.together(uploads, func(i int) request { return request{name: named("large", i), body: large.body} })
	f.await("large", budget/size-2)
	g.serveMany("small", 100)
	// A body is held for as long as its request might have to move.
	if held := len(f.seen("large")); held*size > budget {
		t.Errorf("%d bodies of %d bytes are held at once", held, size)
	}
	answer.open()
	wait()
	f.ranNothingTwice()
}
