package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	chatPath = "/v1/chat/completions"
	hello    = `{"model":"m","messages":[{"role":"user","content":"hello"}]}`
	stream   = `{"model":"m","stream":true,"messages":[{"role":"user","content":"hello"}]}`
)

// mock is an engine that lists models and passes probes, has no metrics, and answers inference as the test says.
type mock struct {
	*httptest.Server
	models   atomic.Value // a string of JSON cards
	health   atomic.Value // an http.HandlerFunc
	requests atomic.Int64
	conns    atomic.Int64
}

func newMock(t *testing.T, infer http.HandlerFunc) *mock {
	m := &mock{}
	m.models.Store(`{"id":"m","object":"model","max_model_len":4096}`)
	m.health.Store(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	var seen sync.Map
	m.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/health"):
			m.health.Load().(http.HandlerFunc)(w, r)
		case strings.HasSuffix(r.URL.Path, "/v1/models"):
			fmt.Fprintf(w, `{"object":"list","data":[%s]}`, m.models.Load())
		case strings.HasSuffix(r.URL.Path, "/metrics"):
			http.NotFound(w, r)
		default:
			m.requests.Add(1)
			if _, known := seen.LoadOrStore(r.RemoteAddr, true); !known {
				m.conns.Add(1)
			}
			body, _ := io.ReadAll(r.Body) // a server notices a hang-up only after this
			r.Body = io.NopCloser(bytes.NewReader(body))
			infer(w, r)
		}
	}))
	m.Config.Protocols = new(http.Protocols)
	m.Config.Protocols.SetHTTP1(true)
	m.Config.Protocols.SetUnencryptedHTTP2(true)
	m.Start()
	t.Cleanup(func() {
		m.CloseClientConnections()
		m.Close()
	})
	return m
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// send writes the next bytes of an event stream, its head first.
func send(w http.ResponseWriter, chunk string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, chunk)
	w.(http.Flusher).Flush()
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

type logBuffer struct {
	mu sync.Mutex
	strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Builder.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Builder.String()
}

// gateway is a running server whose replicas are named r0, r1 and so on.
type gateway struct {
	t          *testing.T
	url, admin string
	client     *http.Client
	log        logBuffer
	stop       context.CancelFunc
	stopped    chan struct{}
}

func listen(t *testing.T) net.Listener {
	l, err := server.Listen("127.0.0.1:0", "the test")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func start(t *testing.T, adjust func(*config.Config), urls ...string) *gateway {
	cfg := config.Default()
	cfg.Routing.Seed, cfg.Retry.Backoff, cfg.Server.DrainDelay, cfg.Server.ShutdownTimeout = 1, 0, 0, 0
	for i, url := range urls {
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: fmt.Sprint("r", i), URL: url})
	}
	if adjust != nil {
		adjust(cfg)
	}
	clients, admins := listen(t), listen(t)
	g := &gateway{t: t, url: server.URL(clients), admin: server.URL(admins), stopped: make(chan struct{})}
	g.client = &http.Client{Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}, Timeout: time.Minute}
	s, err := server.New(cfg, slog.New(slog.NewTextHandler(&g.log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	if err != nil {
		t.Fatal(err)
	}
	var ctx context.Context
	ctx, g.stop = context.WithCancel(context.Background())
	go func() {
		defer close(g.stopped)
		if err := s.Serve(ctx, clients, admins); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		g.client.CloseIdleConnections()
		g.stop()
		<-g.stopped
		if log := g.log.String(); t.Failed() || strings.Contains(log, "panic") {
			t.Errorf("the gateway's log:\n%.4000s", log)
		}
	})
	<-s.Serving()
	return g
}

func inTurn(c *config.Config) { c.Routing.DefaultPolicy = "round_robin" }

func quickProbes(c *config.Config) { c.Health.Interval = 5 * time.Millisecond }

// open returns a response whose body is still to be read. header holds names and values in turn.
func (g *gateway) open(ctx context.Context, method, url, body string, header ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return g.client.Do(req)
}

type response struct {
	status  int
	header  http.Header
	body    string
	replica string
	err     error // of the request, or of reading its answer
}

func (g *gateway) do(method, url, body string, header ...string) response {
	resp, err := g.open(context.Background(), method, url, body, header...)
	if err != nil {
		return response{err: err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(text), resp.Header.Get("x-inferrail-replica"), err}
}

func (g *gateway) chat(body string, header ...string) response {
	return g.do(http.MethodPost, g.url+chatPath, body, header...)
}

func (g *gateway) get(path string) response { return g.do(http.MethodGet, g.url+path, "") }

type explanation struct {
	Keys         string
	PromptTokens int `json:"prompt_tokens"`
	Replicas     []struct {
		State        string
		InFlight     int `json:"in_flight"`
		CachedTokens int `json:"cached_tokens"`
	}
}

func (g *gateway) explain(body string) (e explanation) {
	g.t.Helper()
	r := g.do(http.MethodPost, g.admin+"/admin/explain"+chatPath, body)
	if err := json.Unmarshal([]byte(r.body), &e); err != nil || r.status != http.StatusOK {
		g.t.Fatalf("explain: %+v", r)
	}
	return e
}

func (g *gateway) waitIdle() {
	g.t.Helper()
	eventually(g.t, "every lease is returned", func() bool {
		inFlight := 0
		for _, replica := range g.explain(`{"messages":[]}`).Replicas {
			inFlight += replica.InFlight
		}
		return inFlight == 0
	})
}

// eventually polls for a state that another goroutine brings about and that nothing announces.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

// refused checks for an error in OpenAI's shape whose message holds the given words.
func refused(t *testing.T, r response, status int, words string) {
	t.Helper()
	var body struct {
		Error struct {
			Message, Type string
			Code          int
		}
	}
	if err := json.Unmarshal([]byte(r.body), &body); err != nil || r.status != status || body.Error.Code != status ||
		body.Error.Type == "" || !strings.Contains(body.Error.Message, words) {
		t.Errorf("got %d %s (%v), want %d with %q", r.status, r.body, r.err, status, words)
	}
	if (r.header.Get("Retry-After") != "") != (status == http.StatusServiceUnavailable) {
		t.Errorf("a %d has Retry-After %q", status, r.header.Get("Retry-After"))
	}
}

// overBothProtocols runs a test with HTTP/1.1 on both sides of the gateway, and again with h2c.
func overBothProtocols(t *testing.T, test func(t *testing.T, start func(adjust func(*config.Config), urls ...string) *gateway)) {
	for name, h2c := range map[string]bool{"http1": false, "h2c": true} {
		t.Run(name, func(t *testing.T) {
			test(t, func(adjust func(*config.Config), urls ...string) *gateway {
				g := start(t, func(c *config.Config) {
					if c.Upstream.HTTP2 = h2c; adjust != nil {
						adjust(c)
					}
				}, urls...)
				if transport := g.client.Transport.(*http.Transport); h2c {
					transport.Protocols = new(http.Protocols)
					transport.Protocols.SetUnencryptedHTTP2(true)
				}
				return g
			})
		})
	}
}
