package calibrate

import (
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// pipes is a listener in memory, which lets a whole calibration run on synctest's clock.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error   { p.once.Do(func() { close(p.closed) }); return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// simulate starts a simulator in the test's bubble, and returns options that reach it.
func simulate(t *testing.T, e engine.Config) Options {
	t.Helper()
	config := simserver.DefaultConfig()
	config.Engine = e
	sim, err := simserver.New(config)
	if err != nil {
		t.Fatal(err)
	}
	l := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	done := make(chan error)
	go func() { done <- sim.Serve(t.Context(), l) }()
	transport := &http.Transport{DialContext: l.dial, DisableKeepAlives: true}
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return Options{
		URL: "http://127.0.0.1", HTTP: &http.Client{Transport: transport}, Seed: 1,
		MaxPromptTokens: DefaultMaxPromptTokens, Rounds: DefaultRounds, Progress: io.Discard,
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// intercept puts f between a calibration and its engine.
func intercept(o *Options, f func(r *http.Request, engine http.RoundTripper) (*http.Response, error)) {
	next := o.HTTP.Transport
	o.HTTP = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) { return f(r, next) })}
}

// rewrite changes the text of one of the engine's pages.
func rewrite(o *Options, path string, edit func(string) string) {
	intercept(o, func(r *http.Request, engine http.RoundTripper) (*http.Response, error) {
		resp, err := engine.RoundTrip(r)
		if err != nil || r.URL.Path != path {
			return resp, err
		}
		defer resp.Body.Close()
		page, err := io.ReadAll(resp.Body)
		return answer(r, resp.StatusCode, edit(string(page))), err
	})
}

func answer(r *http.Request, status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Request: r, Body: io.NopCloser(strings.NewReader(body))}
}

func within(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		t.Errorf("%s = %g, want %g within %g%%", name, got, want, 100*tolerance)
	}
}
