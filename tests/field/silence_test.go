package field_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

func onlyCommenting(c *call) {
	for c.head(); ; c.work(500 * time.Millisecond) {
		c.send(comment)
	}
}

// This runs in real time, because a stream's head is let out after 30 s whatever the config says: with the defaults, a
// request that moves has already sent its client one engine's head.
func TestAnEngineThatMakesNoTokensLosesItsWork(t *testing.T) {
	t.Parallel()
	sicknesses := []func(*call){neverProducing, onlyCommenting, (*call).hang}
	f := newFleet(t, len(sicknesses)+1)
	sick, well := f[:len(sicknesses)], f[len(sicknesses):]
	for i, sickness := range sicknesses {
		sick[i].set(doing(sickness))
	}
	g := start(t, f)
	waitForFirst, waitForSecond := g.streamOnEach(sick, "stuck-a"), g.streamOnEach(sick, "stuck-b")
	finish := newGate()
	well.set(doing(func(c *call) {
		for c.token(); c.name == "producing-e3" && !closed(finish.opened); c.work(time.Second) {
			c.token()
		}
		c.finish()
	}))
	defer g.streamOnEach(well, "producing")()
	defer finish.open()
	stall := g.Config.Health.StallTimeout
	rig.Within(t, stall/4+stall/8, "their requests move", func() bool { return len(well.seen("stuck")) == 2*len(sick) })
	waitForFirst()
	waitForSecond()
	for _, v := range sick.seen("stuck") {
		rig.Eventually(t, v.name+" is cancelled where it was stuck", v.hungUp.Load)
	}
	if g.serveStreams("later", 40); len(sick.seen("later")) > 0 {
		t.Errorf("requests went to %v", f.counts("later"))
	}
	well.ranNothingTwice()
}

func TestASilentEngineIsTriedAgainOneRequestAtATime(t *testing.T) {
	t.Parallel()
	hurried(t, silenceFactor, func(t testing.TB, factor float64) {
		f := newFleet(t, 2)
		f[0].set(doing(neverProducing))
		g := start(t, f, faster(factor))
		g.streamOnEach(f[:1], "stuck-a")
		g.streamOnEach(f[:1], "stuck-b")
		stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), streamed)) })
		rig.Eventually(t, "it is ejected", func() bool { return len(f[1].seen("stuck")) == 2 && f[0].running.Load() == 0 })
		f[0].mostRunning.Store(0)
		rig.Eventually(t, "its trial fails", func() bool { return g.Logged("ejected for making no tokens") >= 2 })
		if most := f[0].mostRunning.Load(); most != 1 {
			t.Errorf("on trial it had %d requests at once", most)
		}
		f[0].set(doing((*call).answer))
		f[:1].await("steady", len(f[0].seen("steady"))+10)
		stop()
	})
}

func (g *gateway) serveStreams(prefix string, n int) {
	for i := range n {
		g.serve(chat(named(prefix, i), streamed))
	}
}

func TestWholeAnswersMoveWhenAnEnginesCountersStop(t *testing.T) {
	t.Parallel()
	hurried(t, silenceFactor, func(t testing.TB, factor float64) {
		f := newFleet(t, 2, withMetrics, func(h *habits) { h.pageDuration = 10 * time.Millisecond })
		g := start(t, f, faster(factor))
		g.through("e0", func() {
			for i := range 2 {
				scrapes := f[0].scrapes.Load()
				g.serveMany(named("before", i), 1)
				rig.Eventually(t, "its counters are read", func() bool { return f[0].scrapes.Load() > scrapes+2 })
			}
			f[0].set(doing((*call).hang))
			g.together(2, func(i int) request { return chat(named("stuck", i), whole) })
			f.await("stuck", 2)
		})
		stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), whole)) })
		rig.Within(t, g.Config.Health.StallTimeout/2, "they move", func() bool { return len(f[1].seen("stuck")) == 2 })
		stop()
	})
}

func TestOneStuckStreamIsGivenTheWholeStallTimeout(t *testing.T) {
	t.Parallel()
	hurried(t, silenceFactor, func(t testing.TB, factor float64) {
		f := newFleet(t, 2)
		f[0].set(doing(neverProducing))
		g := start(t, f, faster(factor))
		stall, began := g.Config.Health.StallTimeout, time.Now()
		wait := g.streamOnEach(f[:1], "stuck")
		rig.Within(t, stall/4, "the engine is passed over", func() bool { return g.replica(f[0]).State == "silent" })
		if g.serveStreams("later", 12); len(f[0].seen("later")) > 0 && time.Since(began) < stall {
			t.Errorf("requests went to %v", f.counts("later"))
		}
		rig.Within(t, stall, "the stream moves", func() bool { return len(f[1].seen("stuck")) == 1 })
		if waited := time.Since(began); waited < stall {
			t.Errorf("it moved after %v, before %v", waited, stall)
		}
		wait()
	})
}

