package field_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
)

const chatPath = "/v1/chat/completions"

type option func(*config.Config)

// faster divides every duration of the config by one factor, so that their ratios stay the defaults'.
func faster(factor float64) option {
	var divide func(v reflect.Value)
	divide = func(v reflect.Value) {
		switch {
		case v.Type() == reflect.TypeFor[time.Duration]():
			v.SetInt(int64(divided(time.Duration(v.Int()), factor)))
		case v.Type() == reflect.TypeFor[config.CostModel]():
			for _, secs := range v.Fields() {
				secs.SetFloat(secs.Float() / factor)
			}
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				divide(field)
			}
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				divide(v.Index(i))
			}
		}
	}
	return func(c *config.Config) { divide(reflect.ValueOf(c).Elem()) }
}

func tokenizer(spec string) option { return func(c *config.Config) { c.Tokenizer.Default = spec } }

// fromFile replaces the config with one that is loaded from beside the given files.
func fromFile(t testing.TB, yaml string, files map[string]string) option {
	dir := t.TempDir()
	must(os.WriteFile(filepath.Join(dir, "inferrail.yaml"), []byte(yaml), 0o600))
	for name, content := range files {
		must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	loaded, _, err := config.Load(filepath.Join(dir, "inferrail.yaml"), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return func(c *config.Config) { *c = *loaded }
}

// overBothProtocols runs a test with HTTP/1.1 on both sides of the gateway, and beside it with h2c.
func overBothProtocols(t *testing.T, test func(t *testing.T, protocol option)) {
	t.Parallel()
	for name, h2c := range map[string]bool{"http1": false, "h2c": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(c *config.Config) { c.Upstream.HTTP2 = h2c })
		})
	}
}

// each runs a test for every case, side by side.
func each[T any](t *testing.T, cases map[string]T, test func(t *testing.T, c T)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

type logBuffer struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.String()
}

// gateway is a server running in this process, and its clients.
type gateway struct {
	t          tb
	config     *config.Config
	url, admin string
	log        logBuffer
	client     *http.Client
	clients    context.Context // ends with the test
	leave      context.CancelFunc
	running    sync.WaitGroup // of clients
	terminate  context.CancelCauseFunc
	stopped    chan struct{}
}

// start returns a gateway that has found the whole fleet healthy. Only its seed is not the default.
func start(t tb, f fleet, options ...option) *gateway {
	t.Helper()
	g := launch(t, f, options...)
	g.awaitHealthy(len(f))
	return g
}

func launch(t tb, f fleet, options ...option) *gateway {
	admit()
	cfg := config.Default()
	for _, e := range f {
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: e.id, URL: "http://" + e.addr})
	}
	for _, adjust := range options {
		adjust(cfg)
	}
	cfg.Routing.Seed = 1
	clients, _ := listen("0")
	admins, _ := listen("0")
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 512, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!cfg.Upstream.HTTP2)
	transport.Protocols.SetUnencryptedHTTP2(cfg.Upstream.HTTP2)
	transport.IdleConnTimeout = cfg.Server.HeaderReadTimeout / 4 // a client that closes first never races the server
	g := &gateway{
		t: t, config: cfg, url: server.URL(clients), admin: server.URL(admins),
		client: &http.Client{Transport: transport}, stopped: make(chan struct{}),
	}
	s, err := server.New(cfg, slog.New(slog.NewTextHandler(&g.log, nil)))
	must(err)
	var ctx context.Context
	ctx, g.terminate = context.WithCancelCause(context.Background())
	g.clients, g.leave = context.WithTimeout(context.Background(), 5*patience)
	go func() {
		defer close(g.stopped)
		defer gateways.Add(-1)
		if err := s.Serve(ctx, clients, admins); err != nil {
			t.Errorf("Serve: %v", err)
		}
	}()
	t.Cleanup(func() {
		g.leave()
		g.running.Wait()
		g.stop()
		if g.logged("panic") > 0 {
			t.Errorf("the gateway panicked")
		}
		if t.Failed() {
			t.Logf("the gateway's log:\n%.6000s", g.log.String())
		}
	})
	<-s.Serving()
	return g
}

