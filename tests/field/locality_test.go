package field_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

// agentTurn is a coding agent's Messages request. Each turn adds 30,000 tokens, has a new billing line, and marks only
// its last block for caching.
func agentTurn(agent, turn int, user string) request {
	const mark = `,"cache_control":{"type":"ephemeral"}`
	var b strings.Builder
	b.Grow((turn + 1) * 31_000 * bytesPerToken)
	fmt.Fprintf(&b, `{"model":"m","stream":true,%s"max_tokens":32000,"system":[{"type":"text","text":`+
		`"x-anthropic-billing-header: cc_version=2.1.%d; cch=%05x;"},{"type":"text","text":"%s"%s}],"messages":[`,
		user, turn, 7919*(agent*8+turn+1), text("instructions", 3000), []string{mark, ""}[turn%2])
	for i := 0; i <= turn; i++ {
		b.WriteString(`{"role":"user","content":[{"type":"text","text":"` + text(named(agent, i), 0))
		b.WriteString(corpus()[:(27_000+3000*min(i, 1))*bytesPerToken])
		if i < turn {
			b.WriteString(`"}]},` + rig.Message("assistant", "Done.") + ",")
		}
	}
	b.WriteString(`"` + mark + `}]}]}`)
	return request{name: named("turn", turn, agent), path: "/v1/messages", body: b.String()}
}

func TestAgentsStayWarmAsTheirConversationsGrow(t *testing.T) {
	const agents, turns = 40 / lighter, 5
	for name, user := range map[string]string{"no key": "", "one key for all": `"user":"ci","metadata":{"user_id":"ci"},`} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 4, withMetrics)
			g := start(t, f)
			g.burstOf(f, "turn-0", agents, func(i int) request { return agentTurn(i, 0, user) })
			if counts := f.counts("turn-0"); slices.Min(counts) < agents/len(f)/2 {
				t.Errorf("the conversations began on %v", counts)
			}
			f[:2].set(func(h *habits) { h.kvUsage = 0.93 })
			rig.Eventually(t, "the engines' memory is seen to be full", func() bool {
				return g.replica(f[0]).Load.KVUsage > 0.9 && g.replica(f[1]).Load.KVUsage > 0.9
			})
			// The full engines are also the only ones with answers to generate. No prefill waits anywhere.
			finish := newGate()
			f.set(doing(func(c *call) {
				if c.token(); strings.HasPrefix(c.name, "running") {
					c.waitFor(finish.opened)
				}
				c.finish()
			}))
			defer g.streamOnEach(f[:2], "running")()
			defer finish.open()
			warm := 0
			for turn := 1; turn < turns; turn++ {
				for i := range agents {
					g.serve(agentTurn(i, turn, user))
					if f.only(named("turn", turn, i)).engine == f.only(named("turn", turn-1, i)).engine {
						warm++
					}
				}
			}
			if later := agents * (turns - 1); 100*warm < 95*later {
				t.Errorf("%d of %d turns found their engine", warm, later)
			}
		})
	}
}

// findTheirEngines puts conversation i on engine i, and checks that its next turn goes there of its own accord.
func findTheirEngines(g *gateway, f fleet, prefix string, conversation func(i int, more ...string) string) {
	g.T.Helper()
	for i, e := range f {
		g.through(e.id, func() { g.serve(request{name: named(prefix, "first", i), body: conversation(i)}) })
	}
	for i, e := range f {
		next := request{name: named(prefix, "next", i), body: conversation(i, rig.Message("assistant", "Yes."), rig.Message("user", "Go on."))}
		if g.serve(next); f.only(next.name).engine != e {
			g.T.Errorf("%s went to %s, want %s", next.name, f.only(next.name).engine.id, e.id)
		}
	}
}

