package tracing

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

const traceID, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00-" + traceID + "-00f067aa0ba902b7-"

// serve tells of a request with an attempt for each outcome, and returns the headers that each attempt's engine got.
func serve(t *Tracer, header http.Header, outcomes ...router.Outcome) (sent []http.Header) {
	now := time.Now()
	r := &telemetry.Request{ID: "r", HTTP: httptest.NewRequest("POST", "/v1/completions", nil), Arrived: now, Model: &catalog.Model{Name: "m\xff"}, Status: 200}
	r.HTTP.Header = header
	upstream := header.Clone()
	for _, outcome := range outcomes {
		r.Attempts = append(r.Attempts, telemetry.Attempt{Replica: &fleet.Replica{Spec: fleet.Spec{ID: "gpu"}}, Rank: -1, Asked: now, Leased: now.Add(time.Second)})
		t.Decided(&telemetry.Decision{Request: r, Offer: &router.Offer{Candidates: make([]policy.Candidate, 2)}, Upstream: upstream})
		sent, now = append(sent, upstream.Clone()), now.Add(3*time.Second)
		a := &r.Attempts[len(r.Attempts)-1]
		a.Ended, a.Outcome = now, outcome
	}
	r.Ended = now
	t.Finished(r)
	return sent
}

func start(t *Tracer) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { t.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

type collector struct {
	tracetest.InMemoryExporter
	refusing, hanging atomic.Bool
}

func (c *collector) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if c.hanging.Load() {
		<-ctx.Done()
		return ctx.Err()
	} else if c.refusing.Load() {
		return errors.New("connection refused")
	}
	return c.InMemoryExporter.ExportSpans(ctx, spans)
}

func (*collector) Shutdown(context.Context) error { return nil }

func TestEachAttemptHasItsSpansAndIsItsEnginesParent(t *testing.T) {
	var c collector
	tracer := newTracer(&c, 1, slog.Default())
	sent := serve(tracer, http.Header{headerTraceParent: {parent + "01"}}, router.Failed, router.Succeeded)
	start(tracer)()
	spans := c.GetSpans()
	if len(spans) != 5 {
		t.Fatalf("got %d spans, want 5", len(spans))
	}
	server := spans[4]
	if server.Name != "POST /v1/completions" || server.Parent.SpanID().String() != "00f067aa0ba902b7" || server.Status.Code != codes.Unset {
		t.Errorf("the server span is %+v", server)
	}
	for i, want := range []struct {
		name string
		took time.Duration
		code codes.Code
	}{{"route", time.Second, codes.Unset}, {"upstream", 2 * time.Second, codes.Error}, {"route", time.Second, codes.Unset}, {"upstream", 2 * time.Second, codes.Unset}} {
		s := spans[i]
		if s.Name != want.name || s.EndTime.Sub(s.StartTime) != want.took || s.Status.Code != want.code || s.Parent.SpanID() != server.SpanContext.SpanID() {
			t.Errorf("span %d is %+v, want %+v", i, s, want)
		}
		if got := sent[i/2].Get(headerTraceParent); s.Name == "upstream" && got != "00-"+traceID+"-"+s.SpanContext.SpanID().String()+"-01" {
			t.Errorf("the engine of span %d got %s", i, got)
		}
	}
}

func TestTheClientsChoiceOfSamplingComesBeforeTheRatio(t *testing.T) {
	state := []string{"a=1", "b=2"}
	for name, c := range map[string]struct {
		parents            []string
		ratio              float64
		sampled, continued bool
	}{
		"sampled":     {[]string{parent + "01"}, 0, true, true},
		"not sampled": {[]string{parent + "00"}, 1, false, true},
		"none, all":   {nil, 1, true, false},
		"none, never": {nil, 0, false, false},
		"malformed":   {[]string{parent + "zz"}, 1, true, false},
		"two":         {[]string{parent + "01", parent + "01"}, 1, true, false},
	} {
		tracer := newTracer(new(collector), c.ratio, slog.Default())
		sent := serve(tracer, http.Header{headerTraceParent: c.parents, headerTraceState: state}, router.Succeeded)[0]
		got, wantState := sent.Get(headerTraceParent), map[bool]string{true: "a=1,b=2"}[c.continued]
		if (len(tracer.queue.spans) == 3) != c.sampled || len(got) != 55 || (got[54]&1 == 1) != c.sampled ||
			strings.Contains(got, traceID) != c.continued || strings.Join(sent[headerTraceState], "|") != wantState {
			t.Errorf("%s: %d spans, and the engine got %v", name, len(tracer.queue.spans), sent)
		}
	}
}

func TestADeadCollectorIsCountedAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c collector
		var log bytes.Buffer
		tracer := newTracer(&c, 1, slog.New(slog.NewTextHandler(&log, nil)))
		stop := start(tracer)
		for _, refusing := range []bool{true, true, false, false} {
			c.refusing.Store(refusing)
			serve(tracer, http.Header{}, router.Succeeded)
			time.Sleep(2 * gatherTime)
			synctest.Wait()
		}
		stop()
		if tracer.Dropped() != 6 || len(c.GetSpans()) != 6 || strings.Count(log.String(), "WARN") != 1 || strings.Count(log.String(), "INFO") != 1 {
			t.Errorf("%d spans dropped and %d exported; the log says:\n%s", tracer.Dropped(), len(c.GetSpans()), &log)
		}
	})
}

func TestAHungCollectorHoldsUpNeitherRequestsNorTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c collector
		c.hanging.Store(true)
		tracer := newTracer(&c, 1, slog.New(slog.DiscardHandler))
		stop, began := start(tracer), time.Now() // the clock is virtual, and moves only while all are blocked
		const requests = maxQueuedSpans + 2*batchSpans
		for range requests {
			serve(tracer, nil)
		}
		if tracer.Dropped() < batchSpans || time.Since(began) != 0 {
			t.Errorf("%d spans were dropped after %v", tracer.Dropped(), time.Since(began))
		}
		if stop(); tracer.Dropped() != requests || time.Since(began) != drainTime {
			t.Errorf("%d of %d spans were counted as dropped after %v", tracer.Dropped(), requests, time.Since(began))
		}
	})
}

func TestTheEndpointGivesThePathAndThePassword(t *testing.T) {
	for given, want := range map[string]string{"": "/v1/traces", "/": "/v1/traces", "/otlp/v1/traces": "/otlp/v1/traces"} {
		got := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			got <- user + ":" + password + r.URL.Path
		}))
		tracer, err := New(strings.Replace(server.URL, "//", "//me:p%40ss@", 1)+given, 1, slog.Default())
		if err != nil {
			t.Fatal(err)
		}
		serve(tracer, http.Header{}, router.Succeeded) // with a model's name that is not UTF-8
		stop := start(tracer)
		select {
		case request := <-got:
			if request != "me:p@ss"+want {
				t.Errorf("%q was reached as %s", given, request)
			}
		case <-time.After(time.Minute):
			t.Errorf("%q was not reached", given)
		}
		stop()
		server.Close()
	}
}

func BenchmarkRequest(b *testing.B) {
	for name, ratio := range map[string]float64{"sampled": 1, "unsampled": 0} {
		b.Run(name, func(b *testing.B) {
			tracer := newTracer(tracetest.NewNoopExporter(), ratio, slog.Default())
			defer start(tracer)()
			for b.Loop() {
				serve(tracer, http.Header{}, router.Succeeded)
			}
		})
	}
}
