package events_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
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
					} else if _, err := ask(g.client, g.url+completionPath, body); err != nil {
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
			eventually(t, func() error { return unless(engines[wave%3].reset(), "an engine is never idle enough for a reset") })
		}
	}
	// On a starved machine, events can be so late that a target is doubted until some prompts have turned up in time.
	for topic := 10_000; topic < 12_000 && slices.ContainsFunc(g.index(), isUnconfirmed); topic++ {
		g.send(text(topic, 1))
	}
	var preemptions, gaps int
	for _, e := range engines {
		e.Disable(simserver.DropEvents)
		eventually(t, func() error { return unless(e.Stats().Running+e.Stats().Waiting == 0, "an engine stays busy") })
		preemptions += int(e.Stats().Preemptions)
		e.awaitSubscriber()
		for rank := range max(e.config.DataParallelSize, 1) {
			e.send(rank, text(9000, 1)) // a last batch, by which the loss of those before it shows
		}
	}
	g.mirrorsAll(prompts...)
	for _, target := range g.index() {
		gaps += target.Events.Gaps
		equal(t, "faults, orphans and caches taken for emptied", [3]int{target.Events.Faults, target.Events.Orphans, target.Resets}, [3]int{})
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
			if _, err := ask(e.client, e.url+completionPath, r.body(), rankHeader, "0"); err != nil {
				e.t.Error(err)
			}
		})
	}
	eventually(e.t, func() error { return unless(e.RankStats(0).Waiting >= len(requests), "the crowd has not arrived") })
}

// hangUp leaves a stream at its head.
func hangUp(g *gateway, body string) {
	req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, g.url+completionPath, strings.NewReader(`{"stream":true,`+body[1:]))
	req.Header.Set("Content-Type", "application/json")
	if resp, err := g.client.Do(req); err == nil {
		resp.Body.Close()
	}
}

// words returns text that shares no block with that of another topic.
func words(topic, n int) string {
	var b strings.Builder
	for random := rand.New(rand.NewPCG(2, uint64(topic))); n > 0; n-- {
		fmt.Fprintf(&b, " %c%c%c", 'a'+random.IntN(26), 'a'+random.IntN(26), 'a'+random.IntN(26))
	}
	return b.String()
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// chats is multi-turn traffic for four engines that hold about two thirds of it. Each client keeps its share of the
// conversations going, takes them in a random order, and replaces one after its sixth turn.
type chats struct {
	conversations, clients, requests int
	step                             time.Duration
}

// accuracy sums up a run of chats.
type accuracy struct {
	equal, over float64 // shares of the predictions
	evicted     float64 // the share of the later turns that had lost blocks
	hitRate     float64
}

func (c chats) run(t testing.TB, events bool) accuracy {
	var engines []*engine
	for range 4 {
		engines = append(engines, startEngine(t, withBlocks(c.conversations*4, block), func(e *simserver.Config) {
			e.Engine.MaxModelLen, e.Engine.Latency.DecodeToken, e.Engine.Latency.PrefillToken = 2048, c.step, c.step/200
		}))
	}
	g := startGateway(t, func(c *config.Config) { c.Index.KVEvents = events }, engines...)
	if events {
		g.awaitExact()
	}
	var equal, over, later, evicted, cached, prompt, topics atomic.Int64
	var running sync.WaitGroup
	for client := range c.clients {
		running.Go(func() {
			random := rand.New(rand.NewPCG(3, uint64(client)))
			own, lengths := make([][]message, c.conversations/c.clients), make([]int, c.conversations/c.clients)
			for range c.requests / c.clients {
				i := random.IntN(len(own))
				if len(own[i]) == 0 || len(own[i]) > 12 {
					own[i], lengths[i] = []message{{"system", words(-1-random.IntN(4), 100)}}, 0
				}
				own[i] = append(own[i], message{"user", words(int(topics.Add(1)), 30+random.IntN(60))})
				body, _ := json.Marshal(map[string]any{"model": "m", "messages": own[i], "max_tokens": 8 + random.IntN(40)})
				a, err := ask(g.client, g.url+chatPath, string(body))
				if err != nil {
					t.Error(err)
					return
				}
				count(&equal, a.predicted == a.cached)
				count(&over, a.predicted > a.cached)
				count(&later, lengths[i] > 0)
				count(&evicted, a.cached < lengths[i]-block)
				cached.Add(int64(a.cached))
				prompt.Add(int64(a.prompt))
				own[i], lengths[i] = append(own[i], message{"assistant", a.text}), a.prompt
			}
		})
	}
	running.Wait()
	if slices.ContainsFunc(g.index(), func(t target) bool { return isExact(t) != events }) {
		t.Errorf("a target has changed its mode: %+v", g.index())
	}
	share := func(n, of int64) float64 { return float64(n) / float64(of) }
	total := int64(c.requests / c.clients * c.clients)
	return accuracy{share(equal.Load(), total), share(over.Load(), total), share(evicted.Load(), later.Load()), share(cached.Load(), prompt.Load())}
}

func count(n *atomic.Int64, holds bool) {
	if holds {
		n.Add(1)
	}
}

func TestPredictionsEqualTheEnginesCount(t *testing.T) {
	traffic := chats{conversations: 400 / min(slowdown, 2), clients: 1, requests: 3000 / slowdown}
	exact, approximate := traffic.run(t, true), traffic.run(t, false)
	t.Logf("with events %+v, without %+v", exact, approximate)
	if exact.equal < 0.99 || exact.evicted < 0.05 || approximate.equal >= exact.equal {
		t.Error("want 99% equal with events and fewer without, on traffic that evicts")
	}
}

// BenchmarkPredictions reports the shares on longer and concurrent runs. Run it with -benchtime 1x.
func BenchmarkPredictions(b *testing.B) {
	for _, clients := range []int{1, 8, 32} {
		for _, mode := range []string{"exact", "approximate"} {
			b.Run(fmt.Sprint("clients=", clients, "/", mode), func(b *testing.B) {
				traffic := chats{conversations: 640, clients: clients, requests: 10_000, step: time.Duration(clients-1) * 50 * time.Microsecond}
				var a accuracy
				for b.Loop() {
					a = traffic.run(b, mode == "exact")
				}
				b.ReportMetric(100*a.equal, "%equal")
				b.ReportMetric(100*a.over, "%over")
				b.ReportMetric(100*a.evicted, "%evicted")
				b.ReportMetric(100*a.hitRate, "%hit")
			})
		}
	}
}
