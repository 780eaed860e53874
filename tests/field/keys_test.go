package field_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func keyOf(tenant string) string { return "sk-secret-of-" + tenant }

// tenants lists them with the keys that keyOf gives.
func tenants(list ...config.Tenant) option {
	for i := range list {
		list[i].KeysSHA256, list[i].Weight = []string{config.KeyDigest(keyOf(list[i].Name))}, 1
		list[i].Priority = "normal"
	}
	return func(c *config.Config) { c.Tenants = list }
}

func (r request) as(tenant string) request { return r.with("Authorization", "Bearer "+keyOf(tenant)) }

// and adds fields to the body.
func (r request) and(fields string) request {
	r.body = strings.TrimSuffix(r.body, "}") + "," + fields + "}"
	return r
}

func fetch(path string) request { return request{method: http.MethodGet, path: path} }

func TestEveryRouteOnEveryPortAsksForItsOwnKey(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		const engineKey, adminToken = "sk-secret-of-the-engine", "sk-secret-of-the-admin"
		f := newFleet(t, 1, serving("m", "other"), func(h *habits) { h.key = engineKey })
		logs := t.TempDir()
		g := launch(t, f, protocol, tenants(config.Tenant{Name: "a"}, config.Tenant{Name: "b", Models: []string{"other"}}), func(c *config.Config) {
			c.Replicas[0].APIKey, c.Server.AdminToken, c.Server.MetricsListen = engineKey, adminToken, "127.0.0.1:0"
			c.Observability.AccessLog, c.Observability.ShadowLog = filepath.Join(logs, "access"), filepath.Join(logs, "shadow")
			c.Observability.DecisionLog = config.DecisionLog{Path: filepath.Join(logs, "decisions"), SampleRate: 1}
			c.Routing.Shadow = []string{"p2c"}
		})
		eventually(t, "the models are listed", func() bool { return strings.Contains(g.do(fetch("/v1/models").as("a")).body, `"other"`) })
		strangers := [][]string{
			nil, {"Authorization", "Bearer "}, {"Authorization", "Bearer sk-wrong"}, {"X-Api-Key", "sk-wrong"}, {"Authorization", "Basic " + keyOf("a")},
			{"Authorization", "Bearer " + config.KeyDigest(keyOf("a"))}, {"Authorization", "Bearer " + engineKey},
		}

		clientRoutes := []request{fetch("/v1/models"), fetch("/v1/responses/resp_1"), {path: "/v1/responses/resp_1/cancel"}, {path: "/invocations"}}
		for path, kind := range openai.Routes() {
			r := request{name: named("own", path), path: path, body: `{"model":"m","prompt":"p"}`}
			if kind == openai.Audio {
				r.body = strings.ReplaceAll(audioForm, "MODEL", "m")
				r = r.with("Content-Type", "multipart/form-data; boundary=cut")
			}
			g.serve(r.with("X-Api-Key", keyOf("a"), "Api-Key", keyOf("a")))
			g.serve(r.as("a"))
			if r.name = "stranger"; g.do(r.as("b")).status != http.StatusForbidden {
				t.Errorf("%s served another tenant's model", path)
			}
			clientRoutes = append(clientRoutes, r)
		}
		for _, r := range clientRoutes {
			for _, header := range append(strangers, []string{"Authorization", "Bearer " + adminToken}) {
				r.name = "stranger"
				if got := g.do(r.with(header...)); !strings.HasPrefix(r.path, "/v1/messages") {
					refused(t, got, http.StatusUnauthorized, "API key")
				} else if got.status != http.StatusUnauthorized || !strings.HasPrefix(got.body, `{"type":"error","error":{"type":"authentication_error"`) {
					t.Errorf("%s: got %v", r.path, got)
				}
			}
		}
		for _, path := range []string{
			"/invocations", "/reset_prefix_cache", "/sleep", "/v1/load_lora_adapter", "/v1/chat/completions/../../../invocations", "/v1/chat/completions/",
			"//v1/chat/completions", "/v1/%2e%2e/invocations", "/v1/responses/%2e%2e/cancel", "/v1/responses/..%2f..%2finvocations%3f/cancel", "/tokenize;/../sleep",
		} {
			refused(t, g.do(chat("stranger", whole).to(path).as("a")), http.StatusNotFound, "no route")
		}
		if g.get("/health").status != http.StatusOK || g.get("/ready").status != http.StatusOK {
			t.Error("a load balancer's probes need a key")
		}

		asAdmin := []string{"Authorization", "Bearer " + adminToken}
		_, list, _ := strings.Cut(g.do(fetch("/admin/none").with(asAdmin...)).body, "serves ")
		adminRoutes := regexp.MustCompile(`/(metrics|admin/[a-z/]+)`).FindAllString(list, -1)
		if len(adminRoutes) < 10 {
			t.Fatalf("the admin port's routes are %q", list)
		}
		metricsPort, shown := regexp.MustCompile(`metrics=(\S+)/metrics`).FindStringSubmatch(g.log.String())[1], ""
		for _, path := range adminRoutes {
			for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPatch} {
				for _, header := range append(strangers, []string{"Authorization", "Bearer " + keyOf("a")}) {
					refused(t, g.do(request{method: method, path: path, body: "{}", header: header}), http.StatusUnauthorized, "token")
				}
			}
			shown += g.do(fetch(path).with(asAdmin...)).body
			for _, base := range []string{metricsPort, g.url} {
				req, _ := http.NewRequest(http.MethodGet, base+path, nil)
				req.Header.Set(asAdmin[0], asAdmin[1])
				resp, err := g.client.Do(req)
				must(err)
				if resp.Body.Close(); (resp.StatusCode == http.StatusOK) != (base == metricsPort && path == "/metrics") {
					t.Errorf("%s%s: %s", base, path, resp.Status)
				}
			}
		}

		if n := len(f.seen("stranger")); n > 0 || f[0].unauthorized.Load() > 0 || f[0].listings.Load() == 0 {
			t.Errorf("%d strangers reached the engine, and %d requests or probes lacked its key", n, f[0].unauthorized.Load())
		}
		for _, v := range f.seen("own") {
			if strings.Contains(fmt.Sprint(v.header), keyOf("a")) {
				t.Errorf("%s: the engine got %v", v.path, v.header)
			}
		}
		g.stop()
		for _, name := range []string{"access", "shadow", "decisions"} {
			written, err := os.ReadFile(filepath.Join(logs, name))
			must(err)
			shown += string(written)
		}
		if shown += g.log.String(); strings.Contains(shown, "sk-") || !strings.Contains(shown, `"tenant":"a"`) {
			t.Errorf("a key is shown, or no tenant is: %q", regexp.MustCompile(`.{0,80}sk-.{0,40}`).FindString(shown))
		}
	})
}

