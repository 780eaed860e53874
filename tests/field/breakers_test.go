package field_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestRefusalsAndBackpressureEjectNobody(t *testing.T) {
	each(t, map[string]int{"400": 400, "429": 429, "503": 503}, func(t *testing.T, status int) {
		takeTurn(t)
		const n = 60
		f := newFleet(t, 3, doing(func(c *call) {
			if c.size > 2000 {
				c.refuse(status)
			} else {
				c.answer()
			}
		}))
		g := start(t, f)
		for i := range n {
			if got := g.do(chat(named("long", i), i%2 == 0, rig.Message("user", text(i, 1000)))); got.Status != status || got.Body != engineError(status) {
				t.Fatalf("got %v", got)
			}
		}
		if attempts := len(f.seen("long")); status == http.StatusBadRequest && attempts != n {
			t.Errorf("%d bad requests made %d attempts", n, attempts)
		}
		g.ejectedNobody()
		if g.burst(f, "short", 30, func(int) []string { return nil }); slices.Contains(f.counts("short"), 0) {
			t.Errorf("afterwards requests went to %v", f.counts("short"))
		}
	})
}

func TestOneFullEngineCostsNoRequest(t *testing.T) {
	each(t, map[string]int{"429": 429, "503": 503}, func(t *testing.T, status int) {
		takeTurn(t)
		f := newFleet(t, 3)
		f[0].set(doing(refusing(status)))
		g := start(t, f)
		spread(150, 3, func(i int) { g.serve(chat(named("request", i), i%2 == 0)) })
		if g.ejectedNobody(); len(f[0].seen("")) == 0 {
			t.Error("the full engine was never tried")
		}
	})
}

func TestRetriesDoNotMultiplyAnOverload(t *testing.T) {
	each(t, map[string]int{"429": 429, "503": 503}, func(t *testing.T, status int) {
		takeTurn(t)
		const slots, waves = 4, 20
		f := newFleet(t, 3)
		g := start(t, f)
		capacity, answered := slots*len(f), 0
		for wave := range waves {
			finish := newGate()
			var accepted, turnedAway atomic.Int64
			for _, e := range f {
				var taken atomic.Int64
				e.set(doing(func(c *call) {
					if taken.Add(1) > slots {
						c.refuse(status)
						return
					}
					accepted.Add(1)
					c.token()
					c.waitFor(finish.opened)
					c.finish()
				}))
			}
			wait := g.background(func() {
				spread(2*capacity, 2*capacity, func(i int) {
					if got := g.do(chat(named(wave, i), streamed)); !served(got) {
						if turnedAway.Add(1); got.Body != engineError(status) {
							t.Errorf("got %v", got)
						}
					}
				})
			})
			rig.Eventually(t, "the wave is dealt with", func() bool { return int(accepted.Load()+turnedAway.Load()) == 2*capacity })
			finish.open()
			wait()
			answered += int(accepted.Load())
		}
		requests, attempts := 2*capacity*waves, len(f.seen(""))
		if t.Logf("%d requests, %d attempts, %d served", requests, attempts, answered); 100*attempts > 120*requests || 100*answered < 80*capacity*waves {
			t.Errorf("want at most 1.2 attempts a request, and most of %d slots used", capacity*waves)
		}
		g.ejectedNobody()
	})
}

func TestALethalBodyCannotTakeThePool(t *testing.T) {
	each(t, map[string]func(*call){
		"the process ends": func(c *call) { c.head(); c.engine.kill() },
		"its core dies": func(c *call) {
			c.engine.set(probed(failing), doing(refusing(http.StatusInternalServerError)))
			if c.stream {
				c.failWithin(http.StatusInternalServerError)
			} else {
				c.refuse(http.StatusInternalServerError)
			}
		},
	}, func(t *testing.T, die func(*call)) {
		takeTurn(t)
		poison := func(stream bool) {
			var deaths atomic.Int64
			f := newFleet(t, 5, doing(func(c *call) {
				if !strings.Contains(c.body, "poison") {
					c.answer()
					return
				}
				deaths.Add(1)
				die(c)
			}))
			g := start(t, f)
			g.serveMany("before", 20)
			var got rig.Response
			for range 6 { // as an SDK would retry
				got = g.do(chat("poison", stream))
			}
			if rig.Refused(t, got, http.StatusUnprocessableEntity, "died"); deaths.Load() != 2 {
				t.Errorf("it killed %d engines, want 2", deaths.Load())
			}
			g.serveMany("after", 30)
		}
		poison(streamed)
		poison(whole)
	})
}

func TestABodyThatEveryEngineFailsEjectsAtMostHalf(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 4, doing(refusing(http.StatusBadGateway)))
	g := start(t, f)
	most := 0
	for i := range 40 {
		if got := g.do(chat(named("failing", i), whole)); got.Body != engineError(http.StatusBadGateway) {
			t.Fatalf("got %v", got)
		}
		most = max(most, len(slices.DeleteFunc(g.Replicas(), func(r rig.Replica) bool { return r.State != "ejected" })))
	}
	if most != len(f)/2 {
		t.Errorf("%d of %d were ejected at once, want half", most, len(f))
	}
	f.set(doing((*call).answer))
	g.serveMany("after", 10)
	rig.Eventually(t, "every engine is back", func() bool {
		g.serveMany("back", 4)
		return !slices.Contains(f.counts("back"), 0)
	})
}

func TestCapsNeverOvershoot(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		const limit, n = 3, 40
		finish := newGate()
		f := newFleet(t, 2, prefillingUntil(finish))
		g := start(t, f, protocol, func(c *config.Config) { c.Replicas[0].MaxConcurrency, c.Replicas[1].MaxPending = limit, limit })
		var turnedAway atomic.Int64
		wait := g.background(func() {
			spread(n, n, func(i int) {
				if got := g.do(chat(named(i), streamed)); !served(got) {
					turnedAway.Add(1)
					rig.Refused(t, got, http.StatusServiceUnavailable, "max_concurrency or max_pending")
				}
			})
		})
		rig.Eventually(t, "each is sent or refused", func() bool { return int(turnedAway.Load())+len(f.seen("")) == n })
		finish.open()
		if wait(); f[0].mostRunning.Load() != limit || f[1].mostRunning.Load() != limit {
			t.Errorf("the engines had %d and %d at once, want %d", f[0].mostRunning.Load(), f[1].mostRunning.Load(), limit)
		}
	})
}
