package server_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

func TestARequestMovesUntilItsFirstEvent(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		for name, fault := range map[string]http.HandlerFunc{
			"closes":                 die,
			"429":                    answer(429, ""),
			"502":                    answer(502, ""),
			"503":                    answer(503, ""),
			"504":                    answer(504, ""),
			"dies after its head":    sendThen("", die),
			"dies after comments":    sendThen(": keep-alive\n\n", die),
			"ends without any event": sendThen(": keep-alive\n\n", func(http.ResponseWriter, *http.Request) {}),
		} {
			bad := newMock(t, fault)
			g := start(inTurn, bad.URL, newMock(t, good).URL)
			if r := g.Chat(stream); r.Body != "data: good\n\n" || r.Replica() != "r1" || bad.requests.Load() != 1 {
				t.Errorf("%s: %+v after %d requests", name, r, bad.requests.Load())
			}
			g.AwaitIdle()
		}
	})
}

func TestWhatAnEngineRefusesComesBackUnchangedAndLeavesNoRecord(t *testing.T) {
	long := `{"stream":true,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 200) + `"}]}`
	const inStream = "data: {\"error\":{\"code\":400}}\n\ndata: [DONE]\n\n"
	for _, c := range []struct {
		engine http.HandlerFunc
		status int
		body   string
	}{
		{answer(400, "too long"), 400, "too long"},
		{answer(500, "broken"), 500, "broken"},
		{answer(503, "full"), 503, "full"},
		{func(w http.ResponseWriter, _ *http.Request) { send(w, inStream) }, 200, inStream},
	} {
		engine := newMock(t, c.engine)
		g := start(t, nil, engine.URL)
		if r := g.Chat(long); r.Status != c.status || r.Body != c.body || engine.requests.Load() != 1 {
			t.Errorf("%+v after %d requests", r, engine.requests.Load())
		}
		if g.AwaitIdle(); g.Explain(long).Replicas[0].CachedTokens != 0 {
			t.Errorf("after a %d the prompt is thought cached", c.status)
		}
	}
}

func TestAttemptsAreLimited(t *testing.T) {
	engine := newMock(t, die)
	refused(t, start(t, nil, engine.URL).Chat(hello), 502, "replica r0 failed")
	if n := engine.requests.Load(); n != 3 {
		t.Errorf("%d attempts", n)
	}
}

func TestAStreamThatBreaksLooksBrokenAndIsNotReplayed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		seen := make(chan struct{})
		spare := newMock(t, good)
		g := start(inTurn, newMock(t, sendThen("data: 1\n\ndata: {\"cut", func(w http.ResponseWriter, r *http.Request) {
			<-seen
			die(w, r)
		})).URL, spare.URL)
		events := g.openStream("")
		close(seen)
		if body, err := io.ReadAll(events); err == nil || string(body) != "data: 1\n\ndata: {\"cut" || spare.requests.Load() != 0 {
			t.Errorf("%q, %v", body, err)
		}
		g.AwaitIdle()
	})
}

func TestConnectionsAreReusedAndAStaleOneIsReplaced(t *testing.T) {
	engine := newMock(t, echo)
	g := start(t, func(c *config.Config) { c.Retry.MaxAttempts, c.Upstream.IdleTimeout = 1, time.Minute }, engine.URL)
	for i := range 10 {
		if i == 5 {
			engine.CloseClientConnections()
		}
		if r := g.Chat(hello); r.Status != http.StatusOK {
			t.Fatalf("%+v", r)
		}
		g.AwaitIdle()
	}
	if n := engine.conns.Load(); n != 2 {
		t.Errorf("%d connections", n)
	}
}
