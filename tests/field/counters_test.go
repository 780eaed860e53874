package field_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestCountsEndAtZeroHoweverRequestsEnd(t *testing.T) { hurried(t, 2*silenceFactor, endEveryWay) }

func endEveryWay(t testing.TB, factor float64) {
	const requests, clients, limit = 10_000 / lighter, 32, 12
	var hangUps sync.Map // of a request's name to its client's context.CancelFunc
	clientLeaves := func(c *call) {
		if leave, ok := hangUps.Load(c.name); ok {
			leave.(context.CancelFunc)()
		}
		c.hang()
	}
	endings := []func(*call){
		(*call).answer, (*call).drop, (*call).reset, clientLeaves,
		refusing(400), refusing(404), refusing(429), refusing(500), refusing(502), refusing(503),
		(*call).head,
		func(c *call) { c.failWithin(400) },
		func(c *call) { c.failWithin(500) },
		func(c *call) { c.send(comment); c.drop() },
		func(c *call) { c.send(comment); clientLeaves(c) },
		func(c *call) { c.send(tokenEvent); c.drop() },
		func(c *call) { c.send(tokenEvent); clientLeaves(c) },
		func(c *call) { c.send(tokenEvent + tokenEvent[:20]); c.reset() },
	}
	reached := make([]atomic.Int64, len(endings))
	d := newGroup(t)
	f := d.engines(4, withMetrics, func(h *habits) { h.forgets = true }, doing(func(c *call) {
		i, _ := strconv.Atoi(c.r.Header.Get("X-Ending"))
		reached[i].Add(1)
		endings[i](c)
	}))
	// The caps show the one count that the admin port does not: that of streams with no first event.
	g := d.start(f, faster(factor), func(c *config.Config) { c.Discovery.DNS[0].MaxPending = limit })

	storm := newGate()
	upsets := []func(){
		func() { f[0].set(probed(failing)) }, func() { d.list(f[0], f[2], f[3]) }, f[2].kill, func() { g.cordon(f[3].id, "cordon") },
		func() { g.patch(`{"routing": {"default_policy": "cost_model"}}`) }, func() { g.patch(`{"routing": {"default_policy": null}}`) },
		func() { f[0].set(probed(passing)) }, func() { f[2].restart() }, func() { g.cordon(f[3].id, "uncordon") }, func() { d.list(f...) },
	}
	calm := g.background(func() {
		for i := 0; !closed(storm.opened) || i%len(upsets) != 0; i++ {
			upsets[i%len(upsets)]()
			for range 4 {
				for _, r := range g.Replicas() {
					if r.InFlight < 0 || r.Waiting < 0 || r.QueuedSecs < 0 {
						t.Errorf("a count is negative: %+v", r)
					}
				}
				time.Sleep(25 * time.Millisecond)
			}
		}
	})
	spread(requests, clients, func(i int) {
		random := rand.New(rand.NewPCG(3, uint64(i)))
		ending := random.IntN(2) * random.IntN(len(endings)) // half succeed, so that the fleet stays in use
		r := chat(named("storm", i), random.IntN(2) == 0).with("X-Ending", strconv.Itoa(ending))
		ctx, leave := context.WithCancel(g.clients)
		defer leave()
		hangUps.Store(r.name, leave)
		defer hangUps.Delete(r.name)
		switch random.IntN(40) {
		case 0:
			r.body = r.body[:len(r.body)/2]
		case 1:
			r.body = rig.ChatBody("unknown", whole)
		case 2, 3:
			defer time.AfterFunc(time.Duration(random.IntN(2000))*time.Microsecond, leave).Stop()
		}
		g.doUntil(ctx, r)
	})
	storm.open()
	calm()
	for i := range reached {
		if reached[i].Load() == 0 {
			t.Errorf("no request ended in way %d", i)
		}
	}
	g.AwaitIdle()
	rig.Eventually(t, "the engines are idle", func() bool { return !slices.ContainsFunc(f, func(e *engine) bool { return e.running.Load() > 0 }) })

	g.awaitMembers(f...)
	full := newGate()
	f.set(prefillingUntil(full), func(h *habits) { h.forgets = false })
	for _, e := range f {
		fillsExactly(g, f, e, limit)
	}
}

// fillsExactly checks that an engine gets limit streams with no first event and no more, and then ends them.
func fillsExactly(g *gateway, f fleet, e *engine, limit int) {
	for _, other := range f {
		if other != e {
			g.cordon(other.id, "cordon")
			defer g.cordon(other.id, "uncordon")
		}
	}
	ctx, leave := context.WithCancel(g.clients)
	defer leave()
	// Streams that wait in the router, or find the engine out after a slow probe, are sent again.
	rig.Eventually(g.T, e.id+" takes as many streams as its cap allows", func() bool {
		for range limit - int(e.running.Load()) - g.waiting() {
			g.background(func() { g.doUntil(ctx, chat("fill", streamed)) })
		}
		return e.running.Load() >= int64(limit) && len(e.seen("fill")) >= limit
	})
	rig.Refused(g.T, g.do(chat("over", streamed)), http.StatusServiceUnavailable, "")
	if n := e.running.Load(); n != int64(limit) {
		g.T.Errorf("%s has %d streams, over its cap of %d", e.id, n, limit)
	}
}
