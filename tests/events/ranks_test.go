package events_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

// occupy stalls an engine, and leaves n requests that the gateway knows nothing of in a rank's queue.
func occupy(e *engine, rank, n int) {
	e.Enable(simserver.NoTokens)
	rig.Background(e.t, func(ctx context.Context) error {
		var waiting sync.WaitGroup
		defer waiting.Wait()
		for i := range n {
			waiting.Go(func() {
				rig.Read(e.client.Open(ctx, http.MethodPost, e.URL+completionPath, text(7000+i, 100).body(), rankHeader, strconv.Itoa(rank)))
			})
		}
		return nil
	})
}

func TestTurnsReturnToTheirRank(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]option{
		"vLLM": asRelease("vllm-0.32"), "SGLang": asRelease("sglang-0.5.20"), "no events": withoutEvents,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := startEngine(t, withRanks(4), option, withBlocks(1024, block))
			g := startGateway(t, nil, e)
			rig.Equal(t, "a rank's capacity, to a block", g.await(3, "to be there", func(target) bool { return true }).CapacityBlocks/2, 512)
			prompts, ranks, used := texts(0, 31, 20), make([]int, 31), map[int]bool{}
			for turn := range 3 {
				for i := range prompts {
					a := g.send(prompts[i], rankHeader, "3") // a client has no say
					history := e.History()
					ran := history[len(history)-1]
					rig.Equal(t, "the rank in the answer", a.rank, ran.Rank)
					if turn > 0 {
						rig.Equal(t, "a later turn's rank", ran.Rank, ranks[i])
						rig.Equal(t, "its hit", ran.CachedTokens, (19+turn)*block)
					}
					prompts[i], ranks[i], used[ran.Rank] = prompts[i].then(100+turn, 1), ran.Rank, true
				}
			}
			rig.Equal(t, "ranks in use", len(used), 4)
			if e.Publisher(0) != nil {
				g.mirrorsAll(prompts...)
			}
		})
	}
}

func TestAHotRankIsAvoided(t *testing.T) {
	t.Parallel()
	e := startEngine(t, withRanks(4))
	g := startGateway(t, patientScrapes, e)
	g.awaitExact()
	shared := text(0, 10)
	e.send(1, shared)
	e.send(2, shared)
	g.mirrorsAll(shared)
	// Of two ranks that hold a prompt, the one that would have had the request is made the hot one.
	hot := g.explain(shared).WinnerRank
	occupy(e, hot, 30)
	rig.Await(t, fmt.Sprint("rank ", hot, " is seen to be hot"), func() explanation { return g.explain(shared) }, func(x explanation) bool {
		return x.Replicas[hot].Outside == 30 && x.Replicas[3-hot].Outside == 0 && x.WinnerRank == 3-hot
	})
}

func TestEvictingOnOneRankLeavesTheOthersCopy(t *testing.T) {
	t.Parallel()
	e, g := followed(t, withRanks(4))
	shared := text(0, 10)
	e.send(1, shared)
	e.send(2, shared)
	g.mirrorsAll(shared)
	e.send(1, texts(100, 30, 10)...)
	g.mirrorsAll(shared)
	g.believes(1, shared, match{})
	a := g.send(shared)
	rig.Equal(t, "rank, prediction and hit", [3]int{a.rank, a.predicted, a.cached}, [3]int{2, 10 * block, 10 * block})
}

func TestRanksCanBeSetInTheConfig(t *testing.T) {
	t.Parallel()
	// SGLang's manner finds adjoining ports. Without metrics, nothing else tells of the ranks.
	e := startEngine(t, withRanks(2), asRelease("sglang-0.5.18"), withFault(simserver.NoMetrics|simserver.NoEventSources))
	sockets := e.Publisher(0).Config()
	e.sockets = config.KVEvents{Endpoint: sockets.Endpoint.String(), ReplayEndpoint: sockets.ReplayEndpoint.String()}
	g := startGateway(t, func(c *config.Config) { c.Replicas[0].DataParallelSize = 2 }, e)
	e.awaitSubscriber()
	e.send(1, text(0, 10))
	g.mirrorsAll(text(0, 10))
	rig.Equal(t, "the rank", g.send(text(0, 10)).rank, 1)

	whole := startGateway(t, func(c *config.Config) { c.Replicas[0].DataParallelSize = 1 }, startEngine(t, withRanks(2)))
	whole.await(0, "to say why it is not exact", func(t target) bool { return strings.Contains(t.Reason, "data_parallel_size") })
	whole.send(text(0, 10))
	rig.Equal(t, "the hit on the rank that the engine chose next", whole.send(text(0, 10)).cached, 0)
}
