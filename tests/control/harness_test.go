// Package control_test changes the config of a running gateway in every way that an operator can, and watches its traffic.
package control_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	events = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\ndata: [DONE]\n\n"
	answer = `{"choices":[]}`
)

// gateway is a server that follows a config file, with engines that the file may list as r0, r1 and so on.
type gateway struct {
	*rig.Gateway // once it runs
	t            *testing.T
	engines      []*engine
	dir, file    string
	interval     string      // server.reload_interval
	server       string      // more keys of that section, each after a comma
	upstream     string      // the same
	trust        *tls.Config // of the client, for ports that speak TLS
	flags        config.Overrides
}

func prepare(t *testing.T, engines int) *gateway {
	t.Parallel()
	g := &gateway{t: t, dir: t.TempDir(), interval: "0s"}
	g.file = filepath.Join(g.dir, "fleet.yaml")
	for range engines {
		g.engines = append(g.engines, newEngine(t))
	}
	return g
}

// start runs a gateway in front of all its engines, with more lines of config.
func start(t *testing.T, engines int, more string) *gateway {
	g := prepare(t, engines)
	g.write(g.file, g.text(more))
	return g.run()
}

// replicas is a list for YAML or JSON, of the given engines or else of all.
func (g *gateway) replicas(which ...int) string {
	if len(which) == 0 {
		for i := range g.engines {
			which = append(which, i)
		}
	}
	var items []string
	for _, i := range which {
		items = append(items, fmt.Sprintf(`{"id": "r%d", "url": %q}`, i, g.engines[i].URL))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// text is a whole config. Its timeouts are such that a busy machine never looks like a failed engine.
func (g *gateway) text(more string, which ...int) string {
	return fmt.Sprintf("server: {drain_delay: 0s, shutdown_timeout: 0s, reload_interval: %s%s}\n"+
		"upstream: {connect_timeout: 1m%s}\nhealth: {timeout: 1m}\nreplicas: %s\n%s\n", g.interval, g.server, g.upstream, g.replicas(which...), more)
}

func (g *gateway) write(path, text string) {
	g.t.Helper()
	rig.Must(g.t, os.WriteFile(path, []byte(text), 0o600))
}

// replace changes the config file in one step.
func (g *gateway) replace(text string) { g.put(filepath.Base(g.file), text) }

// put does the same for any file in its folder.
func (g *gateway) put(name, text string) {
	g.t.Helper()
	path := filepath.Join(filepath.Dir(g.file), name)
	g.write(path+".new", text)
	rig.Must(g.t, os.Rename(path+".new", path))
}

func (g *gateway) run() *gateway {
	g.t.Helper()
	g.Gateway = rig.Start(g.t, rig.Setup{File: g.file, Flags: g.flags})
	g.Transport.TLSClientConfig = g.trust
	rig.Eventually(g.t, "the models are served", func() bool {
		r := g.Get(g.URL + "/v1/models")
		return strings.Contains(r.Body, "m-weights") || r.Status == http.StatusUnauthorized && g.Get(g.URL+"/ready").Status == http.StatusOK
	})
	return g
}

func chatBody(model, text string, stream bool) string {
	return rig.ChatBody(model, stream, rig.Message("user", text))
}

// chat sends a request that must succeed. It may be called from any goroutine.
func (g *gateway) chat(model, text string, header ...string) rig.Response {
	g.t.Helper()
	r := g.Chat(chatBody(model, text, false), header...)
	if r.Status != http.StatusOK || r.Body != answer {
		g.t.Errorf("a request for %s failed: %+v", model, r)
	}
	return r
}

func (g *gateway) get(path string) rig.Response { return g.Get(g.Admin + path) }

func (g *gateway) config() (s rig.ConfigStatus) {
	g.t.Helper()
	g.get("/admin/config").Into(g.t, &s)
	return s
}

func (g *gateway) tryPatch(patch string, header ...string) rig.Response {
	return g.Do(http.MethodPatch, g.Admin+"/admin/config", patch, header...)
}

func (g *gateway) tryReload(header ...string) rig.Response {
	return g.Post(g.Admin+"/admin/reload", "", header...)
}

func (g *gateway) reload() (s rig.ConfigStatus) {
	g.t.Helper()
	g.tryReload().Into(g.t, &s)
	return s
}

func (g *gateway) wantMetric(pattern string, want float64) {
	g.t.Helper()
	if got, series := g.Sum(pattern); got != want || series == 0 {
		g.t.Errorf("%s is %v in %d series, want %v", pattern, got, series, want)
	}
}

func (g *gateway) wantNoMetric(pattern string) {
	g.t.Helper()
	if _, series := g.Sum(pattern); series > 0 {
		g.t.Errorf("%s has %d series, want none", pattern, series)
	}
}

// hold sends a request that an engine keeps until it is released, and returns that engine once it has it.
func (g *gateway) hold(text string, header ...string) (*engine, <-chan rig.Response) {
	g.t.Helper()
	done := make(chan rig.Response, 1)
	go func() { done <- g.Chat(chatBody("m", "hold"+text, false), header...) }()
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
