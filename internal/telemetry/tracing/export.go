package tracing

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

const (
	maxQueuedSpans = 16384
	batchSpans     = 1024
	// gatherTime is the longest that a span waits for others to share its batch.
	gatherTime = time.Second
	// exportTime is given to one batch, retries included, and drainTime to all that are left at the end.
	exportTime = 10 * time.Second
	drainTime  = 2 * time.Second
)

func newExporter(endpoint string) (sdk.SpanExporter, error) {
	u, err := url.Parse(endpoint)
	if err != nil {
		return nil, errors.New("not a URL") // the parser's error would repeat a password
	}
	options := []otlptracehttp.Option{
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig{Enabled: true, InitialInterval: time.Second, MaxInterval: exportTime, MaxElapsedTime: exportTime}),
	}
	if password, _ := u.User.Password(); u.User != nil {
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		options, u.User = append(options, otlptracehttp.WithHeaders(map[string]string{"Authorization": "Basic " + basic})), nil
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/traces"
	}
	return otlptracehttp.New(context.Background(), append(options, otlptracehttp.WithEndpointURL(u.String()))...)
}

// queue holds ended spans for the exporter. It stands in for the SDK's batch processor, which does not tell how many
// spans it has dropped, reports failures to a global handler, and starts its goroutine when it is made.
type queue struct {
	exporter sdk.SpanExporter
	log      *slog.Logger
	spans    chan sdk.ReadOnlySpan
	full     chan struct{} // a whole batch is waiting
	dropped  atomic.Uint64

	// Only run's goroutine uses these.
	batch   []sdk.ReadOnlySpan
	failing bool
}

func newQueue(exporter sdk.SpanExporter, log *slog.Logger) *queue {
	return &queue{exporter: exporter, log: log, spans: make(chan sdk.ReadOnlySpan, maxQueuedSpans), full: make(chan struct{}, 1)}
}

func (*queue) OnStart(context.Context, sdk.ReadWriteSpan) {}
func (*queue) Shutdown(context.Context) error             { return nil }
func (*queue) ForceFlush(context.Context) error           { return nil }

func (q *queue) OnEnd(span sdk.ReadOnlySpan) {
	select {
	case q.spans <- span:
	default:
		q.dropped.Add(1)
	}
	if len(q.spans) >= batchSpans {
		select {
		case q.full <- struct{}{}:
		default:
		}
	}
}

func (q *queue) run(ctx context.Context) {
	exporting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, giveUp) })()
	ticker := time.NewTicker(gatherTime)
	defer ticker.Stop()
	for last := false; !last; {
		select {
		case <-ticker.C:
		case <-q.full:
		case <-ctx.Done():
			last = true
		}
		for waiting := len(q.spans); waiting > 0; waiting -= batchSpans {
			q.export(exporting, min(waiting, batchSpans))
		}
	}
	_ = q.exporter.Shutdown(exporting) // it holds nothing that could still be lost
}

func (q *queue) export(ctx context.Context, spans int) {
	q.batch = q.batch[:0]
	defer func() { clear(q.batch) }()
	for range spans {
		q.batch = append(q.batch, <-q.spans)
	}
	ctx, cancel := context.WithTimeout(ctx, exportTime)
	defer cancel()
	err := ctx.Err()
	if err == nil {
		err = q.exporter.ExportSpans(ctx, q.batch)
	}
	if err != nil {
		q.dropped.Add(uint64(spans))
	}
	if err != nil && !q.failing {
		q.log.Warn("dropping spans until the collector at observability.otlp_endpoint takes them again", "error", clean(err.Error()))
	} else if err == nil && q.failing {
		q.log.Info("the collector is taking spans again", "dropped_in_all", q.dropped.Load())
	}
	q.failing = err != nil
}
