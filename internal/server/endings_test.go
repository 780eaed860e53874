package server_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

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
			if resp, err := g.Open(ctx, http.MethodPost, g.URL+rig.ChatPath, stream); err == nil {
				<-ctx.Done()
				resp.Body.Close()
			}
			<-left
			if g.AwaitIdle(); engine.requests.Load() != 1 || g.Explain(hello).Replicas[0].State != "usable" {
				t.Errorf("%s: the request was retried, or the replica blamed", name)
			}
		}
	})
}

func TestRequestTimeoutBoundsTheFirstEventAndNoAnswer(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		const limit = 300 * time.Millisecond
		short := func(c *config.Config) { c.Server.RequestTimeout = limit }
		refused(t, start(short, newMock(t, sendThen("", hang)).URL).Chat(stream), 504, "server.request_timeout")

		slow := func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * limit) // an answer that takes long
			good(w, r)
		}
		for body, engine := range map[string]http.HandlerFunc{stream: sendThen("data: 1\n\n", slow), hello: slow} {
			if r := start(short, newMock(t, engine).URL).Chat(body); !strings.HasSuffix(r.Body, "good\n\n") || r.Err != nil {
				t.Errorf("%+v", r)
			}
		}
	})
}

func TestShutdownLetsStreamsFinish(t *testing.T) {
	proceed := make(chan struct{})
	g := start(t, func(c *config.Config) { c.Server.ShutdownTimeout = time.Minute },
		newMock(t, sendThen("data: 1\n\n", func(w http.ResponseWriter, r *http.Request) {
			<-proceed
			good(w, r)
		})).URL)
	events := g.openStream("")
	g.Terminate()
	rig.Eventually(t, "the gateway stops being ready", func() bool { return g.get("/ready").Status != http.StatusOK })
	close(proceed)
	if body, err := io.ReadAll(events); err != nil || string(body) != "data: 1\n\ndata: good\n\n" {
		t.Errorf("%q, %v", body, err)
	}
	<-g.Stopped
}
