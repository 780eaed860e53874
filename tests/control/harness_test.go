// Package control_test changes the config of a running gateway in every way that an operator can, and watches its traffic.
package control_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	chatPath = "/v1/chat/completions"
	events   = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\ndata: [DONE]\n\n"
	answer   = `{"choices":[]}`
)

type logBuffer struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// gateway is a server that follows a config file, with engines that the file may list as r0, r1 and so on.
type gateway struct {
	t          *testing.T
	engines    []*engine
	dir, file  string
	interval   string      // server.reload_interval
	server     string      // more keys of that section, each after a comma
	upstream   string      // the same
	trust      *tls.Config // of the client, for ports that speak TLS
	flags      config.Overrides
	url, admin string
	client     *http.Client
	log        logBuffer
	stop       func()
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
	g.must(os.WriteFile(path, []byte(text), 0o600))
}

// replace changes the config file in one step.
func (g *gateway) replace(text string) { g.put(filepath.Base(g.file), text) }

// put does the same for any file in its folder.
func (g *gateway) put(name, text string) {
	g.t.Helper()
	path := filepath.Join(filepath.Dir(g.file), name)
	g.write(path+".new", text)
	g.must(os.Rename(path+".new", path))
}

func (g *gateway) must(err error) {
	if g.t.Helper(); err != nil {
		g.t.Fatal(err)
	}
}

func (g *gateway) run() *gateway {
	g.t.Helper()
	followed := server.OpenFile(g.file, g.flags)
	cfg, _, err := config.Load(g.file, g.flags)
	g.must(err)
	s, err := server.New(cfg, slog.New(slog.NewTextHandler(&g.log, nil)))
	g.must(err)
	s.Follow(followed)
	clients, err := server.Listen("127.0.0.1:0", "the test")
	g.must(err)
	admins, err := server.Listen("127.0.0.1:0", "the test")
	g.must(err)
	g.url, g.admin = server.URL(clients), server.URL(admins)
	if cfg.Server.TLS.CertFile != "" {
		g.url = "https://" + clients.Addr().String()
	}
	if cfg.Server.AdminTLS.CertFile != "" {
		g.admin = "https://" + admins.Addr().String()
	}
	g.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second, TLSClientConfig: g.trust}, Timeout: time.Minute}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- s.Serve(ctx, clients, admins) }()
	g.stop = sync.OnceFunc(func() {
		g.client.CloseIdleConnections()
		cancel()
		if err, log := <-stopped, g.log.String(); err != nil || strings.Contains(log, "panic") {
			g.t.Errorf("the gateway ended with %v, and logged:\n%.4000s", err, log)
		} else if g.t.Failed() {
			g.t.Logf("the end of the gateway's log:\n%s", log[max(len(log)-2000, 0):])
		}
	})
	g.t.Cleanup(g.stop)
	<-s.Serving()
	g.eventually("the models are served", func() bool {
		r := g.do(http.MethodGet, g.url+"/v1/models", "")
		return strings.Contains(r.body, "m-weights") || r.status == http.StatusUnauthorized && g.do(http.MethodGet, g.url+"/ready", "").status == http.StatusOK
	})
	return g
}

type response struct {
	status                int
	body, replica, policy string
}

// do reports a failure to reach the gateway as the status 0. header holds names and values in turn.
func (g *gateway) do(method, url, body string, header ...string) response {
	return send(g.client, method, url, body, header...)
}

func send(client *http.Client, method, url, body string, header ...string) response {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return response{body: err.Error()}
	}
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		if req.Header.Set(header[i], header[i+1]); header[i] == "Host" {
			req.Host = header[i+1]
		}
	}
	resp, err := client.Do(req)
	if err != nil {
		return response{body: err.Error()}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return response{body: err.Error()}
	}
	return response{resp.StatusCode, string(text), resp.Header.Get("x-inferrail-replica"), resp.Header.Get("x-inferrail-policy")}
}

func chatBody(model, text string, stream bool) string {
	return fmt.Sprintf(`{"model":%q,"stream":%t,"messages":[{"role":"user","content":%q}]}`, model, stream, text)
}

// chat sends a request that must succeed. It may be called from any goroutine.
func (g *gateway) chat(model, text string, header ...string) response {
	g.t.Helper()
	r := g.do(http.MethodPost, g.url+chatPath, chatBody(model, text, false), header...)
	if r.status != http.StatusOK || r.body != answer {
		g.t.Errorf("a request for %s failed: %+v", model, r)
	}
	return r
}

func (g *gateway) decode(r response, into any) {
	g.t.Helper()
	if err := json.Unmarshal([]byte(r.body), into); err != nil || r.status != http.StatusOK {
		g.t.Fatalf("got %d %s (%v)", r.status, r.body, err)
	}
}

func (g *gateway) get(path string) response { return g.do(http.MethodGet, g.admin+path, "") }

type configStatus struct {
	Result     string
	Warnings   []string
	Generation int
	Config     json.RawMessage
}

func (g *gateway) config() (s configStatus) {
	g.t.Helper()
	g.decode(g.get("/admin/config"), &s)
	return s
}

func (g *gateway) tryPatch(patch string, header ...string) response {
	return g.do(http.MethodPatch, g.admin+"/admin/config", patch, header...)
}

func (g *gateway) tryReload(header ...string) response {
	return g.do(http.MethodPost, g.admin+"/admin/reload", "", header...)
}

func (g *gateway) patch(patch string) (s configStatus) {
	g.t.Helper()
	g.decode(g.tryPatch(patch), &s)
	return s
}

func (g *gateway) reload() (s configStatus) {
	g.t.Helper()
	g.decode(g.tryReload(), &s)
	return s
}

type replicaStatus struct {
	ID, State        string
	Healthy, Leaving bool
	InFlight         int `json:"in_flight"`
	Waiting          int
	QueuedSecs       float64 `json:"queued_secs"`
}

func (g *gateway) fleet() []replicaStatus {
	g.t.Helper()
	var list struct{ Replicas []replicaStatus }
	g.decode(g.get("/admin/replicas"), &list)
	return list.Replicas
}

// waitIdle is for after an answer, which a client may have a moment before the gateway has closed its books.
func (g *gateway) waitIdle() {
	g.t.Helper()
	g.eventually("no request is in flight", func() bool {
		return !slices.ContainsFunc(g.fleet(), func(r replicaStatus) bool { return r.InFlight > 0 })
	})
}

// metric sums the series that start with a pattern, and counts them.
func (g *gateway) metric(pattern string) (sum float64, series int) {
	g.t.Helper()
	page := g.get("/metrics")
	if page.status != http.StatusOK {
		g.t.Fatalf("the metrics page: %+v", page)
	}
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllStringSubmatch(page.body, -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		g.must(err)
		sum, series = sum+value, series+1
	}
	return sum, series
}

func (g *gateway) wantMetric(pattern string, want float64) {
	g.t.Helper()
	if got, series := g.metric(pattern); got != want || series == 0 {
		g.t.Errorf("%s is %v in %d series, want %v", pattern, got, series, want)
	}
}

func (g *gateway) wantNoMetric(pattern string) {
	g.t.Helper()
	if _, series := g.metric(pattern); series > 0 {
		g.t.Errorf("%s has %d series, want none", pattern, series)
	}
}

// eventually polls for a state that another goroutine brings about and that nothing announces.
func (g *gateway) eventually(what string, holds func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatal("never happened: " + what)
		}
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	if t.Helper(); got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
