package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestExplainShowsItsReasonsAndSendsNothing(t *testing.T) {
	warm, cold, down := newMock(t, echo), newMock(t, echo), newMock(t, echo)
	down.Close()
	g := start(t, func(c *config.Config) {
		c.Routing.DefaultPolicy, c.Routing.Seed = "cost_model", 2
		c.Routing.CostModel = config.CostModel{PrefillTokenSecs: 0.001, PrefillFixedSecs: 0.005}
		c.Replicas[2].Models = []string{"m"}
	}, warm.URL, cold.URL, down.URL)
	body := `{"prompt":[` + strings.Repeat("7,", 99) + `7]}`
	first := g.Post(g.URL+"/v1/completions", body)
	if first.Replica() != "r0" {
		t.Fatalf("this seed should send a cold prompt to r0: %+v", first)
	}
	g.AwaitIdle()

	replica := func(id, offered, state, cached, secs string) string {
		return `{"replica":"` + id + `","index":"approximate","offered":` + offered + `,"state":"` + state + `","in_flight":0,"waiting":0,"kv_usage":0,` +
			`"cached_tokens":` + cached + `,"queued_secs":0,` +
			`"estimate":{"queue_secs":0,"prefill_secs":` + secs + `,"tier_secs":0,"ttft_secs":` + secs + `}}`
	}
	want := `{"model":"m","policy":"cost_model","keys":"tokens","prompt_tokens":100,"blocks":6,"winner":"r0","decided_by":"prefill",` +
		`"waits":false,"replicas":[` + replica("r0", "true", "usable", "96", "0.009") + "," +
		replica("r1", "true", "usable", "0", "0.105") + "," + replica("r2", "false", "unhealthy", "0", "0.105") + "]}"
	for range 2 {
		r := g.Post(g.Admin+"/admin/explain/v1/completions", body)
		if got := strings.Join(strings.Fields(r.Body), ""); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if n := warm.requests.Load() + cold.requests.Load(); n != 1 {
		t.Errorf("the engines got %d requests", n)
	}
	refused(t, g.Post(g.Admin+"/admin/explain/v1/completions?policy=p2c", body), 400, "routed by cost_model")
	refused(t, g.Post(g.Admin+"/admin/explain/v1/completions", "{"), 400, "not valid JSON")
}

func TestTheAdminTokenGuardsEveryRoute(t *testing.T) {
	g := start(t, func(c *config.Config) { c.Server.AdminToken = "sesame" }, newMock(t, echo).URL)
	for _, path := range []string{"/admin/status", "/admin/explain" + rig.ChatPath} {
		for _, wrong := range []string{"", "sesame", "Bearer ", "Bearer sesam", "Basic sesame"} {
			refused(t, g.Post(g.Admin+path, hello, "Authorization", wrong), 401, "admin_token_file")
		}
	}
	if r := g.Post(g.Admin+"/admin/explain"+rig.ChatPath, hello, "Authorization", "Bearer sesame"); r.Status != http.StatusOK {
		t.Errorf("%+v", r)
	}
}
