package events_test

import (
	"testing"

	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestARestartInPlaceEmptiesTheMirror(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options   []option
		samePorts bool
		after     int // prompts, where there were 5 before
	}{
		"with no traffic since":       {samePorts: true},
		"with fewer batches":          {samePorts: true, after: 2},
		"with as many batches":        {samePorts: true, after: 5},
		"with more batches":           {samePorts: true, after: 9},
		"on other ports":              {after: 2},
		"with tiers":                  {options: []option{withTiers(500, 900)}, samePorts: true, after: 2},
		"as SGLang":                   {options: []option{asRelease("sglang-0.5.18")}, samePorts: true, after: 2},
		"with no metrics to show for": {options: []option{withFault(simserver.NoMetrics)}, samePorts: true, after: 9},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, g := followed(t, c.options...)
			before, after := texts(0, 5, 10), texts(100, c.after, 9)
			for _, r := range before {
				g.send(r)
			}
			g.mirrorsAll(before...)
			e.restart(c.samePorts)
			e.send(0, after...)
			g.mirrorsAll(append(before, after...)...)
			// The metrics tell of the restart too, perhaps later than the events, and that must cost nothing.
			scrapes := e.Record().Scrapes
			rig.Eventually(t, "the engine is scraped", func() bool { return e.Faults()&simserver.NoMetrics != 0 || e.Record().Scrapes >= scrapes+3 })
			g.mirrorsAll(append(before, after...)...)
		})
	}
}

func TestARestartShowsByItsNumbersWhereThereIsNoReplay(t *testing.T) {
	t.Parallel()
	e, g := followed(t, withoutReplay)
	before, after := texts(0, 5, 10), texts(100, 2, 9)
	e.send(0, before...)
	g.mirrorsAll(before...)
	e.restart(true)
	e.awaitSubscriber()
	e.send(0, after...)
	g.mirrorsAll(append(before, after...)...)
	rig.Equal(t, "restarts", g.index()[0].Events.Restarts, 1)
}

func TestAnAnnouncedResetKeepsTheLowerTiers(t *testing.T) {
	t.Parallel()
	e, g := followed(t, withTiers(500, 0))
	prompts := texts(0, 5, 10)
	for _, r := range prompts {
		g.send(r)
	}
	rig.Equal(t, "a reset", e.reset(), true)
	e.send(0, text(9, 1)) // vLLM says nothing until its next step
	g.mirrorsAll(prompts...)
	g.believes(0, prompts[0], match{CPU: 10 * block})
}

func TestAFewMissesExposeAResetThatNoEventShows(t *testing.T) {
	t.Parallel()
	for name, reset := range map[string]func(*engine){
		"with new hashes": func(e *engine) { e.Enable(simserver.SilentCacheReset) },
		"with the same hashes": func(e *engine) {
			e.Enable(simserver.SilentEvents)
			defer e.Disable(simserver.SilentEvents)
			rig.Equal(t, "a reset", e.reset(), true)
			e.send(0, request{tokens: []uint32{1}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, g := followed(t, withBlocks(1024, block))
			prompts := texts(0, 20, 12)
			for _, r := range prompts {
				g.send(r)
			}
			g.mirrorsAll(prompts...)
			reset(e)
			for i, r := range prompts[:4] {
				rig.Equal(t, "a hit after the reset", g.send(r.then(99, 1)).cached, 0)
				g.await(0, "to hear of the miss", func(t target) bool { return t.Events.Batches > len(prompts)+i })
			}
			g.await(0, "to notice", func(t target) bool { return t.Resets == 1 && isLearning(t) })
			for _, r := range prompts[4:] {
				g.believes(0, r, match{})
			}
		})
	}
}