func TestATenantsKeyDoesNotReachAnEngineThatHasNone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, doing(storing))
	g := start(t, f, tenants(config.Tenant{Name: "a"}))
	g.serve(request{name: "made", path: "/v1/responses", body: `{"input":"p"}`}.as("a").with("X-Api-Key", keyOf("a")))
	g.serve(fetch("/v1/responses/resp_made").as("a"))
	var sent struct {
		ID string `json:"request_id"`
	}
	must(json.Unmarshal([]byte(f.only("made").body), &sent))
	g.do(fetch("/v1/responses/" + sent.ID).as("a")) // these engines chose another id, so both are asked for this one
	for _, v := range f.await("", 4) {
		if strings.Contains(fmt.Sprint(v.header), keyOf("a")) {
			t.Errorf("%s: the engine got %v", v.path, v.header)
		}
	}
}

func TestAStrangerIsRefusedBeforeItsBodyIsRead(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		g := start(t, newFleet(t, 1), protocol, tenants(config.Tenant{Name: "a"}))
		body, never := io.Pipe()
		defer never.Close()
		req, _ := http.NewRequestWithContext(g.clients, http.MethodPost, g.url+chatPath, body)
		go func() { _, _ = never.Write([]byte("{")) }()
		resp, err := g.client.Do(req)
		must(err)
		if never.Close(); resp.StatusCode != http.StatusUnauthorized || resp.Header.Get("WWW-Authenticate") != "Bearer" {
			t.Errorf("got %s, %v", resp.Status, resp.Header)
		}
		resp.Body.Close()
	})
}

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
	refused(t, g.do(alone.and(`"vllm_xargs":{"kv_transfer_params":"x"}`)), http.StatusBadRequest, "kv_transfer_params")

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
		refused(t, g.do(chatWith(model, "denied").as("a")), http.StatusForbidden, "may not use the model `"+model+"`. It may use: chat.")
	}
	refused(t, g.do(chatWith("m", "denied").and(`"lora_path":"adapter"`).as("a")), http.StatusForbidden, "adapter")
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
	restarted := launch(t, nil, both, func(c *config.Config) { c.Replicas = g.config.Replicas })
	restarted.awaitHealthy(2)
	for _, g := range []*gateway{g, restarted} {
		uses := []request{fetch("/v1/responses/" + made.ID), create.and(fmt.Sprintf(`"previous_response_id":%q`, made.ID))}
		for _, r := range append(uses, request{path: "/v1/responses/" + made.ID + "/cancel"}) {
			refused(t, g.do(r.as("b")), http.StatusNotFound, "No replica holds")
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
	refused(t, mocked.do(chat("unsalted", whole).to("/v2/embed").as("private")), http.StatusForbidden, "cache_salt")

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
		var foreseen explanation
		g.ask(r.to("/admin/explain"+chatPath+"?tenant="+step.tenant), &foreseen)
		got, ran := g.serve(r), sims.ran(t, named("step", i))
		if ran.CachedTokens > 0 != step.warm || foreseen.Replicas[0].CachedTokens != ran.CachedTokens {
			t.Errorf("step %d, %+v: the engine had %d tokens, and the index %d", i, step, ran.CachedTokens, foreseen.Replicas[0].CachedTokens)
		}
		if slices.Contains([]string{"private", "spy"}, step.tenant) && got.header.Get("X-Inferrail-Cached-Tokens") != "" {
			t.Errorf("step %d was told %v", i, got.header)
		}
	}
}
