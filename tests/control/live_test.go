package control_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// hold sends a request that an engine keeps until it is released, and returns that engine once it has it.
func (g *gateway) hold(text string, header ...string) (*engine, <-chan response) {
	g.t.Helper()
	done := make(chan response, 1)
	go func() { done <- g.do(http.MethodPost, g.url+chatPath, chatBody("m", "hold"+text, false), header...) }()
	select {
	case <-g.engines[0].held:
		return g.engines[0], done
	case <-g.engines[1].held:
		return g.engines[1], done
	case r := <-done:
		g.t.Fatalf("no engine got the request: %+v", r)
		return nil, nil
	}
}

type explanation struct {
	Policy       string
	PromptTokens int `json:"prompt_tokens"`
	Replicas     []struct {
		Replica      string
		CachedTokens int `json:"cached_tokens"`
		Estimate     struct {
			PrefillSecs float64 `json:"prefill_secs"`
		}
	}
}

func (g *gateway) explain(query, model, text string) (e explanation) {
	g.t.Helper()
	g.decode(g.do(http.MethodPost, g.admin+"/admin/explain"+chatPath+query, chatBody(model, text, false)), &e)
	return e
}

func TestAModelsSettingsChangeLive(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	byAlias := func() int { return g.do(http.MethodPost, g.url+chatPath, chatBody("chat", "hello", false)).status }
	want(t, "before the alias", byAlias(), http.StatusNotFound)
	g.patch(`{"models": [{"name": "m", "aliases": ["chat"], "policy": "cost_model", "cost_model": {"prefill_fixed_secs": 7}}]}`)
	want(t, "the alias's policy", g.chat("chat", "hello").policy, "cost_model")
	want(t, "another model's policy", g.chat("n", "hello").policy, "round_robin")
	want(t, "the price", int(g.explain("", "m", "hello").Replicas[0].Estimate.PrefillSecs), 7)
	want(t, "the alias is listed", strings.Contains(g.do(http.MethodGet, g.url+"/v1/models", "").body, `"chat"`), true)

	g.patch(`{"models": null}`)
	want(t, "after the alias", byAlias(), http.StatusNotFound)
	want(t, "the policy", g.chat("m", "hello").policy, "round_robin")
	g.wantNoMetric(`inferrail_model_policy\{.*cost_model`)
}

func TestRetriesAndTheLoggingOfPromptsChangeLive(t *testing.T) {
	g := start(t, 3, "routing: {default_policy: round_robin}")
	g.chat("m", "first words")
	g.patch(`{"logging": {"log_prompts": true}}`)
	g.chat("m", "second words")
	g.patch(`{"logging": {"log_prompts": false}}`)
	g.chat("m", "third words")
	for words, logged := range map[string]bool{"first words": false, "second words": true, "third words": false} {
		want(t, words+" are logged", strings.Contains(g.log.String(), words), logged)
	}

	for attempts := range int64(2) {
		g.patch(fmt.Sprintf(`{"retry": {"max_attempts": %d}}`, attempts+1))
		for _, e := range g.engines {
			e.failing.Store(true)
			e.requests.Store(0)
		}
		g.do(http.MethodPost, g.url+chatPath, chatBody("m", "hello", false))
		want(t, "attempts", g.engines[0].requests.Load()+g.engines[1].requests.Load()+g.engines[2].requests.Load(), attempts+1)
	}
}

func TestHealthSettingsChangeLiveAndHealthIsKept(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	g.patch(`{"health": {"interval": "10ms", "unhealthy_threshold": 100000}}`)
	g.engines[1].sick.Store(true)
	probes := g.engines[1].probes.Load()
	g.eventually("more probes than a minute had before", func() bool { return g.engines[1].probes.Load() > probes+70 })
	want(t, "healthy under the new threshold", g.fleet()[1].Healthy, true)
	g.patch(`{"health": {"unhealthy_threshold": 1}}`)
	g.eventually("the replica is down", func() bool { return !g.fleet()[1].Healthy })

	g.patch(`{"health": {"unhealthy_threshold": 100000}, "replicas": ` + g.replicas(1, 0) + `}`)
	for range 4 {
		want(t, "the replica", g.chat("m", "hello").replica, "r0")
	}
}

