package server_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

func die(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func sendThen(chunk string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		send(w, chunk)
		next(w, r)
	}
}

func good(w http.ResponseWriter, _ *http.Request) { send(w, "data: good\n\n") }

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
			if r := g.chat(stream); r.body != "data: good\n\n" || r.replica != "r1" || bad.requests.Load() != 1 {
				t.Errorf("%s: %+v after %d requests", name, r, bad.requests.Load())
			}
			g.waitIdle()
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
		if r := g.chat(long); r.status != c.status || r.body != c.body || engine.requests.Load() != 1 {
			t.Errorf("%+v after %d requests", r, engine.requests.Load())
		}
		if g.waitIdle(); g.explain(long).Replicas[0].CachedTokens != 0 {
			t.Errorf("after a %d the prompt is thought cached", c.status)
		}
	}
}

func TestAttemptsAreLimited(t *testing.T) {
	engine := newMock(t, die)
	refused(t, start(t, nil, engine.URL).chat(hello), 502, "replica r0 failed")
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
		resp, err := g.open(t.Context(), http.MethodPost, g.url+chatPath, stream)
		if close(seen); err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if body, err := io.ReadAll(resp.Body); err == nil || string(body) != "data: 1\n\ndata: {\"cut" || spare.requests.Load() != 0 {
			t.Errorf("%q, %v", body, err)
		}
		g.waitIdle()
	})
}

func TestAKilledEngineFailsNoRequest(t *testing.T) {
	doomed := newMock(t, good)
	g := start(t, func(c *config.Config) { inTurn(c); c.Health.Interval = time.Hour }, doomed.URL, newMock(t, good).URL)
	for i := range 6 {
		if i == 2 {
			doomed.Close()
		}
		if r := g.chat(stream); r.status != http.StatusOK {
			t.Fatalf("%+v", r)
		}
	}
	if state := g.explain(hello).Replicas[0].State; state != "unhealthy" {
		t.Errorf("a closed port is %s", state)
	}
}

func TestAFailingEngineIsEjected(t *testing.T) {
	bad := newMock(t, answer(502, ""))
	g := start(t, func(c *config.Config) { inTurn(c); c.Health.EjectionBackoff = 5 * time.Minute }, bad.URL, newMock(t, good).URL)
	for range 10 {
		if r := g.chat(hello); r.status != http.StatusOK {
			t.Fatalf("%+v", r)
		}
	}
	if n, state := bad.requests.Load(), g.explain(hello).Replicas[0].State; n != 3 || state != "ejected" {
		t.Errorf("%s after %d requests", state, n)
	}
}

func TestConnectionsAreReusedAndAStaleOneIsReplaced(t *testing.T) {
	engine := newMock(t, echo)
	g := start(t, func(c *config.Config) { c.Retry.MaxAttempts, c.Upstream.IdleTimeout = 1, time.Minute }, engine.URL)
	for i := range 10 {
		if i == 5 {
			engine.CloseClientConnections()
		}
		if r := g.chat(hello); r.status != http.StatusOK {
			t.Fatalf("%+v", r)
		}
		g.waitIdle()
	}
	if n := engine.conns.Load(); n != 2 {
		t.Errorf("%d connections", n)
	}
}

func TestAHangUpReachesTheEngineAndCountsAgainstNobody(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		for name, opening := range map[string]http.HandlerFunc{
			"before a head": func(http.ResponseWriter, *http.Request) {},
			"in prefill":    func(w http.ResponseWriter, _ *http.Request) { send(w, "") },
			"streaming":     good,
		} {
			reached, left := make(chan struct{}), make(chan struct{})
			engine := newMock(t, func(w http.ResponseWriter, r *http.Request) {
				opening(w, r)
				reached <- struct{}{}
				hang(w, r)
				left <- struct{}{}
			})
			g := start(func(c *config.Config) { c.Health.UnhealthyThreshold, c.Health.MaxEjectionPercent = 1, 100 }, engine.URL)
			ctx, hangUp := context.WithCancel(t.Context())
			go func() {
				<-reached
				hangUp()
			}()
			if resp, err := g.open(ctx, http.MethodPost, g.url+chatPath, stream); err == nil {
				<-ctx.Done()
				resp.Body.Close()
			}
			<-left
			if g.waitIdle(); engine.requests.Load() != 1 || g.explain(hello).Replicas[0].State != "usable" {
				t.Errorf("%s: the request was retried, or the replica blamed", name)
			}
		}
	})
}

