package field_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

// An engine is to see a hang-up within 100 ms. The limit leaves room for a busy machine, and is still far below any
// timeout that could end the request in its place.
const hangUpLimit = time.Second

func TestAHangUpReachesTheEngineAndCostsItNothing(t *testing.T) {
	stages := map[string]struct {
		stream bool
		engine func(*call)
		read   int // bytes that the client takes first
	}{
		"queued":    {streamed, (*call).hang, 0},
		"prefill":   {streamed, neverProducing, 0},
		"comments":  {streamed, func(c *call) { c.send(comment); c.hang() }, 0},
		"streaming": {streamed, func(c *call) { c.token(); c.hang() }, len(tokenEvent)},
		"whole":     {whole, (*call).hang, 0},
	}
	overBothProtocols(t, func(t *testing.T, protocol option) {
		f := newFleet(t, 2)
		g := start(t, f, protocol)
		for name, stage := range stages {
			f.set(doing(stage.engine))
			for i := range len(f) * g.Config.Health.UnhealthyThreshold {
				r := chat(named(name, i, "call"), stage.stream)
				ctx, leave := context.WithCancel(g.clients)
				wait := g.background(func() {
					if resp, err := g.open(ctx, r); err == nil {
						_, _ = readString(resp.Body, stage.read) // only to have been streaming
						resp.Body.Close()
					}
				})
				v := f.await(r.name, 1)[0]
				if stage.read > 0 {
					wait()
				}
				leave()
				rig.Within(t, hangUpLimit, "the engine sees the hang-up of "+r.name, v.hungUp.Load)
			}
		}
		g.AwaitIdle()
		f.ranNothingTwice()
		g.ejectedNobody()
	})
}

func TestAHangUpDuringTheUploadReachesNoEngine(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	g := start(t, f)
	for range 10 {
		// What has come by then is valid, so only its length shows that it is not all.
		conn, body := g.dial(), chat("cut", whole).body
		upload(conn, "cut", len(body)+1, body)
		conn.Close()
	}
	g.serveMany("after", 1)
	if g.Stop(); len(f.seen("cut")) > 0 {
		t.Error("part of a body was sent on")
	}
}

func TestAHangUpDuringTheBackOffEndsTheRetries(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, doing(refusing(http.StatusServiceUnavailable)))
	g := start(t, f, faster(1.0/200)) // the back-off is then 5 s
	ctx, leave := context.WithCancel(g.clients)
	g.background(func() { g.doUntil(ctx, chat("backing-off", streamed)) })
	f.await("", 1)
	g.AwaitIdle()
	leave()
	g.Stop()
	f.only("backing-off")
}

// prefillBehind sends a prompt, and a short one once the engine has that. Neither gets a token until finish is called.
// It reports whether the router holds the second back, whose client leaves with ctx.
func prefillBehind(ctx context.Context, g *gateway, f fleet, name string, tokens int) (held bool, finish func()) {
	prefilled := newGate()
	f.set(prefillingUntil(prefilled))
	ahead := g.background(func() { g.serve(chat(named("ahead", name), streamed, rig.Message("user", text(name, tokens)))) })
	f.await(named("ahead", name), 1)
	behind := g.background(func() { g.doUntil(ctx, chat(named("behind", name), streamed)) })
	rig.Eventually(g.T, "it is routed", func() bool {
		held = g.waiting() == 1
		return held || len(f.attempts(named("behind", name))) > 0
	})
	return held, func() {
		prefilled.open()
		ahead()
		behind()
	}
}

func TestAHangUpInTheRoutersQueueReachesNoEngine(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	g := start(t, f)
	for round := range 10 {
		// The router holds requests back only where it has seen prefills delay one another.
		for i := range 5 {
			_, finish := prefillBehind(g.clients, g, f, named(round, i), 10_000)
			time.Sleep(300 * time.Millisecond)
			finish()
			g.serveStreams(named("alone", round, i), 2)
		}
		ctx, leave := context.WithCancel(g.clients)
		held, finish := prefillBehind(ctx, g, f, named(round, "last"), 200_000)
		leave()
		rig.Within(t, hangUpLimit, "it is gone", func() bool { return g.waiting() == 0 })
		if finish(); held {
			g.AwaitIdle()
			if g.Stop(); len(f.attempts(named("behind", round, "last"))) > 0 {
				t.Error("it was sent after its client had left")
			}
			return
		}
	}
	t.Fatal("no request ever waited in the router")
}

func TestRequestsMayShareAnID(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		const n = 50
		arrived := newGate()
		f := newFleet(t, 2, prefillingUntil(arrived))
		g := start(t, f, protocol)
		same := chat("twin", streamed).with("X-Request-Id", "the-same")
		wait := g.together(n, func(int) request { return same })
		ctx, leave := context.WithCancel(g.clients)
		g.background(func() { g.doUntil(ctx, same) })
		for _, v := range f.await("twin", n+1) {
			if id := v.header.Get("X-Request-Id"); id != "the-same" {
				t.Errorf("an engine got the id %q", id)
			}
		}
		leave()
		rig.Eventually(t, "one of them has gone", func() bool { return g.inFlight() == n })
		arrived.open()
		wait()
		if g.AwaitIdle(); len(f.seen("twin")) != n+1 {
			t.Errorf("%d requests made %d attempts", n+1, len(f.seen("twin")))
		}
	})
}