func TestPoliciesKeepTheirMemoryUnlessTheirSettingsChange(t *testing.T) {
	g := start(t, 3, "routing: {default_policy: round_robin, session_affinity: true}\nmodels: [{name: n, policy: cost_model}]")
	for i := range 7 {
		want(t, "the turn", g.chat("m", "hello").replica, fmt.Sprint("r", i%3))
		g.patch(fmt.Sprintf(`{"routing": {"epsilon": %d}}`, i+2))
	}

	steered := func() float64 {
		g.chat("n", "hello", "X-Session-Id", "one")
		n, _ := g.metric(`inferrail_routing_steered_total\{.*"session"`)
		return n
	}
	want(t, "a new conversation", steered(), 0)
	g.patch(`{"routing": {"default_policy": "p2c", "kv_aware": {"cache_weight": 9}, "shadow": ["random"]}}`)
	want(t, "after a change to other policies", steered(), 1)
	g.patch(`{"routing": {"kappa": 0.5}}`)
	want(t, "after a change to its own", steered(), 1)
}

func TestAReplicaThatStaysKeepsItsCacheCountersAndCordon(t *testing.T) {
	g := prepare(t, 3)
	g.write(g.file, g.text("", 0, 1))
	g.run()
	want(t, "cordon", g.do(http.MethodPost, g.admin+"/admin/replicas/r1/cordon", "").status, http.StatusOK)
	long := strings.Repeat("a long prompt ", 400)
	g.chat("m", long)
	cached := g.explain("", "m", long).Replicas[0].CachedTokens

	g.patch(`{"routing": {"default_policy": "round_robin"}, "replicas": ` + strings.Replace(g.replicas(), `"r0",`, `"r0", "max_concurrency": 9,`, 1) + `}`)
	if now := g.explain("", "m", long).Replicas[0].CachedTokens; cached == 0 || now != cached {
		t.Errorf("r0 had %d tokens cached, and has %d", cached, now)
	}
	g.wantMetric(`inferrail_routing_decisions_total\{.*replica="r0"`, 1)
	for range 4 {
		g.chat("m", "hello")
	}
	want(t, "requests of the cordoned replica", g.engines[1].requests.Load(), 0)
	want(t, "the new replica has requests", g.engines[2].requests.Load() > 0, true)
}

func TestARequestOnARemovedReplicaFinishesThere(t *testing.T) {
	g := prepare(t, 2)
	g.write(g.file, g.text("", 0))
	busy, done := g.run().hold("")
	g.patch(`{"replicas": ` + g.replicas(1) + `}`)
	want(t, "the replica of a new request", g.chat("m", "hello").replica, "r1")
	if old := g.fleet()[0]; old.ID != "r0" || !old.Leaving || old.InFlight != 1 {
		t.Errorf("the old replica is %+v", old)
	}

	busy.release <- struct{}{}
	want(t, "the held request", <-done, response{http.StatusOK, answer, "r0", "fleet_cost"})
	g.eventually("the old replica and its series are gone", func() bool {
		_, series := g.metric(`inferrail_.*replica="r0"`)
		return len(g.fleet()) == 1 && series == 0
	})
}

func TestAReplicaMovesToAnotherAddressUnderItsName(t *testing.T) {
	g := prepare(t, 2)
	g.write(g.file, g.text("", 0))
	busy, done := g.run().hold("")
	g.patch(`{"replicas": ` + strings.Replace(g.replicas(1), "r1", "r0", 1) + `}`)
	want(t, "the name", g.chat("m", "hello").replica, "r0")
	want(t, "requests at the new address", g.engines[1].requests.Load(), 1)
	g.wantMetric(`inferrail_routing_decisions_total\{.*replica="r0"`, 2)

	g.patch(`{"replicas": ` + g.replicas(0) + `}`)
	g.chat("m", "hello")
	want(t, "requests back at the old address", busy.requests.Load(), 2)
	busy.release <- struct{}{}
	want(t, "the held request", (<-done).status, http.StatusOK)
	g.eventually("one replica is left", func() bool { return slices.Equal(ids(g.fleet()), []string{"r0"}) })
	g.chat("m", "hello")
}

