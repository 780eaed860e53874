package tracing

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

func TestAPrefillLegIsASpanWithinItsAttempts(t *testing.T) {
	var c collector
	tracer, now := newTracer(&c, 1, slog.Default()), time.Now()
	on := func(id string) *fleet.Replica { return &fleet.Replica{Spec: fleet.Spec{ID: id}} }
	r := &telemetry.Request{HTTP: httptest.NewRequest("POST", "/v1/completions", nil), Attempts: []telemetry.Attempt{{
		Replica: on("d0"), Leased: now, Ended: now.Add(2 * time.Second), Outcome: router.Cancelled, Split: telemetry.PrefillFailed,
		Prefill: &telemetry.Attempt{Replica: on("p0"), Leased: now, Ended: now.Add(time.Second), Outcome: router.Failed, Err: errors.New("reset")},
	}}}
	tracer.Decided(&telemetry.Decision{Request: r, Offer: &router.Offer{Candidates: make([]policy.Candidate, 1)}, Upstream: http.Header{}})
	tracer.Finished(r)
	start(tracer)()
	leg, upstream := c.GetSpans()[1], c.GetSpans()[2]
	if leg.Name != "prefill" || leg.Parent.SpanID() != upstream.SpanContext.SpanID() || leg.EndTime.Sub(leg.StartTime) != time.Second ||
		leg.Status.Code != codes.Error || !slices.Contains(leg.Attributes, attribute.String("inferrail.replica", "p0")) {
		t.Errorf("the prefill span is %+v", leg)
	}
	if upstream.Status.Code != codes.Unset || !slices.Contains(upstream.Attributes, attribute.String("inferrail.split", "prefill_failed")) {
		t.Errorf("the upstream span is %+v", upstream)
	}
}
