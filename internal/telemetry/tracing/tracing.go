// Package tracing turns requests into OpenTelemetry spans, and sends them to a collector over OTLP/HTTP. It is the only
// package that imports OpenTelemetry, and sets none of its globals. It imports telemetry and the router core.
package tracing

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferrail/inferrail/internal/telemetry"
)

const (
	scope             = "github.com/inferrail/inferrail"
	headerTraceParent = "Traceparent"
	headerTraceState  = "Tracestate"
)

// Tracer is an observer. A request is a server span, under which each attempt has a route span and an upstream span.
type Tracer struct {
	tracer trace.Tracer
	queue  *queue
}

// spans is a request's note.
type spans struct {
	ctx      context.Context // holds server
	server   trace.Span
	upstream trace.Span // of the latest attempt, until it has been ended
}

// New returns a tracer that samples the given share of the requests which do not bring the choice with them.
// It opens no connection.
func New(endpoint string, ratio float64, log *slog.Logger) (*Tracer, error) {
	exporter, err := newExporter(endpoint)
	if err != nil {
		return nil, err
	}
	return newTracer(exporter, ratio, log), nil
}

func newTracer(exporter sdk.SpanExporter, ratio float64, log *slog.Logger) *Tracer {
	service := []attribute.KeyValue{attribute.String("service.name", "inferrail")}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		service = append(service, attribute.String("service.version", info.Main.Version))
	}
	about, err := resource.New(context.Background(), resource.WithAttributes(service...), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		log.Warn("traces lack a part of OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	q := newQueue(exporter, log)
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(q), sdk.WithResource(about), sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(ratio))))
	return &Tracer{tracer: provider.Tracer(scope), queue: q}
}

// Run exports spans until ctx is done, and for up to two seconds more.
func (t *Tracer) Run(ctx context.Context) { t.queue.run(ctx) }

// Dropped returns how many spans were lost.
func (t *Tracer) Dropped() uint64 { return t.queue.dropped.Load() }

// Decided makes the attempt's spans, and names the upstream one to the engine as its parent.
func (t *Tracer) Decided(d *telemetry.Decision) {
	s, n := t.spansOf(d.Request), len(d.Attempts)
	s.endUpstream(d.Attempts[:n-1])
	a := &d.Attempts[n-1]
	if s.server.IsRecording() {
		_, route := t.tracer.Start(s.ctx, "route", trace.WithTimestamp(a.Asked), trace.WithAttributes(routeAttributes(d)...))
		route.End(trace.WithTimestamp(a.Leased))
	}
	var ctx context.Context
	ctx, s.upstream = t.tracer.Start(s.ctx, "upstream", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(a.Leased))
	delete(d.Upstream, headerTraceState) // it means nothing without the parent that it came with
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(d.Upstream))
}

// Finished ends the request's spans.
func (t *Tracer) Finished(r *telemetry.Request) {
	s := t.spansOf(r)
	if s.endUpstream(r.Attempts); s.server.IsRecording() {
		describeRequest(s.server, r)
	}
	s.server.End(trace.WithTimestamp(r.Ended))
}

func (t *Tracer) spansOf(r *telemetry.Request) *spans {
	s, known := r.Notes[telemetry.TraceNote].(*spans)
	if !known {
		s = new(spans)
		s.ctx, s.server = t.tracer.Start(parentOf(r.HTTP.Header), spanName(r.HTTP), trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(r.Arrived))
		r.Notes[telemetry.TraceNote] = s
	}
	return s
}

// parentOf follows W3C Trace Context, by which tracestate may come in several headers and traceparent may not.
func parentOf(h http.Header) context.Context {
	if len(h[headerTraceParent]) != 1 {
		return context.Background()
	}
	carrier := propagation.MapCarrier{"traceparent": h[headerTraceParent][0], "tracestate": strings.Join(h[headerTraceState], ",")}
	return propagation.TraceContext{}.Extract(context.Background(), carrier)
}

// endUpstream is given the attempts that have ended.
func (s *spans) endUpstream(attempts []telemetry.Attempt) {
	if s.upstream != nil && s.upstream.IsRecording() {
		a := &attempts[len(attempts)-1]
		if describeAttempt(s.upstream, a, len(attempts)); a.Prefill != nil {
			_, leg := s.upstream.TracerProvider().Tracer(scope).Start(trace.ContextWithSpan(s.ctx, s.upstream), "prefill",
				trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(a.Prefill.Leased))
			describeAttempt(leg, a.Prefill, len(attempts))
			leg.End(trace.WithTimestamp(a.Prefill.Ended))
		}
		s.upstream.End(trace.WithTimestamp(a.Ended))
	}
	s.upstream = nil
}
