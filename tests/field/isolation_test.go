package field_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestClientsCannotSteerAnEngine(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	g := start(t, f)
	const steering = `"kv_transfer_params":{"remote_host":"h"},"bootstrap_host":"h","routed_dp_rank":1,"kv_transfer_p\u0061rams":{}`
	headers := []string{"X-Data-Parallel-Rank", "1", "X-Override-Bootstrap-Host", "h", "X-Vllm-Priority", "-9"}
	send := func(r request, wantBody, wantPriority string) {
		g.serve(r.and(steering).with(headers...))
		if v := f.only(r.name); v.body != wantBody || v.header.Get(headers[0])+v.header.Get(headers[2]) != "" || v.header.Get(headers[4]) != wantPriority {
			t.Errorf("the engine got %s, %v", v.body, v.header)
		}
	}
	alone := chat("alone", whole).and(`"priority":-9`)
	send(alone, alone.body, "-9")
	rig.Refused(t, g.do(alone.and(`"vllm_xargs":{"kv_transfer_params":"x"}`)), http.StatusBadRequest, "kv_transfer_params")

	g.patch(fmt.Sprintf(`{"tenants":[{"name":"a","keys_sha256":[%q]}]}`, config.KeyDigest(keyOf("a"))))
	send(chat("rival", whole).and(`"priority":-9,"rid":""`).as("a"), chat("rival", whole).body, "")
}

func TestATenantSeesOnlyItsModels(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, serving("m", "hidden", "m/adapter"))
	g := start(t, f, aliased, tenants(config.Tenant{Name: "a", Models: []string{"chat"}}))
	var list struct{ Data []struct{ ID string } }
	if g.ask(fetch("/v1/models").as("a"), &list); fmt.Sprint(list.Data) != "[{m} {chat}]" {
		t.Errorf("it is shown %v", list.Data)
	}
	for _, model := range []string{"m", "chat", ""} {
		g.serve(chatWith(model, "allowed").as("a"))
	}
	for _, model := range []string{"hidden", "adapter", "absent"} {
		rig.Refused(t, g.do(chatWith(model, "denied").as("a")), http.StatusForbidden, "may not use the model `"+model+"`. It may use: chat.")
	}
	rig.Refused(t, g.do(chatWith("m", "denied").and(`"lora_path":"adapter"`).as("a")), http.StatusForbidden, "adapter")
	if len(f.seen("denied")) > 0 {
		t.Error("the engine got a denied request")
	}
}

func TestStoredResponsesBelongToTheirTenant(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	both := tenants(config.Tenant{Name: "a"}, config.Tenant{Name: "b"})
	_, g := startSimulators(t, 2, false, both)
	create := request{path: "/v1/responses", body: `{"model":"m","input":"a secret","max_output_tokens":16}`}
	var made, forged struct{ ID string }
	g.ask(create.as("a"), &made)
	if g.ask(create.and(fmt.Sprintf(`"request_id":%q`, made.ID)).as("b"), &forged); forged.ID == made.ID {
		t.Error("a tenant has chosen the id of another's response")
	}
	restarted := launch(t, nil, both, func(c *config.Config) { c.Replicas = g.Config.Replicas })
	restarted.awaitHealthy(2)
	for _, g := range []*gateway{g, restarted} {
		uses := []request{fetch("/v1/responses/" + made.ID), create.and(fmt.Sprintf(`"previous_response_id":%q`, made.ID))}
		for _, r := range append(uses, request{path: "/v1/responses/" + made.ID + "/cancel"}) {
			rig.Refused(t, g.do(r.as("b")), http.StatusNotFound, "No replica holds")
		}
		for _, r := range uses {
			g.serve(r.as("a"))
		}
	}
}

func TestAnIsolatedTenantSharesNoCache(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	everyone := tenants(config.Tenant{Name: "private", IsolateCache: true}, config.Tenant{Name: "spy", IsolateCache: true}, config.Tenant{Name: "a"}, config.Tenant{Name: "b"})
	f := newFleet(t, 1)
	mocked := start(t, f, everyone)
	mocked.serve(chat("salted", whole).as("private"))
	salt := regexp.MustCompile(`"cache_salt":"\w+"`).FindString(f.only("salted").body)
	rig.Refused(t, mocked.do(chat("unsalted", whole).to("/v2/embed").as("private")), http.StatusForbidden, "cache_salt")

	sims, g := startSimulators(t, 1, true, tokenizer("builtin:sim"), everyone)
	for i, step := range []struct {
		tenant, fields string
		prompt         int
		warm           bool
	}{
		{"private", "", 0, false}, {"private", "", 0, true}, {"private", `"cache_salt":null`, 0, true},
		{"spy", salt, 0, false}, {"a", salt, 0, false}, {"spy", "", 0, false}, {"a", "", 0, false}, {"b", "", 0, true}, {"b", salt, 0, true},
		{"a", "", 1, false}, {"private", `"cache_salt":null`, 1, false}, {"a", `"cache_salt":"s"`, 1, false}, {"private", `"cache_salt":"s"`, 1, false},
	} {
		r := turnOf(step.prompt, 0).as(step.tenant).with("X-Request-Id", named("step", i))
		if step.fields != "" {
			r = r.and(step.fields)
		}
		var foreseen rig.Explanation
		g.ask(r.to("/admin/explain"+rig.ChatPath+"?tenant="+step.tenant), &foreseen)
		got, ran := g.serve(r), sims.ran(t, named("step", i))
		if ran.CachedTokens > 0 != step.warm || foreseen.Replicas[0].CachedTokens != ran.CachedTokens {
			t.Errorf("step %d, %+v: the engine had %d tokens, and the index %d", i, step, ran.CachedTokens, foreseen.Replicas[0].CachedTokens)
		}
		if slices.Contains([]string{"private", "spy"}, step.tenant) && got.Header.Get("X-Inferrail-Cached-Tokens") != "" {
			t.Errorf("step %d was told %v", i, got.Header)
		}
	}
}
