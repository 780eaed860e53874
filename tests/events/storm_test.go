package events_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestTheIndexEqualsEachCacheAfterAStorm(t *testing.T) {
	t.Parallel()
	const perWave, clients, waves = 1000, 64, 10 / slowdown
	// Steps take a little time, so that requests overlap and outgrow the cache.
	tight := func(c *simserver.Config) {
		c.Engine.NumBlocks, c.Engine.MaxModelLen, c.Engine.Latency.DecodeToken = 65, 1024, 100*time.Microsecond
	}
	engines := []*engine{startEngine(t, tight), startEngine(t, tight, withRanks(2)), startEngine(t, tight, withTiers(150, 300))}
	g := startGateway(t, nil, engines...)
	g.awaitExact()

	// A forest of prompts, of which some end with a block and so make the engine store that one twice.
	random, prompts := rand.New(rand.NewPCG(1, 1)), texts(0, 6, 2)
	for topic := 6; len(prompts) < 300; topic++ {
		if r := prompts[random.IntN(len(prompts))].then(topic, 1+random.IntN(3)); len(r.tokens) < 16*block {
			r.tokens, r.output = r.tokens[:len(r.tokens)-random.IntN(2)], 1+random.IntN(40)
			prompts = append(prompts, r)
		}
	}
	for wave := range waves {
		var sent atomic.Int64
		var running sync.WaitGroup
		crowd(engines[wave%3], &running, texts(20_000+10*wave, 8, 7))
		for client := range clients {
			running.Go(func() {
				random := rand.New(rand.NewPCG(uint64(wave), uint64(client)))
				for n := sent.Add(1); n <= perWave; n = sent.Add(1) {
					body := prompts[random.IntN(len(prompts))].body()
					if n%50 == 0 {
						hangUp(g, body)
					} else if _, err := ask(g.Client, g.URL+completionPath, body); err != nil {
						t.Error(err)
					}
					// Each wave has a stretch of lost batches on one engine, and a broken connection on another.
					switch n {
					case 200:
						engines[wave%3].Enable(simserver.DropEvents)
					case 500:
						engines[(wave+1)%3].Publisher(0).Disconnect()
					case 600:
						engines[wave%3].Disable(simserver.DropEvents)
					}
				}
			})
		}
		running.Wait()
		if wave < waves-1 {
			rig.Eventually(t, "an engine is idle enough for a reset", engines[wave%3].reset)
		}
	}
	// On a starved machine, events can be so late that a target is doubted until some prompts have turned up in time.
	for topic := 10_000; topic < 12_000 && slices.ContainsFunc(g.index(), isUnconfirmed); topic++ {
		g.send(text(topic, 1))
	}
	var preemptions, gaps int
	for _, e := range engines {
		e.Disable(simserver.DropEvents)
		rig.Eventually(t, "an engine is idle", func() bool { return e.Stats().Running+e.Stats().Waiting == 0 })
		preemptions += int(e.Stats().Preemptions)
		e.awaitSubscriber()
		for rank := range max(e.config.DataParallelSize, 1) {
			e.send(rank, text(9000, 1)) // a last batch, by which the loss of those before it shows
		}
	}
	g.mirrorsAll(prompts...)
	for _, target := range g.index() {
		gaps += target.Events.Gaps
		rig.Equal(t, "faults, orphans and caches taken for emptied", [3]int{target.Events.Faults, target.Events.Orphans, target.Resets}, [3]int{})
	}
	if t.Logf("%d preemptions, %d gaps", preemptions, gaps); min(preemptions, gaps) == 0 {
		t.Error("the storm was too mild")
	}
}

// crowd starts requests together that fill rank 0 and then grow, so that it has to preempt on any machine.
func crowd(e *engine, running *sync.WaitGroup, requests []request) {
	e.Enable(simserver.NoTokens)
	defer e.Disable(simserver.NoTokens)
	for _, r := range requests {
		r.output = 4 * block
		running.Go(func() {
			if _, err := ask(e.client, e.URL+completionPath, r.body(), rankHeader, "0"); err != nil {
				e.t.Error(err)
			}
		})
	}
	rig.Eventually(e.t, "the crowd has arrived", func() bool { return e.RankStats(0).Waiting >= len(requests) })
}

// hangUp leaves a stream at its head.
func hangUp(g *gateway, body string) {
	if resp, err := g.Open(context.Background(), http.MethodPost, g.URL+completionPath, `{"stream":true,`+body[1:]); err == nil {
		resp.Body.Close()
	}
}
