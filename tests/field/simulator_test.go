package field_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	simengine "github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

// simulators are engines with a real prefix cache. They take no time unless they are given a latency.
type simulators []*rig.Simulator

func startSimulators(t *testing.T, n int, details bool, options ...option) (sims simulators, g *gateway) {
	return startTimedSimulators(t, n, details, simengine.Latency{}, options...)
}

func startTimedSimulators(t rig.TB, n int, details bool, latency simengine.Latency, options ...option) (sims simulators, g *gateway) {
	var replicas []config.Replica
	for i := range n {
		c := rig.InstantEngine()
		c.PromptTokensDetails, c.Engine.Latency = details, latency
		sim := rig.Simulate(t, ownAddress(), c)
		sims, replicas = append(sims, sim), append(replicas, config.Replica{ID: fmt.Sprint("s", i), URL: sim.URL})
	}
	g = launch(t, nil, append(options, func(c *config.Config) { c.Replicas = replicas })...)
	g.awaitHealthy(n)
	return sims, g
}

// ran returns an engine's record of a request.
func (sims simulators) ran(t *testing.T, id string) simserver.Sequence {
	t.Helper()
	for _, sim := range sims {
		for _, sequence := range sim.History() {
			if sequence.RequestID == id {
				return sequence
			}
		}
	}
	t.Fatalf("no engine ran %s", id)
	return simserver.Sequence{}
}

func turnOf(conversation, turn int) request {
	messages := []string{rig.Message("user", text(conversation, 600))}
	for i := range turn {
		messages = append(messages, rig.Message("assistant", "Yes."), rig.Message("user", text(i, 30)))
	}
	r := chat(named("turn", conversation, turn), whole, messages...).and(`"max_tokens":1`)
	return r.with("X-Request-Id", r.name)
}

func TestEnginesCanStandInForTheTokenizer(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	sims, g := startSimulators(t, 3, true, tokenizer("builtin:engine"))
	const conversations, turns = 6, 3
	exact := 0
	for turn := range turns {
		for i := range conversations {
			r := turnOf(i, turn)
			got := g.serve(r)
			ran := sims.ran(t, r.name)
			if turn > 0 && ran.CachedTokens < 500 {
				t.Errorf("%s found %d of %d tokens cached", r.name, ran.CachedTokens, ran.PromptTokens)
			}
			// A request is routed on its content, and has no count, if an engine is slow to give the tokens.
			if count := got.Header.Get("X-Inferrail-Prompt-Tokens"); count == strconv.Itoa(ran.PromptTokens) {
				exact++
			} else if count != "" {
				t.Errorf("%s was given %s tokens, and had %d", r.name, count, ran.PromptTokens)
			}
		}
	}
	if m := g.model(); 2*exact < conversations*turns || m.Keys != "tokens" || m.Disagreed > 0 {
		t.Errorf("%d requests were routed on tokens, and the model is %+v", exact, m)
	}
}

func TestASilentCacheResetIsFoundByItsMisses(t *testing.T) {
	each(t, map[string]bool{"from usage": true, "from counters": false}, func(t *testing.T, details bool) {
		sims, g := startSimulators(t, 1, details, tokenizer("builtin:sim"))
		// Hits are counted for all requests together, so each request is given a report of its own.
		send := func(r request) {
			g.serve(r)
			scrapes := sims[0].Record().Scrapes
			rig.Eventually(t, "the engine is scraped", func() bool { return sims[0].Record().Scrapes > scrapes+1 })
		}
		const conversations, untouched = 8, 7
		for i := range conversations {
			g.serve(turnOf(i, 0))
		}
		send(turnOf(0, 1))
		believed := func(i int) int { return g.Explain(turnOf(i, 2).body).Replicas[0].CachedTokens }
		if believed(untouched) < 500 {
			t.Fatalf("only %d tokens are believed to be cached", believed(untouched))
		}

		if reset := g.Post(sims[0].URL+"/reset_prefix_cache", ""); !reset.OK() {
			t.Fatalf("resetting the cache: %v", reset)
		}
		for i := range untouched {
			if send(turnOf(i, 2)); sims.ran(t, turnOf(i, 2).name).CachedTokens > 100 {
				t.Fatal("the engine's cache was not emptied")
			}
		}
		if believed(untouched) > 100 || believed(untouched-1) < 500 {
			t.Errorf("%d tokens that are gone are believed cached, and %d that are there", believed(untouched), believed(untouched-1))
		}
		rig.Eventually(t, "the log says so", func() bool { return g.Logged("cache has been emptied") == 1 })
	})
}
