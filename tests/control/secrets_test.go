package control_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

func TestSecretsStayInTheirFiles(t *testing.T) {
	g := prepare(t, 2)
	secrets := map[string]string{"admin.token": "first-token", "engine.key": "first-key", "other": "not-for-engines"}
	for name, secret := range secrets {
		g.write(filepath.Join(g.dir, name), secret)
	}
	keyed := func(file string) string {
		return fmt.Sprintf(`[{"id": "r0", "url": %q, "api_key_file": %q}]`, g.engines[0].URL, file)
	}
	g.server = ", admin_token_file: admin.token"
	collector := strings.Replace(g.engines[1].URL, "//", "//user:collector-password@", 1)
	g.write(g.file, strings.Replace(g.text("observability: {otlp_endpoint: '"+collector+"'}", 0), g.replicas(0), keyed("engine.key"), 1))
	g.run()
	token := []string{"Authorization", "Bearer first-token"}
	var said strings.Builder
	expect := func(what string, r rig.Response, status int) {
		t.Helper()
		if said.WriteString(r.Body); r.Status != status {
			t.Errorf("%s: got %d %.300s, want %d", what, r.Status, r.Body, status)
		}
	}
	expect("no token", g.tryPatch(`{"routing": {"seed": 1}}`), http.StatusUnauthorized)
	expect("no token", g.tryReload(), http.StatusUnauthorized)
	expect("no token", g.get("/admin/shadow"), http.StatusUnauthorized)
	expect("the config", g.Get(g.Admin+"/admin/config", token...), http.StatusOK)
	expect("a patch", g.tryPatch(`{"routing": {"seed": 1}, "replicas": `+keyed("engine.key")+`}`, token...), http.StatusOK)
	expect("no token after a patch", g.get("/admin/config"), http.StatusUnauthorized)
	for _, file := range []string{"other", "admin.token"} {
		expect("a patch that names "+file, g.tryPatch(`{"replicas": `+keyed(file)+`}`, token...), http.StatusBadRequest)
	}
	elsewhere := strings.Replace(keyed("engine.key"), g.engines[0].URL, g.engines[1].URL, 1)
	expect("a patch that sends the key elsewhere", g.tryPatch(`{"replicas": `+elsewhere+`}`, token...), http.StatusBadRequest)
	rig.Equal(t, "probes of the other engine", g.engines[1].probes.Load(), 0)
	g.chat("m", "hello")
	rig.Equal(t, "the engine's key", g.engines[0].key.Load(), "Bearer first-key")

	g.write(filepath.Join(g.dir, "admin.token"), "second-token")
	g.write(filepath.Join(g.dir, "engine.key"), "second-key")
	expect("a reload", g.tryReload(token...), http.StatusOK)
	expect("the old token", g.tryReload(token...), http.StatusUnauthorized)
	expect("the new token", g.tryReload("Authorization", "Bearer second-token"), http.StatusOK)
	g.chat("m", "hello")
	rig.Equal(t, "the engine's key", g.engines[0].key.Load(), "Bearer second-key")

	for _, secret := range []string{"first-token", "second-token", "first-key", "second-key", "not-for-engines", "collector-password"} {
		if strings.Contains(said.String(), secret) || strings.Contains(g.Log(), secret) {
			t.Errorf("%s is in an answer or in the log", secret)
		}
	}
}

func TestTheAdminTokenAndAnEnginesKeyAreFollowed(t *testing.T) {
	g := prepare(t, 1)
	g.interval, g.server = "10ms", ", admin_token_file: token"
	g.put("token", "first-token")
	g.put("key", "first-key")
	g.replace(strings.Replace(g.text(""), `"url"`, `"api_key_file": "key", "url"`, 1))
	g.run()
	opens := func(token string) bool {
		return g.Get(g.Admin+"/admin/config", "Authorization", "Bearer "+token).Status == http.StatusOK
	}

	// An empty token must not open the port, nor hold up the key.
	g.put("token", "")
	g.put("key", "second-key")
	g.AwaitLog("the file is empty")
	rig.Eventually(t, "the engine gets the new key", func() bool { g.chat("m", "hello"); return g.engines[0].key.Load() == "Bearer second-key" })
	rig.Equal(t, "the old token, and none", fmt.Sprint(opens("first-token"), opens("")), "true false")
	rig.Equal(t, "the replica was replaced", strings.Contains(g.Log(), "has left"), false)

	g.put("token", "second-token")
	rig.Eventually(t, "only the new token opens the port", func() bool { return opens("second-token") && !opens("first-token") })
}
