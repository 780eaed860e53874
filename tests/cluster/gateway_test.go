//go:build outside

// Package cluster_test runs several gateways in this process, with a real Valkey or Redis server between them and
// simulated engines behind them. What the engines counted is the truth; a gateway's own account is read to know when to go
// on, or where it is itself the subject.
package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

func must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// eventually polls until check finds nothing wrong.
func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("never happened: %s: %v", what, err)
		}
	}
}

func unless(ok bool, seen any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("got %+v", seen)
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return l
}

// fleet is engines that are known as e0, e1 and so on, and a client for them and their gateways.
type fleet struct {
	t       testing.TB
	engines []*simserver.Server
	urls    []string
	client  *http.Client
}

func newFleet(t testing.TB, engines int, latency engine.Latency) *fleet {
	f := &fleet{t: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second}, Timeout: 2 * patience}}
	t.Cleanup(f.client.CloseIdleConnections)
	for range engines {
		c := simserver.DefaultConfig()
		c.Model, c.Engine.Latency, c.Engine.NumBlocks = "m", latency, 1<<14
		sim, err := simserver.New(c)
		must(t, err)
		l, stopped := listen(t), make(chan error)
		ctx, stop := context.WithCancel(context.Background())
		go func() { stopped <- sim.Serve(ctx, l) }()
		t.Cleanup(func() {
			stop()
			must(t, <-stopped)
		})
		f.engines, f.urls = append(f.engines, sim), append(f.urls, server.URL(l))
	}
	return f
}

func (f *fleet) total(count func(simserver.Record) int64) (sum int64) {
	for _, e := range f.engines {
		sum += count(e.Record())
	}
	return sum
}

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

type gateway struct {
	*fleet
	url, admin string
	log        logBuffer
	stop       func() // returns when its requests have finished
}

// start returns a serving gateway, with more lines of config. All have the same seed, which is the worst case for a herd.
// Their timeouts are such that a busy machine never looks like a failed engine.
func (f *fleet) start(more string) *gateway {
	t := f.t
	t.Helper()
	text := "server: {drain_delay: 0s, reload_interval: 200ms}\nupstream:\n  connect_timeout: 1m\n" + more +
		"health: {timeout: 1m}\nrouting: {seed: 1}\nload: {scrape_timeout: 1m, max_age: 1m}\nreplicas:\n"
	for i, url := range f.urls {
		text += fmt.Sprintf("  - {id: e%d, url: %q}\n", i, url)
	}
	file := writeFile(t, "inferrail.yaml", text)
	followed := server.OpenFile(file, config.Overrides{})
	cfg, _, err := config.Load(file, config.Overrides{})
	must(t, err)
	clients, admins := listen(t), listen(t)
	g := &gateway{fleet: f, url: server.URL(clients), admin: server.URL(admins)}
	s, err := server.New(cfg, slog.New(slog.NewTextHandler(&g.log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	must(t, err)
	s.Follow(followed)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- s.Serve(ctx, clients, admins) }()
	g.stop = sync.OnceFunc(func() {
		f.client.CloseIdleConnections()
		cancel()
		if err, log := <-stopped, g.log.String(); err != nil || strings.Contains(log, "panic") {
			t.Errorf("the gateway ended with %v, and logged:\n%.4000s", err, log)
		} else if t.Failed() {
			t.Logf("the end of a gateway's log:\n%s", log[max(len(log)-1500, 0):])
		}
	})
	t.Cleanup(g.stop)
	<-s.Serving()
	eventually(t, "the gateway is ready", func() error {
		r := f.do(http.MethodGet, g.url+"/ready", "", "")
		return unless(r.status == http.StatusOK, r)
	})
	return g
}

func (f *fleet) startMany(n int, more string) (all []*gateway) {
	for range n {
		all = append(all, f.start(more))
	}
	return all
}

// startCluster returns n gateways that all hear one another.
func (f *fleet) startCluster(n int, more string) []*gateway {
	all := f.startMany(n, more)
	awaitTogether(all)
	return all
}

func writeFile(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type response struct {
	status        int // 0 if there was no whole answer
	body, replica string
}

func (f *fleet) open(ctx context.Context, method, url, key, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", "application/json"); key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	return f.client.Do(req)
}

func read(resp *http.Response, err error) response {
	if err != nil {
		return response{body: err.Error()}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return response{body: err.Error()}
	}
	return response{resp.StatusCode, string(text), resp.Header.Get("x-inferrail-replica")}
}

func (f *fleet) do(method, url, key, body string) response {
	return read(f.open(context.Background(), method, url, key, body))
}

func (r response) into(t testing.TB, value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.body), value); err != nil || r.status != http.StatusOK {
		t.Fatalf("got %+v (%v)", r, err)
	}
}

func (g *gateway) get(path string) response { return g.do(http.MethodGet, g.admin+path, "", "") }

// metric returns the value of one series.
func (g *gateway) metric(series string) float64 {
	g.t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(g.get("/metrics").body)
	if match == nil {
		g.t.Fatalf("there is no series %s", series)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	must(g.t, err)
	return value
}

type clusterStatus struct {
	State, Error string
	Share        float64
	Peers        []struct {
		State    string
		InFlight int `json:"in_flight"`
	}
}

func (g *gateway) status() (s clusterStatus) {
	g.get("/admin/cluster").into(g.t, &s)
	return s
}

func (g *gateway) await(what string, holds func(clusterStatus) bool) {
	g.t.Helper()
	eventually(g.t, what, func() error {
		s := g.status()
		return unless(holds(s), s)
	})
}

func awaitTogether(all []*gateway) {
	for _, g := range all {
		g.t.Helper()
		g.await("the gateways hear one another", func(s clusterStatus) bool { return s.State == "joined" && len(s.Peers) == len(all)-1 && s.Share == 1 })
	}
}

// awaitAlone waits until each gateway gives these words as its reason for being alone.
func awaitAlone(all []*gateway, words string) {
	for _, g := range all {
		g.t.Helper()
		g.await("the gateway goes on alone", func(s clusterStatus) bool { return s.State == "alone" && strings.Contains(s.Error, words) })
	}
}

// believed returns, by replica, the tokens of a chat that the gateway takes to be cached.
func (g *gateway) believed(body string) map[string]int {
	var explained struct {
		Replicas []struct {
			Replica string
			Cached  int `json:"cached_tokens"`
		}
	}
	g.do(http.MethodPost, g.admin+"/admin/explain"+chatPath, "", body).into(g.t, &explained)
	tokens := map[string]int{}
	for _, r := range explained.Replicas {
		tokens[r.Replica] = r.Cached
	}
	return tokens
}
