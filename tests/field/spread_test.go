package field_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

// burst sends n streams, and lets no engine produce a token until all of them have arrived.
func (g *gateway) burst(f fleet, prefix string, n int, messages func(i int) []string) {
	g.T.Helper()
	g.burstOf(f, prefix, n, func(i int) request { return chat(named(prefix, i), streamed, messages(i)...) })
}

func (g *gateway) burstOf(f fleet, prefix string, n int, nth func(i int) request) {
	g.T.Helper()
	arrived := newGate()
	f.set(prefillingUntil(arrived))
	wait := g.together(n, nth)
	rig.Eventually(g.T, "the burst is routed", func() bool { return len(f.seen(prefix))+g.waiting() >= n })
	arrived.open()
	wait()
}

func TestASharedSystemPromptMakesNoHotSpot(t *testing.T) {
	const conversations, atOnce = 200, 256
	system := rig.Message("system", text("system", 20_000/lighter))
	opening := func(topic any) []string { return []string{system, rig.Message("user", text(topic, 1000/lighter))} }
	for _, n := range []int{2, 4, 64} {
		t.Run(fmt.Sprint(n, " engines"), func(t *testing.T) {
			all := newFleet(t, n+1)
			f, newcomer := all[:n], all[n]
			newcomer.kill()
			g := launch(t, all)
			g.awaitHealthy(n)

			// A prefix is known to be shared only after some dozens of conversations, so the later half is judged.
			name := func(i int) string { return named([]string{"early", "late"}[2*i/conversations], i) }
			for i := range conversations {
				g.serve(chat(name(i), whole, opening(i)...))
			}
			counts := f.counts("late")
			used := len(slices.DeleteFunc(slices.Clone(counts), func(c int) bool { return c == 0 }))
			if slices.Max(counts) > 3*conversations/2/n/2+5 || 3*used < 2*n {
				t.Errorf("new conversations went to %v", counts)
			}
			stayed := 0
			for i := range conversations {
				g.serve(chat(named("second", i), whole, append(opening(i), rig.Message("assistant", "Yes."), rig.Message("user", "Go on."))...))
				if f.only(named("second", i)).engine == f.only(name(i)).engine {
					stayed++
				}
			}
			if stayed < conversations*95/100 {
				t.Errorf("%d of %d conversations stayed", stayed, conversations)
			}

			g.burst(all, "burst", atOnce, func(i int) []string { return opening(named("burst", i)) })
			if counts := f.counts("burst"); 2*slices.Max(counts) > 3*atOnce/n {
				t.Errorf("the burst went to %v", counts)
			}

			newcomer.restart()
			g.awaitHealthy(n + 1)
			g.burst(all, "joined", atOnce, func(i int) []string { return opening(named("joined", i)) })
			if got := len(newcomer.seen("joined")); got == 0 || got > atOnce/(n+1)+1 {
				t.Errorf("the newcomer, which is last, got too little or too much: %v", all.counts("joined"))
			}
			all.ranNothingTwice()
		})
	}
}

func TestARestartedEngineStartsSlowlyAndThenGetsItsShare(t *testing.T) {
	t.Parallel()
	hurried(t, 2, func(t testing.TB, factor float64) {
		f := newFleet(t, 3)
		g := start(t, f, faster(factor))
		g.serveMany("warm", 3)
		f[2].kill()
		rig.Eventually(t, "it is missed", func() bool { return !g.replica(f[2]).Healthy })
		f[2].restart()
		g.awaitHealthy(3)

		const n = 60
		send := func(prefix string) []int {
			g.burstOf(f, prefix, n, func(i int) request { return chat(named(prefix, i), whole) })
			return f.counts(prefix)
		}
		if counts := send("starting"); counts[2] == 0 || 4*counts[2] > 3*min(counts[0], counts[1]) {
			t.Errorf("at its start the burst went to %v", counts)
		}
		rig.Eventually(t, "the slow start ends", func() bool { return !g.replica(f[2]).SlowStart })
		if counts := send("started"); 4*counts[2] < n {
			t.Errorf("afterwards the burst went to %v", counts)
		}
	})
}

func TestLoadThatOthersSentIsAvoidedWhileItLasts(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, withMetrics)
	f[0].set(func(h *habits) { h.outside = 40 })
	g := start(t, f)
	// A report goes stale on a starved machine, and is then rightly ignored. So most requests are asked for, not all.
	for i := range 40 {
		rig.Eventually(t, "the load is noticed", func() bool { load := g.replica(f[0]).Load; return load.Fresh && load.Outside > 30 })
		g.serve(chat(named("busy", i), whole))
	}
	if counts := f.counts("busy"); counts[0] > 6 {
		t.Errorf("requests went to %v, although the first engine is busy", counts)
	}

	// The last thing that it said must not be held against an engine for ever.
	f[0].set(func(h *habits) { h.metrics = false })
	rig.Eventually(t, "the report is stale", func() bool { return g.Logged("without its metrics") > 0 && !g.replica(f[0]).Load.Fresh })
	if g.serveMany("stale", 60); len(f[0].seen("stale")) < 12 {
		t.Errorf("requests went to %v on a stale report", f.counts("stale"))
	}
}
