package events_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestDroppedBatchesAreReplayedAndApplyOnce(t *testing.T) {
	t.Parallel()
	e, g := followed(t)
	g.awaitExact()
	prompts := texts(0, 100, 10)
	for round := range slices.Chunk(prompts, 10) {
		e.Enable(simserver.DropEvents)
		e.send(0, round[:6]...)
		e.Disable(simserver.DropEvents)
		e.send(0, round[6:]...)
		g.mirrorsAll(round...)
	}
	// A store that had been applied twice would have outlasted its removal.
	g.mirrorsAll(prompts...)
	events := g.index()[0].Events
	rig.Equal(t, "batches, gaps and restarts", [3]int{events.Batches, events.Gaps, events.Restarts}, [3]int{100, 10, 0})
}

func TestAReplayLiftsTheDoubtThatItsGapHadCaused(t *testing.T) {
	t.Parallel()
	e, g := followed(t)
	g.awaitExact()
	prompts := texts(0, 11, 10)
	e.Enable(simserver.DropEvents)
	for _, r := range prompts[:10] {
		g.send(r)
	}
	g.await(0, "to doubt its events", isUnconfirmed)
	e.Disable(simserver.DropEvents)
	g.send(prompts[10])
	g.mirrorsAll(prompts...)
}

func TestAReconnectionFetchesWhatWasMissed(t *testing.T) {
	t.Parallel()
	e, g := followed(t)
	prompts := texts(0, 60, 10)
	for round := range slices.Chunk(prompts, 20) {
		e.Publisher(0).Disconnect()
		e.send(0, round...)
		g.mirrorsAll(prompts...)
	}
	events := g.index()[0].Events
	rig.Equal(t, "batches and restarts", [2]int{events.Batches, events.Restarts}, [2]int{60, 0})
}

func TestBatchesLostForGoodCostExactModeUntilTheCacheTurnsOver(t *testing.T) {
	t.Parallel()
	for name, window := range map[string]option{"beyond the window": replaying(4), "with no replay": withoutReplay} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, g := followed(t, window)
			old, unseen, later := texts(0, 10, 10), texts(100, 30, 10), texts(200, 30, 10)
			e.send(0, old...)
			g.mirrorsAll(old...)
			e.Enable(simserver.DropEvents)
			e.send(0, unseen...) // which evict the old
			e.Disable(simserver.DropEvents)
			g.send(later[0])
			g.await(0, "to be learning", func(t target) bool { return t.Events.Gaps == 1 && isLearning(t) })
			g.believes(0, old[9], match{})
			g.believes(0, later[0], match{GPU: 10 * block})
			e.send(0, later[1:]...)
			g.mirrorsAll(slices.Concat(old, unseen, later)...)
			rig.Equal(t, "warnings", g.Logged("cannot be replayed"), 1)
		})
	}
}

func TestAGatewayThatJoinsLateAdoptsAHotPrompt(t *testing.T) {
	t.Parallel()
	e, system := startEngine(t, replaying(4)), text(0, 40)
	for i := range 30 {
		e.send(0, system.then(100+i, 6))
	}
	g := startGateway(t, nil, e)
	e.awaitSubscriber()
	g.await(0, "to be learning", isLearning)

	var prompts []request
	converse := func(topic int) {
		first := system.then(topic, 3)
		second := first.then(topic+5000, 3)
		for _, r := range []request{first, second} {
			if a := g.send(r); len(prompts) > 0 {
				rig.Equal(t, fmt.Sprint("the prediction for prompt ", len(prompts)), a.predicted, a.cached)
			}
			prompts = append(prompts, r)
		}
	}
	for topic := range 20 {
		converse(1000 + topic)
	}
	rig.Equal(t, "still learning, with half of the cache seen", isLearning(g.index()[0]), true)
	for topic := range 40 {
		converse(2000 + topic)
	}
	g.awaitExact()
	// The system prompt has never been announced to this gateway, and the first conversations have been evicted.
	rig.Equal(t, "what is left of the first conversation", e.cache(0).match(prompts[1]), match{GPU: 40 * block})
	for _, r := range append(prompts, system.then(9000, 1)) {
		g.believes(0, r, e.cache(0).match(r))
	}
	e.send(0, texts(3000, 30, 10)...)
	g.mirrorsAll(append(prompts, system)...)
}

// Nothing says where in one of the gateway's blocks the pages after an unknown one fall, so they cannot be adopted.
func TestAGatewayThatJoinsOneTokenPagesLateStillPredicts(t *testing.T) {
	t.Parallel()
	e, system := startEngine(t, replaying(4), asRelease("sglang-0.5.18"), withBlocks(4096, 1)), text(0, 10)
	for i := range 8 {
		e.send(0, system.then(100+i, 2))
	}
	g := startGateway(t, nil, e)
	e.awaitSubscriber()
	g.send(system)
	for topic := range 100 { // which turn the cache over
		first := system.then(1000+topic, 2)
		for _, r := range []request{first, first.then(topic+5000, 1)} {
			a := g.send(r)
			rig.Equal(t, "the prediction, in whole blocks", a.predicted, a.cached/block*block)
		}
	}
	rig.Equal(t, "exact", isExact(g.index()[0]), false)
}

func TestEventsOfAnotherEngineAreNotTrusted(t *testing.T) {
	t.Parallel()
	s := startScript(t)
	g := s.follow(nil)
	prompts := texts(0, 10, 10)
	for _, r := range prompts {
		g.send(r)
	}
	g.await(0, "to doubt its events", isUnconfirmed)
	g.believes(0, prompts[0], match{GPU: 10 * block})
}

func TestEnginesThatConnectOutAreFollowed(t *testing.T) {
	t.Parallel()
	l := rig.Listen(t, rig.AnyPort)
	door := freePort().Bound(l)
	e := startEngine(t, func(c *simserver.Config) { c.KVEvents.Endpoint = door })
	e.sockets = config.KVEvents{Listen: door.String(), ReplayEndpoint: e.Publisher(0).Config().ReplayEndpoint.String()}
	prompts := texts(0, 45, 10)
	e.send(0, prompts[:15]...)
	l.Close()
	g := startGateway(t, nil, e)
	g.mirrorsAll(prompts...)
	e.awaitSubscriber()
	e.send(0, prompts[15:30]...)
	g.mirrorsAll(prompts...)
	e.restart(true)
	e.send(0, prompts[30:]...)
	g.mirrorsAll(prompts...)
}
