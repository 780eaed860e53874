package field_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	simengine "github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

// startSplitSimulators starts two of each role, named p0, p1, d0 and d1, whose leases outlast any test.
func startSplitSimulators(t *testing.T, sglang bool, ranks int) (prefill, decode simulators, g *gateway) {
	var replicas []config.Replica
	startOne := func(role simserver.Role, i int) *rig.Simulator {
		c, host := rig.InstantEngine(), rig.OwnHost()
		c.DataParallelSize, c.Engine.Transfer = ranks, simengine.Transfer{Lease: time.Hour}
		c.Disaggregation = simserver.Disaggregation{Role: role, Host: host}
		if sglang {
			c.Manner = simserver.SGLang
		}
		sim := rig.Simulate(t, host+":0", c)
		replicas = append(replicas, config.Replica{
			ID: fmt.Sprint(role.String()[:1], i), URL: sim.URL,
			ReplicaSettings: config.ReplicaSettings{Role: role.String(), BootstrapPort: sim.SideChannelPort()},
		})
		return sim
	}
	for i := range 2 {
		prefill, decode = append(prefill, startOne(simserver.Prefill, i)), append(decode, startOne(simserver.Decode, i))
	}
	g = launch(t, nil, tokenizer("builtin:sim"), func(c *config.Config) { c.Replicas = replicas })
	g.awaitHealthy(len(replicas))
	return prefill, decode, g
}

func (sims simulators) awaitNothingHeld(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "no engine holds a block or a request", func() bool {
		return !slices.ContainsFunc(sims, func(s *rig.Simulator) bool {
			return s.Stats().UsedBlocks+s.Stats().Waiting+int(s.Record().AwaitingDecode) > 0
		})
	})
}

func TestEveryGeneratingAPIIsSplit(t *testing.T) {
	overBothExchanges(t, func(t *testing.T, sglang bool) {
		prefill, decode, g := startSplitSimulators(t, sglang, 1)
		for path, fields := range map[string]string{
			rig.ChatPath:      `"messages":[{"role":"user","content":%q}],"max_completion_tokens":5,"min_tokens":3`,
			"/v1/completions": `"prompt":%q,"max_tokens":5`,
			"/v1/responses":   `"input":%q,"max_output_tokens":5`,
			"/v1/messages":    `"messages":[{"role":"user","content":%q}],"max_tokens":5`,
		} {
			for _, stream := range []bool{whole, streamed} {
				id := named(path, stream)
				body := fmt.Sprintf(`{"model":"m","stream":%t,`+fields+"}", stream, text(id, 600))
				if got := g.do(request{path: path, body: body}.with("X-Request-Id", id)); got.Err != nil || got.Status != 200 ||
					regexp.MustCompile(`"error":\s*[{"]|remote_`).MatchString(got.Body) {
					t.Fatalf("%s: got %v", id, got)
				}
				p, d := prefill.ran(t, id), decode.ran(t, id)
				if p.GeneratedTokens != 1 || d.GeneratedTokens != 5 || p.Transfer != d.Transfer || d.TransferredTokens != d.PromptTokens-d.CachedTokens {
					t.Errorf("%s ran as %+v and %+v", id, p, d)
				}
			}
		}
		g.awaitSplits("split", 8)
		g.AwaitIdle()
		append(prefill, decode...).awaitNothingHeld(t)
	})
}

func TestAConversationKeepsItsPrefillRank(t *testing.T) {
	overBothExchanges(t, func(t *testing.T, sglang bool) {
		prefill, decode, g := startSplitSimulators(t, sglang, 3)
		rig.Eventually(t, "the ranks are known", func() bool { return g.Logged("each data-parallel rank") == 4 })
		places := map[string]bool{}
		for i := range 12 {
			var messages []string
			for turn := range 2 {
				id := named("turn", i, turn)
				messages = append(messages, rig.Message("user", text(id, 600)), rig.Message("assistant", "Yes."))
				got := g.serve(chat(id, whole, messages...).with("X-Request-Id", id))
				p := prefill.ran(t, id)
				if strconv.Itoa(p.Rank) != got.Header.Get("X-Inferrail-Prefill-Rank") || strconv.Itoa(decode.ran(t, id).Rank) != got.Header.Get("X-Inferrail-Rank") ||
					p.CachedTokens < turn*500 || strconv.Itoa(p.CachedTokens) != got.Header.Get("X-Inferrail-Cached-Tokens") {
					t.Errorf("%s was prefilled as %+v, and has the headers %v", id, p, got.Header)
				}
				places[got.Header.Get(prefillHeader)+strconv.Itoa(p.Rank)] = true
			}
		}
		if len(places) < 4 {
			t.Errorf("only %v computed prompts", places)
		}
	})
}

func TestFailingDecodeEnginesLeaveNoBlocksPinned(t *testing.T) {
	overBothExchanges(t, func(t *testing.T, sglang bool) {
		for _, fault := range []simserver.Fault{simserver.FailedPull, simserver.InstantError, simserver.Overloaded} {
			prefill, decode, g := startSplitSimulators(t, sglang, 1)
			decode[0].Enable(fault)
			for i := range 4 {
				r := long(named("r", i), i%2 == 0)
				if got := g.do(r); got.Err != nil || got.Status != 200 || strings.Contains(got.Body, `"error"`) {
					t.Errorf("%v: got %v", fault, got)
				}
			}
			if decode[0].Record().Received == 0 {
				t.Errorf("%v: the failing engine was never tried", fault)
			}
			g.AwaitIdle()
			append(prefill, decode...).awaitNothingHeld(t)
		}
	})
}
