package events_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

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
					own[i], lengths[i] = []message{{"system", rig.Words(-1-random.IntN(4), 100)}}, 0
				}
				own[i] = append(own[i], message{"user", rig.Words(int(topics.Add(1)), 30+random.IntN(60))})
				body, _ := json.Marshal(map[string]any{"model": "m", "messages": own[i], "max_tokens": 8 + random.IntN(40)})
				a, err := ask(g.Client, g.URL+rig.ChatPath, string(body))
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
