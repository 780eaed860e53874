package control_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

// answeredBy checks for a replica's whole answer under the default policy.
func answeredBy(t *testing.T, r rig.Response, replica string) {
	t.Helper()
	if !r.OK() || r.Body != answer || r.Replica() != replica || r.Policy() != "fleet_cost" {
		t.Errorf("got %v under %s, want an answer of %s under fleet_cost", r, r.Policy(), replica)
	}
}

func TestAReplicaThatStaysKeepsItsCacheCountersAndCordon(t *testing.T) {
	g := prepare(t, 3)
	g.write(g.file, g.text("", 0, 1))
	g.run()
	rig.Equal(t, "cordon", g.Post(g.Admin+"/admin/replicas/r1/cordon", "").Status, http.StatusOK)
	long := strings.Repeat("a long prompt ", 400)
	g.chat("m", long)
	cached := g.Explain(chatBody("m", long, false)).Replicas[0].CachedTokens

	g.Patch(`{"routing": {"default_policy": "round_robin"}, "replicas": ` + strings.Replace(g.replicas(), `"r0",`, `"r0", "max_concurrency": 9,`, 1) + `}`)
	if now := g.Explain(chatBody("m", long, false)).Replicas[0].CachedTokens; cached == 0 || now != cached {
		t.Errorf("r0 had %d tokens cached, and has %d", cached, now)
	}
	g.wantMetric(`inferrail_routing_decisions_total\{.*replica="r0"`, 1)
	for range 4 {
		g.chat("m", "hello")
	}
	rig.Equal(t, "requests of the cordoned replica", g.engines[1].requests.Load(), 0)
	rig.Equal(t, "the new replica has requests", g.engines[2].requests.Load() > 0, true)
}

func TestARequestOnARemovedReplicaFinishesThere(t *testing.T) {
	g := prepare(t, 2)
	g.write(g.file, g.text("", 0))
	busy, done := g.run().hold("")
	g.Patch(`{"replicas": ` + g.replicas(1) + `}`)
	rig.Equal(t, "the replica of a new request", g.chat("m", "hello").Replica(), "r1")
	if old := g.Replicas()[0]; old.ID != "r0" || !old.Leaving || old.InFlight != 1 {
		t.Errorf("the old replica is %+v", old)
	}

	busy.release <- struct{}{}
	answeredBy(t, <-done, "r0")
	rig.Eventually(t, "the old replica and its series are gone", func() bool {
		_, series := g.Sum(`inferrail_.*replica="r0"`)
		return len(g.Replicas()) == 1 && series == 0
	})
}

func TestAReplicaMovesToAnotherAddressUnderItsName(t *testing.T) {
	g := prepare(t, 2)
	g.write(g.file, g.text("", 0))
	busy, done := g.run().hold("")
	g.Patch(`{"replicas": ` + strings.Replace(g.replicas(1), "r1", "r0", 1) + `}`)
	rig.Equal(t, "the name", g.chat("m", "hello").Replica(), "r0")
	rig.Equal(t, "requests at the new address", g.engines[1].requests.Load(), 1)
	g.wantMetric(`inferrail_routing_decisions_total\{.*replica="r0"`, 2)

	g.Patch(`{"replicas": ` + g.replicas(0) + `}`)
	g.chat("m", "hello")
	rig.Equal(t, "requests back at the old address", busy.requests.Load(), 2)
	busy.release <- struct{}{}
	rig.Equal(t, "the held request", (<-done).Status, http.StatusOK)
	rig.Eventually(t, "one replica is left", func() bool { return slices.Equal(ids(g.Replicas()), []string{"r0"}) })
	g.chat("m", "hello")
}

func ids(fleet []rig.Replica) (ids []string) {
	for _, r := range fleet {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestACapChangesUnderARunningRequest(t *testing.T) {
	g := start(t, 2, "")
	capped := func(most int) int {
		g.Patch(fmt.Sprintf(`{"replicas": [{"id": "r0", "url": %q, "max_concurrency": %d}]}`, g.engines[0].URL, most))
		return g.Chat(chatBody("m", "hello", false)).Status
	}
	rig.Equal(t, "with no cap", capped(0), http.StatusOK)
	g.AwaitIdle()
	busy, done := g.hold("")
	rig.Equal(t, "at the cap", capped(1), http.StatusServiceUnavailable)
	rig.Equal(t, "under a higher one", capped(2), http.StatusOK)
	busy.release <- struct{}{}
	rig.Equal(t, "the held request", (<-done).Status, http.StatusOK)
}

func TestARequestThatWaitsInTheQueueSurvivesTheLossOfItsReplica(t *testing.T) {
	g := prepare(t, 2)
	g.engines[0].full.Store(true)
	g.write(g.file, g.text("routing: {queue: {max_wait: 1h}}\nload: {max_age: 1h, scrape_timeout: 1m}\n"+
		"tokenizer: {default: 'builtin:sim', max_wait: 1m}", 0))
	g.run()
	// The router shuts only a replica whose speed it has measured, and this one has memory for one long prompt.
	for range 16 {
		rig.Equal(t, "a stream", g.Chat(chatBody("m", "hi", true)).Body, events)
	}
	long := strings.Repeat(" long words", 2000)
	blocks := g.Explain(chatBody("m", long, false)).PromptTokens * 3 / 2 / 16
	g.Patch(fmt.Sprintf(`{"replicas": [{"id": "r0", "url": %q, "kv_capacity_blocks": %d}]}`, g.engines[0].URL, blocks))
	rig.Eventually(t, "the engine has reported", func() bool { return strings.Contains(g.get("/admin/replicas").Body, `"fresh": true`) })
	g.AwaitIdle()
	busy, done := g.hold(long)
	waiter := make(chan rig.Response, 1)
	go func() { waiter <- g.Chat(chatBody("m", "other"+long, false)) }()
	rig.Eventually(t, "the request waits", func() bool { return g.Replicas()[0].Waiting > 0 || len(waiter) > 0 })

	g.Patch(`{"routing": {"default_policy": "p2c"}, "replicas": ` + g.replicas(1) + `}`)
	answeredBy(t, <-waiter, "r1")
	busy.release <- struct{}{}
	rig.Equal(t, "the held request", (<-done).Status, http.StatusOK)
}
