package server_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	hello  = `{"model":"m","messages":[{"role":"user","content":"hello"}]}`
	stream = `{"model":"m","stream":true,"messages":[{"role":"user","content":"hello"}]}`
)

type gateway struct{ *rig.Gateway }

// start returns a gateway that logs at debug level and retries at once.
func start(t *testing.T, adjust func(*config.Config), urls ...string) *gateway {
	cfg := rig.Config(urls...)
	if cfg.Retry.Backoff = 0; adjust != nil {
		adjust(cfg)
	}
	return &gateway{rig.Start(t, rig.Setup{Config: cfg, Debug: true})}
}

func inTurn(c *config.Config) { c.Routing.DefaultPolicy = "round_robin" }

func quickProbes(c *config.Config) { c.Health.Interval = 5 * time.Millisecond }

func (g *gateway) get(path string) rig.Response { return g.Get(g.URL + path) }

// openStream returns the body of a stream whose head has come.
func (g *gateway) openStream(query string) io.ReadCloser {
	g.T.Helper()
	resp, err := g.Open(context.Background(), http.MethodPost, g.URL+rig.ChatPath+query, stream)
	rig.Must(g.T, err)
	g.T.Cleanup(func() { resp.Body.Close() })
	return resp.Body
}

// refused also checks that a 503, and nothing else, says when to try again.
func refused(t *testing.T, r rig.Response, status int, words string) {
	t.Helper()
	rig.Refused(t, r, status, words)
	if (r.Header.Get("Retry-After") != "") != (status == http.StatusServiceUnavailable) {
		t.Errorf("a %d has Retry-After %q", status, r.Header.Get("Retry-After"))
	}
}

type starter = func(adjust func(*config.Config), urls ...string) *gateway

// overBothProtocols runs a test with HTTP/1.1 on both sides of the gateway, and again with h2c.
func overBothProtocols(t *testing.T, test func(t *testing.T, start starter)) {
	for name, h2c := range map[string]bool{"http1": false, "h2c": true} {
		t.Run(name, func(t *testing.T) {
			test(t, func(adjust func(*config.Config), urls ...string) *gateway {
				g := start(t, func(c *config.Config) {
					if c.Upstream.HTTP2 = h2c; adjust != nil {
						adjust(c)
					}
				}, urls...)
				if h2c {
					g.SpeakHTTP2()
				}
				return g
			})
		})
	}
}
