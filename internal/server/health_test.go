package server_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestAKilledEngineFailsNoRequest(t *testing.T) {
	doomed := newMock(t, good)
	g := start(t, func(c *config.Config) { inTurn(c); c.Health.Interval = time.Hour }, doomed.URL, newMock(t, good).URL)
	for i := range 6 {
		if i == 2 {
			doomed.Close()
		}
		if r := g.Chat(stream); r.Status != http.StatusOK {
			t.Fatalf("%+v", r)
		}
	}
	if state := g.Explain(hello).Replicas[0].State; state != "unhealthy" {
		t.Errorf("a closed port is %s", state)
	}
}

func TestAFailingEngineIsEjected(t *testing.T) {
	bad := newMock(t, answer(502, ""))
	g := start(t, func(c *config.Config) { inTurn(c); c.Health.EjectionBackoff = 5 * time.Minute }, bad.URL, newMock(t, good).URL)
	for range 10 {
		if r := g.Chat(hello); r.Status != http.StatusOK {
			t.Fatalf("%+v", r)
		}
	}
	if n, state := bad.requests.Load(), g.Explain(hello).Replicas[0].State; n != 3 || state != "ejected" {
		t.Errorf("%s after %d requests", state, n)
	}
}

func TestAWaitingRequestLeavesAnEngineThatFailsItsProbesInSilence(t *testing.T) {
	var stuck atomic.Pointer[mock]
	stuck.Store(newMock(t, func(w http.ResponseWriter, r *http.Request) {
		stuck.Load().health.Store(answer(503, ""))
		hang(w, r)
	}))
	g := start(t, func(c *config.Config) { inTurn(c); quickProbes(c) }, stuck.Load().URL, newMock(t, good).URL)
	if r := g.Chat(stream); r.Replica() != "r1" || stuck.Load().requests.Load() != 1 {
		t.Errorf("%+v", r)
	}
	stuck.Load().health.Store(answer(200, ""))
	rig.Eventually(t, "the engine is readmitted", func() bool { return g.Explain(hello).Replicas[0].State == "usable" })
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
	flowing := g.openStream("")
	go func() { _, _ = io.Copy(io.Discard, flowing) }()
	patient := make(chan rig.Response)
	go func() { patient <- g.Chat(hello, "X-Patient", "1") }()
	<-arrived
	engine.health.Store(answer(503, ""))
	g.AwaitLog("replica is down")
	if close(finish); (<-patient).Status != http.StatusOK {
		t.Error("the request was given up on")
	}
}