func TestRequestTimeoutBoundsTheFirstEventAndNoAnswer(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		const limit = 300 * time.Millisecond
		short := func(c *config.Config) { c.Server.RequestTimeout = limit }
		refused(t, start(short, newMock(t, sendThen("", hang)).URL).chat(stream), 504, "server.request_timeout")

		slow := func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * limit) // an answer that takes long
			good(w, r)
		}
		for body, engine := range map[string]http.HandlerFunc{stream: sendThen("data: 1\n\n", slow), hello: slow} {
			if r := start(short, newMock(t, engine).URL).chat(body); !strings.HasSuffix(r.body, "good\n\n") || r.err != nil {
				t.Errorf("%+v", r)
			}
		}
	})
}

func TestAWaitingRequestLeavesAnEngineThatFailsItsProbesInSilence(t *testing.T) {
	var stuck atomic.Pointer[mock]
	stuck.Store(newMock(t, func(w http.ResponseWriter, r *http.Request) {
		stuck.Load().health.Store(answer(503, ""))
		hang(w, r)
	}))
	g := start(t, func(c *config.Config) { inTurn(c); quickProbes(c) }, stuck.Load().URL, newMock(t, good).URL)
	if r := g.chat(stream); r.replica != "r1" || stuck.Load().requests.Load() != 1 {
		t.Errorf("%+v", r)
	}
	stuck.Load().health.Store(answer(200, ""))
	eventually(t, "the engine is readmitted", func() bool { return g.explain(hello).Replicas[0].State == "usable" })
}

func TestShutdownLetsStreamsFinish(t *testing.T) {
	proceed := make(chan struct{})
	g := start(t, func(c *config.Config) { c.Server.ShutdownTimeout = time.Minute },
		newMock(t, sendThen("data: 1\n\n", func(w http.ResponseWriter, r *http.Request) {
			<-proceed
			good(w, r)
		})).URL)
	resp, err := g.open(t.Context(), http.MethodPost, g.url+chatPath, stream)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	g.stop()
	eventually(t, "the gateway stops being ready", func() bool { return g.get("/ready").status != http.StatusOK })
	close(proceed)
	if body, err := io.ReadAll(resp.Body); err != nil || string(body) != "data: 1\n\ndata: good\n\n" {
		t.Errorf("%q, %v", body, err)
	}
	<-g.stopped
}

func TestARequestStaysOnAnEngineThatFailsItsProbesAndStillMakesTokens(t *testing.T) {
	arrived, finish := make(chan struct{}), make(chan struct{})
	engine := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Patient") != "" {
			close(arrived)
			<-finish
			return
		}
		for tick := time.Tick(time.Millisecond); r.Context().Err() == nil; <-tick {
			good(w, r)
		}
	})
	g := start(t, func(c *config.Config) { c.Health.Interval, c.Health.UnhealthyThreshold = 10*time.Millisecond, 30 }, engine.URL)
	flowing, err := g.open(t.Context(), http.MethodPost, g.url+chatPath, stream)
	if err != nil {
		t.Fatal(err)
	}
	defer flowing.Body.Close()
	go func() { _, _ = io.Copy(io.Discard, flowing.Body) }()
	patient := make(chan response)
	go func() { patient <- g.chat(hello, "X-Patient", "1") }()
	<-arrived
	engine.health.Store(answer(503, ""))
	eventually(t, "the engine leaves rotation", func() bool { return strings.Contains(g.log.String(), "replica is down") })
	if close(finish); (<-patient).status != http.StatusOK {
		t.Error("the request was given up on")
	}
}
