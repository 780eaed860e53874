package control_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

func TestAModelsSettingsChangeLive(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	byAlias := func() int { return g.Chat(chatBody("chat", "hello", false)).Status }
	rig.Equal(t, "before the alias", byAlias(), http.StatusNotFound)
	g.Patch(`{"models": [{"name": "m", "aliases": ["chat"], "policy": "cost_model", "cost_model": {"prefill_fixed_secs": 7}}]}`)
	rig.Equal(t, "the alias's policy", g.chat("chat", "hello").Policy(), "cost_model")
	rig.Equal(t, "another model's policy", g.chat("n", "hello").Policy(), "round_robin")
	rig.Equal(t, "the price", int(g.Explain(chatBody("m", "hello", false)).Replicas[0].Estimate.PrefillSecs), 7)
	rig.Equal(t, "the alias is listed", strings.Contains(g.Get(g.URL+"/v1/models").Body, `"chat"`), true)

	g.Patch(`{"models": null}`)
	rig.Equal(t, "after the alias", byAlias(), http.StatusNotFound)
	rig.Equal(t, "the policy", g.chat("m", "hello").Policy(), "round_robin")
	g.wantNoMetric(`inferrail_model_policy\{.*cost_model`)
}

func TestRetriesAndTheLoggingOfPromptsChangeLive(t *testing.T) {
	g := start(t, 3, "routing: {default_policy: round_robin}")
	g.chat("m", "first words")
	g.Patch(`{"logging": {"log_prompts": true}}`)
	g.chat("m", "second words")
	g.Patch(`{"logging": {"log_prompts": false}}`)
	g.chat("m", "third words")
	for words, logged := range map[string]bool{"first words": false, "second words": true, "third words": false} {
		rig.Equal(t, words+" are logged", strings.Contains(g.Log(), words), logged)
	}

	for attempts := range int64(2) {
		g.Patch(fmt.Sprintf(`{"retry": {"max_attempts": %d}}`, attempts+1))
		for _, e := range g.engines {
			e.failing.Store(true)
			e.requests.Store(0)
		}
		g.Chat(chatBody("m", "hello", false))
		rig.Equal(t, "attempts", g.engines[0].requests.Load()+g.engines[1].requests.Load()+g.engines[2].requests.Load(), attempts+1)
	}
}

func TestHealthSettingsChangeLiveAndHealthIsKept(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	g.Patch(`{"health": {"interval": "10ms", "unhealthy_threshold": 100000}}`)
	g.engines[1].sick.Store(true)
	probes := g.engines[1].probes.Load()
	rig.Eventually(t, "more probes than a minute had before", func() bool { return g.engines[1].probes.Load() > probes+70 })
	rig.Equal(t, "healthy under the new threshold", g.Replicas()[1].Healthy, true)
	g.Patch(`{"health": {"unhealthy_threshold": 1}}`)
	rig.Eventually(t, "the replica is down", func() bool { return !g.Replicas()[1].Healthy })

	g.Patch(`{"health": {"unhealthy_threshold": 100000}, "replicas": ` + g.replicas(1, 0) + `}`)
	for range 4 {
		rig.Equal(t, "the replica", g.chat("m", "hello").Replica(), "r0")
	}
}

func TestPoliciesKeepTheirMemoryUnlessTheirSettingsChange(t *testing.T) {
	g := start(t, 3, "routing: {default_policy: round_robin, session_affinity: true}\nmodels: [{name: n, policy: cost_model}]")
	for i := range 7 {
		rig.Equal(t, "the turn", g.chat("m", "hello").Replica(), fmt.Sprint("r", i%3))
		g.Patch(fmt.Sprintf(`{"routing": {"epsilon": %d}}`, i+2))
	}

	steered := func() float64 {
		g.chat("n", "hello", "X-Session-Id", "one")
		n, _ := g.Sum(`inferrail_routing_steered_total\{.*"session"`)
		return n
	}
	rig.Equal(t, "a new conversation", steered(), 0)
	g.Patch(`{"routing": {"default_policy": "p2c", "kv_aware": {"cache_weight": 9}, "shadow": ["random"]}}`)
	rig.Equal(t, "after a change to other policies", steered(), 1)
	g.Patch(`{"routing": {"kappa": 0.5}}`)
	rig.Equal(t, "after a change to its own", steered(), 1)
}

func TestARetryKeepsTheConfigAndArmThatItBeganWith(t *testing.T) {
	g := start(t, 2, "routing: {split: {round_robin: 50, least_request: 50}}")
	arm := g.chat("m", "hello", "X-Request-Id", "same").Policy()
	first, done := g.hold("", "X-Request-Id", "same")
	g.Patch(`{"routing": {"split": null, "default_policy": "p2c"}, "retry": {"max_attempts": 1}}`)
	first.failing.Store(true)
	for _, e := range g.engines {
		e.release <- struct{}{}
	}
	if r := <-done; r.Status != http.StatusOK || r.Policy() != arm {
		t.Errorf("got %+v, want an answer under %s", r, arm)
	}
	rig.Equal(t, "attempts, with the first request's", g.engines[0].requests.Load()+g.engines[1].requests.Load(), 3)
}
