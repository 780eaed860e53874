package control_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

// stays checks that an attempt was refused for the given reason, and that nothing of it took effect.
func (g *gateway) stays(before rig.ConfigStatus, r rig.Response, status int, reason string) {
	g.t.Helper()
	if r.Status != status || !strings.Contains(r.Body, reason) {
		g.t.Errorf("got %d %.300s, want %d with %q", r.Status, r.Body, status, reason)
	}
	if now := g.config(); now.Generation != before.Generation || string(now.Config) != string(before.Config) {
		g.t.Fatalf("the config changed, though it was refused with %.300s", r.Body)
	}
	rig.Equal(g.t, "the policy", g.chat("m", "hello").Policy(), "round_robin")
	rig.Equal(g.t, "replicas", len(g.Replicas()), 2)
}

func TestABadFileIsRefusedWhole(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	before := g.config()
	// Each also drops a replica and changes the policy, which would be fine alone.
	with := func(more string) string { return g.text("routing: {default_policy: p2c}\n"+more, 0) }
	whole := with("")
	upTo := func(cut string) string {
		head, _, _ := strings.Cut(whole, cut)
		return head
	}
	files := []struct{ text, reason string }{
		{"", "is empty"},
		{" \n\n", "is empty"},
		{"# nothing yet\n", "is empty"},
		{upTo("replicas"), "no engine is listed"},
		{upTo("127.0.0.1"), "fleet.yaml:4"},
		{whole[:len(whole)-4], "fleet.yaml:5"},
		{whole + strings.Repeat("\x00", 512), "fleet.yaml"},
		{with("retry: {max_attempts: 0}"), "retry.max_attempts"},
		{with("retries: {}"), "unknown key"},
		{with("models: [{name: m, split: {p2c: 60, random: 60}}]"), "add up to 120"},
		{with("tokenizer: {workers: 3}\nindex: {default_capacity_blocks: 7}"), "restart can change tokenizer.workers, index.default_capacity_blocks"},
		{whole + strings.Repeat("# padding\n", config.MaxPatchBytes/10+1), "over the limit"},
	}
	for _, f := range files {
		g.replace(f.text)
		g.stays(before, g.tryReload(), http.StatusBadRequest, f.reason)
	}
	rig.Must(t, os.Remove(g.file))
	g.stays(before, g.tryReload(), http.StatusBadRequest, "cannot read the config")
	g.wantMetric(`inferrail_config_reloads_total\{result="rejected"`, float64(len(files)+1))
}

// With engines named on the command line, the first lines of a file are a valid config that undoes all the rest.
func TestAFileOfCommentsIsTakenForHalfWritten(t *testing.T) {
	g := prepare(t, 2)
	g.flags.URLs = []string{g.engines[0].URL, g.engines[1].URL}
	g.write(g.file, "# Our fleet\n---\nserver: {drain_delay: 0s}\nrouting: {default_policy: round_robin}")
	before := g.run().config()
	g.replace("# Our fleet\n---\n")
	g.stays(before, g.tryReload(), http.StatusBadRequest, "is empty")
}

func TestABadPatchIsRefusedWhole(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	before := g.config()
	with := func(more string) string {
		return fmt.Sprintf(`{"routing": {"default_policy": "p2c"}, "replicas": %s, %s}`, g.replicas(0), more)
	}
	patches := []struct{ text, reason string }{
		{"", "not valid JSON"},
		{`{"routing": {"default_policy": "p2c"`, "not valid JSON"},
		{`null`, "not a JSON object"},
		{`{"routing": {"seed": 1, "seed": 2}}`, "repeated"},
		{`{"replicas": null}`, "no engine is listed"},
		{`{"routing": {"shadow": ["p2c", "p2c"]}}`, "routing.shadow[1]"},
		{`{"routing": {"split": {"p2c": 99}}}`, "add up to 99"},
		{`{"routing": {"default_policy": "lmetric"}}`, "unknown"},
		{with(`"retry": {"backoff": 5}`), "has no unit"},
		{with(`"rotuing": {"seed": 1}`), "unknown key"},
		{with(`"server": {"listen": "127.0.0.1:1"}`), "restart can change server.listen"},
		{with(`"server": {"admin_token_file": "t"}`), "restart can change server.admin_token_file"},
		{with(`"upstream": {"http2": true}`), "restart can change upstream.http2"},
		{with(`"discovery": {"dns": [{"name": "p", "url": "http://localhost:1"}]}`), "restart can change discovery.dns"},
		{with(`"load": {"max_age": "9s"}`), "restart can change load.max_age"},
		{with(`"observability": {"shadow_log": "s.jsonl"}`), "restart can change observability.shadow_log"},
		{with(`"logging": {"level": "debug", "log_prompts": true}`), "restart can change logging.level:"},
		{`{"models": ` + strings.Repeat("[", 100_000), "not valid JSON"},
		{with(`"x-": "` + strings.Repeat("x", config.MaxPatchBytes) + `"`), "over the limit"},
	}
	for _, p := range patches {
		g.stays(before, g.tryPatch(p.text), http.StatusBadRequest, p.reason)
	}
	g.wantMetric(`inferrail_config_reloads_total\{result="rejected"`, float64(len(patches)-1)) // the last is never read
	g.stays(before, g.Do(http.MethodPut, g.Admin+"/admin/config", with(`"retry": {}`)), http.StatusMethodNotAllowed, "PATCH")
	g.stays(before, g.get("/admin/reload"), http.StatusMethodNotAllowed, "POST")
	g.stays(before, g.Do(http.MethodPatch, g.URL+"/admin/config", with(`"retry": {}`)), http.StatusNotFound, "")
}

// The headers are those that browsers send. Every request goes to the gateway's own loopback port.
func TestAPageFromElsewhereCannotChangeTheConfig(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	before := g.config()
	g.replace(g.text("routing: {default_policy: p2c}"))
	const patch = `{"routing": {"default_policy": "p2c"}}`
	port := g.Admin[strings.LastIndex(g.Admin, ":"):]
	rebound := []string{"Host", "site.example" + port, "Origin", "http://site.example" + port}
	for _, header := range [][]string{
		{"Origin", "https://site.example", "Sec-Fetch-Site", "cross-site"},
		{"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"},
		{"Origin", "https://site.example", "Content-Type", "text/plain"},
		{"Origin", "null"},
		rebound,
		append(rebound, "Sec-Fetch-Site", "same-origin"),
		{"Host", "localhost.site.example" + port, "Origin", "http://localhost.site.example" + port},
		{"Host", "127.0.0.1.site.example" + port, "User-Agent", "Mozilla/5.0"},
	} {
		g.stays(before, g.tryPatch(patch, header...), http.StatusForbidden, "other sites")
		g.stays(before, g.tryReload(header...), http.StatusForbidden, "other sites")
	}
	read := g.Get(g.Admin+"/admin/config", "Host", "site.example"+port, "User-Agent", "Mozilla/5.0")
	rig.Equal(t, "reading under a rebound name", read.Status, http.StatusForbidden)
	for _, host := range []string{"localhost" + port, "127.0.0.1" + port, "[::1]" + port} {
		own := g.tryPatch(patch, "Host", host, "Origin", "http://"+host, "Sec-Fetch-Site", "same-origin", "User-Agent", "Mozilla/5.0")
		rig.Equal(t, "a page of "+host, own.Status, http.StatusOK)
	}
}