// stop returns once every request has been dealt with.
func (g *gateway) stop() {
	g.client.CloseIdleConnections()
	g.terminate(server.ErrInterrupted)
	<-g.stopped
}

func (g *gateway) logged(words string) int { return strings.Count(g.log.String(), words) }

// request is a POST to the chat route, unless it says otherwise. Engines record it under its name.
type request struct {
	name, method, path, body string
	header                   []string // names and values in turn
}

func (r request) to(path string) request { r.path = path; return r }

func (r request) with(header ...string) request { r.header = slices.Concat(r.header, header); return r }

type response struct {
	status int
	header http.Header
	body   string
	err    error // of the request, or of reading its answer
}

func (r response) String() string { return fmt.Sprintf("%d %.300q (%v)", r.status, r.body, r.err) }

// served reports whether the answer is a whole one from a well engine.
func (r response) served() bool {
	return r.err == nil && r.status == http.StatusOK && strings.Contains(r.body, `"usage"`)
}

func (g *gateway) open(ctx context.Context, r request) (*http.Response, error) {
	url := g.url + cmp.Or(r.path, chatPath)
	if strings.HasPrefix(r.path, "/admin/") || r.path == "/metrics" {
		url = g.admin + r.path
	}
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodPost), url, strings.NewReader(r.body))
	must(err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Test-Name", r.name)
	for i := 0; i < len(r.header); i += 2 {
		req.Header.Set(r.header[i], r.header[i+1])
	}
	return g.client.Do(req)
}

func (g *gateway) doUntil(ctx context.Context, r request) response {
	resp, err := g.open(ctx, r)
	if err != nil {
		return response{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(body), err}
}

func (g *gateway) do(r request) response { return g.doUntil(g.clients, r) }

func (g *gateway) get(path string) response { return g.do(request{method: http.MethodGet, path: path}) }

// serve makes a request that must succeed. Any goroutine may call it.
func (g *gateway) serve(r request) response {
	g.t.Helper()
	got := g.do(r)
	if !got.served() && !errors.Is(g.clients.Err(), context.Canceled) {
		g.t.Errorf("%s: got %v", r.name, got)
	}
	return got
}

// serveMany makes n short requests that must succeed, one after the other.
func (g *gateway) serveMany(prefix string, n int) {
	g.t.Helper()
	for i := range n {
		g.serve(chat(named(prefix, i), whole))
	}
}

// background runs do on a goroutine that ends before the test does, and returns a wait for it.
func (g *gateway) background(do func()) (wait func()) {
	done := make(chan struct{})
	g.running.Go(func() {
		defer close(done)
		do()
	})
	return func() { <-done }
}

// together makes n requests at once that must succeed, and returns a wait for their answers.
func (g *gateway) together(n int, nth func(i int) request) (wait func()) {
	return g.background(func() { spread(n, n, func(i int) { g.serve(nth(i)) }) })
}

// steadily starts a request ten times a second, with up to eight under way. stop waits for them all.
func (g *gateway) steadily(do func(i int)) (stop func()) {
	stopping, slots := newGate(), make(chan struct{}, 8)
	wait := g.background(func() {
		var all sync.WaitGroup
		defer all.Wait()
		for i := 0; !closed(stopping.opened) && g.clients.Err() == nil; i++ {
			slots <- struct{}{}
			all.Go(func() { do(i); <-slots })
			time.Sleep(100 * time.Millisecond)
		}
	})
	return func() {
		stopping.open()
		wait()
	}
}

// refused checks for an error of the gateway's own in OpenAI's shape, whose message holds the given words.
func refused(t tb, r response, status int, words string) {
	t.Helper()
	if err := isRefusal(r, status, words); err != nil {
		t.Errorf("%v", err)
	}
}

func isRefusal(r response, status int, words string) error {
	var body struct {
		Error struct {
			Message, Type string
			Code          int
		}
	}
	if json.Unmarshal([]byte(r.body), &body) != nil || r.status != status || body.Error.Code != status || body.Error.Type == "" ||
		!strings.Contains(body.Error.Message, words) || r.header.Get("Content-Type") != "application/json" {
		return fmt.Errorf("got %v, want a JSON %d with %q", r, status, words)
	}
	return nil
}
