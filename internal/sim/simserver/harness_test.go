package simserver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

const (
	chatPath       = "/v1/chat/completions"
	completionPath = "/v1/completions"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sim is a server under test, and a client for it.
type sim struct {
	*simserver.Server
	t         testing.TB
	url       string
	transport *http.Transport
	kill      func()
}

// instant returns the settings of most tests: model m, no latency, and cached tokens in usage.
func instant() simserver.Config {
	config := simserver.DefaultConfig()
	config.Model, config.Engine.Latency, config.PromptTokensDetails = "m", engine.Latency{}, true
	return config
}

// timed is instant with the default latency.
func timed() simserver.Config {
	config := instant()
	config.Engine.Latency = engine.DefaultLatency()
	return config
}

// start serves on a real socket.
func start(t testing.TB, config simserver.Config) *sim {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return serve(t, config, l, &http.Transport{})
}

// startInMemory serves on pipes, which lets a synctest bubble's clock advance while they block.
func startInMemory(t testing.TB, config simserver.Config) *sim {
	t.Helper()
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	return serve(t, config, l, &http.Transport{DialContext: l.dial})
}

func serve(t testing.TB, config simserver.Config, l net.Listener, transport *http.Transport) *sim {
	t.Helper()
	server, err := simserver.New(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, l) }()
	s := &sim{Server: server, t: t, url: "http://" + l.Addr().String(), transport: transport}
	s.kill = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(s.kill)
	return s
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// send makes a request with a JSON content type, and then any headers given as names and values.
func (s *sim) send(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	return s.transport.RoundTrip(req)
}

// open returns an answer as soon as it has a head.
func (s *sim) open(method, path, body string, headers ...string) *http.Response {
	s.t.Helper()
	resp, err := s.send(context.Background(), method, path, body, headers...)
	if err != nil {
		s.t.Fatal(err)
	}
	return resp
}

func (s *sim) fetch(method, path, body string, headers ...string) (*http.Response, string) {
	s.t.Helper()
	resp := s.open(method, path, body, headers...)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return resp, string(text)
}

// answer is a whole answer, a stream's events put together, or an error.
type answer struct {
	status       int
	text, finish string

	ID, Model string
	Usage     struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Details    *struct {
			Cached  int `json:"cached_tokens"`
			Created int `json:"created_cache_tokens"`
		} `json:"prompt_tokens_details"`
	}
	Choices []struct {
		Text           string
		Message, Delta struct{ Content string }
		Finish         string `json:"finish_reason"`
	}
	Error struct {
		Message, Type, Param string
		Code                 int
	}
}

func (s *sim) post(path, body string, headers ...string) answer {
	s.t.Helper()
	resp, text := s.fetch(http.MethodPost, path, body, headers...)
	a, err := parseAnswer(resp, text)
	if err != nil {
		s.t.Fatal(err)
	}
	return a
}

func parseAnswer(resp *http.Response, body string) (answer, error) {
	a, messages := answer{status: resp.StatusCode}, []string{body}
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		events, ok := strings.CutSuffix(body, "\n\ndata: [DONE]\n\n")
		if !ok || !strings.HasPrefix(events, "data: ") {
			return a, fmt.Errorf("not a whole stream: %q", body)
		}
		messages = strings.Split(events[len("data: "):], "\n\ndata: ")
	}
	for _, message := range messages {
		a.Choices = nil
		if err := json.Unmarshal([]byte(message), &a); err != nil {
			return a, fmt.Errorf("%w: %q", err, message)
		}
		for _, c := range a.Choices {
			a.text, a.finish = a.text+c.Text+c.Message.Content+c.Delta.Content, a.finish+c.Finish
		}
	}
	return a, nil
}

// completion returns a request for n token ids that count up from first, with any further fields.
func completion(first, n int, fields string) string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(first + i)
	}
	return `{"prompt":[` + strings.Join(ids, ",") + `]` + fields + `}`
}

func chat(content, fields string) string {
	return `{"messages":[{"role":"user","content":"` + content + `"}]` + fields + `}`
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func matched(text, pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }

func matches(t testing.TB, text, pattern string) {
	t.Helper()
	if !matched(text, pattern) {
		t.Errorf("got %.2000q, want a match for %s", text, pattern)
	}
}

// exchange is a method and path, a body, and a pattern for what attempt says of them.
type exchange struct{ request, body, want string }

func (s *sim) script(exchanges ...exchange) {
	s.t.Helper()
	for _, e := range exchanges {
		method, path, _ := strings.Cut(e.request, " ")
		matches(s.t, s.attempt(method, path, e.body), e.want)
	}
}

// attempt describes what a client gets within a minute: the status, the body and how it ended.
func (s *sim) attempt(method, path, body string) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	resp, err := s.send(ctx, method, path, body)
	if err != nil {
		return "no head"
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	ending := "end"
	if ctx.Err() != nil {
		ending = "hang"
	} else if err != nil {
		ending = "broken"
	}
	return fmt.Sprintf("%d %s <%s>", resp.StatusCode, text, ending)
}
