package field_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/wire/openai"
	"github.com/inferrail/inferrail/tests/rig"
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
		rig.Eventually(t, "the models are listed", func() bool { return strings.Contains(g.do(fetch("/v1/models").as("a")).Body, `"other"`) })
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
			if r.name = "stranger"; g.do(r.as("b")).Status != http.StatusForbidden {
				t.Errorf("%s served another tenant's model", path)
			}
			clientRoutes = append(clientRoutes, r)
		}
		for _, r := range clientRoutes {
			for _, header := range append(strangers, []string{"Authorization", "Bearer " + adminToken}) {
				r.name = "stranger"
				if got := g.do(r.with(header...)); !strings.HasPrefix(r.path, "/v1/messages") {
					rig.Refused(t, got, http.StatusUnauthorized, "API key")
				} else if got.Status != http.StatusUnauthorized || !strings.HasPrefix(got.Body, `{"type":"error","error":{"type":"authentication_error"`) {
					t.Errorf("%s: got %v", r.path, got)
				}
			}
		}
		for _, path := range []string{
			"/invocations", "/reset_prefix_cache", "/sleep", "/v1/load_lora_adapter", "/v1/chat/completions/../../../invocations", "/v1/chat/completions/",
			"//v1/chat/completions", "/v1/%2e%2e/invocations", "/v1/responses/%2e%2e/cancel", "/v1/responses/..%2f..%2finvocations%3f/cancel", "/tokenize;/../sleep",
		} {
			rig.Refused(t, g.do(chat("stranger", whole).to(path).as("a")), http.StatusNotFound, "no route")
		}
		if g.get("/health").Status != http.StatusOK || g.get("/ready").Status != http.StatusOK {
			t.Error("a load balancer's probes need a key")
		}

		asAdmin := []string{"Authorization", "Bearer " + adminToken}
		_, list, _ := strings.Cut(g.do(fetch("/admin/none").with(asAdmin...)).Body, "serves ")
		adminRoutes := regexp.MustCompile(`/(metrics|admin/[a-z/]+)`).FindAllString(list, -1)
		if len(adminRoutes) < 10 {
			t.Fatalf("the admin port's routes are %q", list)
		}
		metricsPort, shown := regexp.MustCompile(`metrics=(\S+)/metrics`).FindStringSubmatch(g.Log())[1], ""
		for _, path := range adminRoutes {
			for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPatch} {
				for _, header := range append(strangers, []string{"Authorization", "Bearer " + keyOf("a")}) {
					rig.Refused(t, g.do(request{method: method, path: path, body: "{}", header: header}), http.StatusUnauthorized, "token")
				}
			}
			shown += g.do(fetch(path).with(asAdmin...)).Body
			for _, base := range []string{metricsPort, g.URL} {
				if got := g.Get(base+path, asAdmin...); got.Err != nil || got.OK() != (base == metricsPort && path == "/metrics") {
					t.Errorf("%s%s: got %v", base, path, got)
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
		g.Stop()
		for _, name := range []string{"access", "shadow", "decisions"} {
			written, err := os.ReadFile(filepath.Join(logs, name))
			must(err)
			shown += string(written)
		}
		if shown += g.Log(); strings.Contains(shown, "sk-") || !strings.Contains(shown, `"tenant":"a"`) {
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
		req, _ := http.NewRequestWithContext(g.clients, http.MethodPost, g.URL+rig.ChatPath, body)
		go func() { _, _ = never.Write([]byte("{")) }()
		resp, err := g.HTTP.Do(req)
		must(err)
		if never.Close(); resp.StatusCode != http.StatusUnauthorized || resp.Header.Get("WWW-Authenticate") != "Bearer" {
			t.Errorf("got %s, %v", resp.Status, resp.Header)
		}
		resp.Body.Close()
	})
}