func TestFailingFastAttractsNoTraffic(t *testing.T) {
	each(t, map[string]func(*call){
		"500s": refusing(http.StatusInternalServerError), "errors within streams": func(c *call) { c.failWithin(500) },
		"empty streams": (*call).head, "dropped connections": (*call).drop,
	}, func(t *testing.T, sickness func(*call)) {
		takeTurn(t)
		const n, clients = 300, 6
		f := newFleet(t, 3, doing(func(c *call) {
			c.head()
			c.work(20 * time.Millisecond)
			c.answer()
		}))
		f[0].set(doing(sickness))
		g := start(t, f)
		var failed atomic.Int64
		spread(n, clients, func(i int) {
			if got := g.do(chat(named("request", i), streamed)); !served(got) {
				if failed.Add(1); got.Body != engineError(http.StatusInternalServerError) {
					t.Errorf("got %v", got)
				}
			}
		})
		// Its first 500 may be about the request, and is passed on.
		if counts := f.counts(""); counts[0] == 0 || counts[0] > n/15 || failed.Load() > 1 {
			t.Errorf("%d requests failed, and attempts went to %v", failed.Load(), counts)
		}
	})
}

func TestAnEngineInALongPrefillIsLeftAlone(t *testing.T) {
	each(t, map[string]int{"alone, and far slower than predicted": 0, "with others waiting behind it": 3}, func(t *testing.T, others int) {
		hurried(t, silenceFactor, func(t testing.TB, factor float64) {
			prefilled := newGate()
			f := newFleet(t, 2)
			f[0].set(withMetrics, prefillingUntil(prefilled))
			g := start(t, f, faster(factor))
			long := chat("long", streamed, rig.Message("user", text("book", 2000+others*40_000)))
			var waitForLong, waitForOthers func()
			g.through("e0", func() {
				waitForLong = g.background(func() { g.serve(long) })
				waitForOthers = g.together(others, func(i int) request { return chat(named("behind", i), streamed) })
				f.await("", 1+others)
			})
			defer time.AfterFunc(divided(90*time.Second, factor), prefilled.open).Stop()
			rig.Eventually(t, "the prefill is under way", func() bool { return g.replica(f[0]).State == "silent" || others > 0 || closed(prefilled.opened) })
			stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), streamed)) })
			waitForLong()
			waitForOthers()
			stop()
			f.ranNothingTwice()
			g.ejectedNobody()
		})
	})
}

func TestLongAnswersFinishAndAreGeneratedOnce(t *testing.T) {
	t.Parallel()
	limited := chat("whole-with-a-limit", whole).and(`"max_tokens":32000`)
	// The stream's engine is seen to produce throughout, so the others' requests would have somewhere to move.
	answers := []struct {
		request         request
		engine          int
		prefill, length time.Duration
	}{
		{chat("stream", streamed), 0, 0, 30 * time.Minute},
		{chat("whole-without-metrics", whole), 1, 0, 20 * time.Minute},
		{limited, 1, 0, 20 * time.Minute},
		{chat("whole-with-metrics", whole), 2, 0, 20 * time.Minute},
		{chat("prefill", streamed, rig.Message("user", text("book", 100_000))), 3, 90 * time.Second, 0},
	}
	scaled(t, 4, func(g *gateway, f fleet, scale func(time.Duration) time.Duration) error {
		f[2].set(withMetrics, func(h *habits) { h.pageDuration = scale(400 * time.Millisecond) })
		rig.Eventually(t, "the metrics are found", func() bool { return f[2].scrapes.Load() > 1 })
		failures := make(chan error, len(answers))
		for _, a := range answers {
			f[a.engine].set(doing(func(c *call) {
				c.head()
				c.work(scale(a.prefill))
				for end := time.Now().Add(scale(a.length)); time.Now().Before(end); c.work(scale(5 * time.Second)) {
					c.token()
				}
				c.answer()
			}))
			g.through(f[a.engine].id, func() {
				g.background(func() {
					if got := g.do(a.request); served(got) && len(f.attempts(a.request.name)) == 1 {
						failures <- nil
					} else {
						failures <- fmt.Errorf("%s: got %v, after attempts on %v", a.request.name, got, f.counts(a.request.name))
					}
				})
				rig.Eventually(t, "it is sent", func() bool { return len(f.attempts(a.request.name)) > 0 || g.Logged("replica is down") > 0 })
			})
		}
		for range answers {
			if err := <-failures; err != nil {
				return err
			}
		}
		return nil
	})
}