func TestTurnsFindTheirEngineWhateverTheTokenizerSees(t *testing.T) {
	conversations := map[string]func(i int, more ...string) string{
		"tools": func(i int, more ...string) string {
			body := rig.ChatBody("m", whole, append([]string{rig.Message("user", text("task", 2000))}, more...)...)
			return fmt.Sprintf(`%s,"tools":[{"type":"function","function":{"name":"f","description":"%s"}}]}`, body[:len(body)-1], text(i, 200))
		},
		"late turns": func(i int, more ...string) string {
			early := slices.Repeat([]string{rig.Message("user", text("question", 100)), rig.Message("assistant", text("answer", 100))}, 20)
			return rig.ChatBody("m", whole, slices.Concat(early, []string{rig.Message("user", text(i, 1000))}, more)...)
		},
		"the end of a long document": func(i int, more ...string) string {
			return rig.ChatBody("m", whole, append([]string{rig.Message("user", text("document", 50_000)+text(i, 2000))}, more...)...)
		},
	}
	// The engines count tokens in a way of their own, so any tokenizer is a wrong one.
	for name, spec := range map[string]string{
		"none": "", "a missing one": "/no/such/model", "a wrong one": "builtin:sim",
		"one without a template": "../../internal/prompt/testdata/models/gpt2",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 4)
			g := start(t, f, tokenizer(spec))
			for differingIn, conversation := range conversations {
				findTheirEngines(g, f, named(differingIn), conversation)
			}
		})
	}
}

// Most of such a burst finds the tokenizer's workers busy, so a conversation passes from one kind of key to the other.
func TestLongPromptsThatArriveAtOnceKeepTheirEngines(t *testing.T) {
	const n = 32 / lighter
	f := newFleet(t, 4, withMetrics)
	g := start(t, f, tokenizer("builtin:sim"))
	opening := func(i int) []string { return []string{rig.Message("user", text(i, 150_000))} }
	g.burst(f, "first", n, opening)
	if counts := f.counts("first"); slices.Min(counts) < n/len(f)/2 {
		t.Errorf("the prompts went to %v", counts)
	}
	g.burst(f, "next", n, func(i int) []string {
		return append(opening(i), rig.Message("assistant", "Yes."), rig.Message("user", "Go on."))
	})
	for i := range n {
		if first, next := f.only(named("first", i)).engine, f.only(named("next", i)).engine; first != next {
			t.Errorf("conversation %d moved from %s to %s", i, first.id, next.id)
		}
	}
}

func TestLastingDisagreementOnTokensIsCountedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	var counted atomic.Int64
	f := newFleet(t, 3, doing(func(c *call) { c.finishCounting(int(counted.Load())) }))
	g := start(t, f, tokenizer("builtin:sim"))
	send := func(prefix string, n, extraTokens int) {
		for i := range n {
			r := chat(named(prefix, i), i%2 == 0, rig.Message("user", text(named(prefix, i), 20+i%16*12)))
			counted.Store(int64(g.Explain(r.body).PromptTokens + extraTokens))
			g.serve(r)
			g.AwaitIdle()
		}
	}
	if send("agreeing", 10, 0); g.model().Keys != "tokens" || g.model().Disagreed > 0 {
		t.Fatalf("while the engines agree the model is %+v", g.model())
	}
	send("differing", 120, 25)
	if m := g.model(); m.Keys != "content" || m.Disagreed < 16 || len(m.Demoted) != 1 {
		t.Errorf("the model is %+v", m)
	}
	want := []string{`inferrail_tokenizer_demoted_kinds{model="m"} 1`}
	if got := g.Series("inferrail_tokenizer_demoted_kinds"); !slices.Equal(got, want) {
		t.Errorf("the metrics show %q, want %q", got, want)
	}
	if g.Logged("keep differing") != 1 || g.Logged("a constant +25 tokens") != 1 || g.Logged("likely cause is another chat template") != 1 {
		t.Error("want one line in the log, with the difference and its cause")
	}
	f.set(doing((*call).answer))
	findTheirEngines(g, f, "afterwards", func(i int, more ...string) string {
		return rig.ChatBody("m", whole, append([]string{rig.Message("user", text(i, 2000))}, more...)...)
	})
}