func ids(fleet []replicaStatus) (ids []string) {
	for _, r := range fleet {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestARetryKeepsTheConfigAndArmThatItBeganWith(t *testing.T) {
	g := start(t, 2, "routing: {split: {round_robin: 50, least_request: 50}}")
	arm := g.chat("m", "hello", "X-Request-Id", "same").policy
	first, done := g.hold("", "X-Request-Id", "same")
	g.patch(`{"routing": {"split": null, "default_policy": "p2c"}, "retry": {"max_attempts": 1}}`)
	first.failing.Store(true)
	for _, e := range g.engines {
		e.release <- struct{}{}
	}
	if r := <-done; r.status != http.StatusOK || r.policy != arm {
		t.Errorf("got %+v, want an answer under %s", r, arm)
	}
	want(t, "attempts, with the first request's", g.engines[0].requests.Load()+g.engines[1].requests.Load(), 3)
}

func TestACapChangesUnderARunningRequest(t *testing.T) {
	g := start(t, 2, "")
	capped := func(most int) int {
		g.patch(fmt.Sprintf(`{"replicas": [{"id": "r0", "url": %q, "max_concurrency": %d}]}`, g.engines[0].URL, most))
		return g.do(http.MethodPost, g.url+chatPath, chatBody("m", "hello", false)).status
	}
	want(t, "with no cap", capped(0), http.StatusOK)
	g.waitIdle()
	busy, done := g.hold("")
	want(t, "at the cap", capped(1), http.StatusServiceUnavailable)
	want(t, "under a higher one", capped(2), http.StatusOK)
	busy.release <- struct{}{}
	want(t, "the held request", (<-done).status, http.StatusOK)
}

func TestARequestThatWaitsInTheQueueSurvivesTheLossOfItsReplica(t *testing.T) {
	g := prepare(t, 2)
	g.engines[0].full.Store(true)
	g.write(g.file, g.text("routing: {queue: {max_wait: 1h}}\nload: {max_age: 1h, scrape_timeout: 1m}\n"+
		"tokenizer: {default: 'builtin:sim', max_wait: 1m}", 0))
	g.run()
	// The router shuts only a replica whose speed it has measured, and this one has memory for one long prompt.
	for range 16 {
		want(t, "a stream", g.do(http.MethodPost, g.url+chatPath, chatBody("m", "hi", true)).body, events)
	}
	long := strings.Repeat(" long words", 2000)
	blocks := g.explain("", "m", long).PromptTokens * 3 / 2 / 16
	g.patch(fmt.Sprintf(`{"replicas": [{"id": "r0", "url": %q, "kv_capacity_blocks": %d}]}`, g.engines[0].URL, blocks))
	g.eventually("the engine has reported", func() bool { return strings.Contains(g.get("/admin/replicas").body, `"fresh": true`) })
	g.waitIdle()
	busy, done := g.hold(long)
	waiter := make(chan response, 1)
	go func() { waiter <- g.do(http.MethodPost, g.url+chatPath, chatBody("m", "other"+long, false)) }()
	g.eventually("the request waits", func() bool { return g.fleet()[0].Waiting > 0 || len(waiter) > 0 })

	g.patch(`{"routing": {"default_policy": "p2c"}, "replicas": ` + g.replicas(1) + `}`)
	want(t, "the waiter", <-waiter, response{http.StatusOK, answer, "r1", "fleet_cost"})
	busy.release <- struct{}{}
	want(t, "the held request", (<-done).status, http.StatusOK)
}
