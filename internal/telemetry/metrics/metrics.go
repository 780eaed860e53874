// Package metrics is the gateway's Prometheus page. It counts requests as they pass, and reads the fleet when it is
// scraped. docs/metrics.md gives the meaning of every family. It imports the services and the router core.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inferrail/inferrail/internal/catalog"
)

const (
	// maxScrapes is how many pages are made at once. Further scrapes get a 503.
	maxScrapes = 16
	// sweepEvery is how often departed series are dropped if nobody scrapes.
	sweepEvery = 30 * time.Second
)

// Source is how the gateway's state is read.
type Source struct {
	// Models and ReplicaIDs are called while requests wait, so they must be quick.
	Models     func() []*catalog.Model
	ReplicaIDs func() []string

	Replicas         func() []Replica // in the order they joined
	SharedIndexBytes func() int
	Reloads          func() Reloads
}

// Reloads counts the attempts to change the config.
type Reloads struct{ Generation, Applied, Unchanged, Rejected uint64 }

// Metrics is a telemetry.Observer, and safe for concurrent use.
type Metrics struct {
	source   Source
	registry *prometheus.Registry
	handler  http.Handler
	families families
	series   series
}

// New returns metrics in a registry of their own.
func New(source Source, log *slog.Logger) *Metrics {
	m := &Metrics{source: source, registry: prometheus.NewRegistry(), families: newFamilies(), series: newSeries()}
	// The usual go_memstats_alloc_bytes and its _total have one name in OpenMetrics, which strict parsers refuse.
	runtime := collectors.NewGoCollector(collectors.WithGoCollectorMemStatsMetricsDisabled(), collectors.WithGoCollectorRuntimeMetrics(
		collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/(allocs|goal|live):bytes$`)}))
	m.registry.MustRegister(collector{m}, runtime, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		EnableOpenMetrics:   true,
		MaxRequestsInFlight: maxScrapes,
		ErrorHandling:       promhttp.ContinueOnError, // one bad series must not cost the page
		ErrorLog:            slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	})
	return m
}

// Registerer takes the families of other observers.
func (m *Metrics) Registerer() prometheus.Registerer { return m.registry }

// CountDrops publishes how many records a sink has dropped. It is called once for each sink.
func (m *Metrics) CountDrops(sink string, count func() uint64) {
	m.registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "inferrail_telemetry_dropped_total", Help: "Records that a log or an exporter could not keep.",
		ConstLabels: prometheus.Labels{"sink": sink},
	}, func() float64 { return float64(count()) }))
}

// ServeHTTP answers with the page, in the format that the scraper asks for.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.handler.ServeHTTP(w, r) }

// Run frees the series of departed replicas and models until ctx is done.
func (m *Metrics) Run(ctx context.Context) {
	for sweeping := time.Tick(sweepEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-sweeping:
			m.series.sweep(m.source)
		}
	}
}

// Label returns a name as a label's value, which has to be UTF-8. One that is not is quoted, so that two never meet.
func Label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

// collector describes nothing beforehand, since its series come and go.
type collector struct{ *Metrics }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	p := page{&c.families, out}
	p.requests(c.series.sweep(c.source))
	replicas := c.source.Replicas()
	p.models(c.source.Models(), replicas)
	p.replicas(replicas, c.source.SharedIndexBytes())
	p.config(c.source.Reloads())
}

// page is one scrape.
type page struct {
	*families
	out chan<- prometheus.Metric
}

func (p page) put(f family, value float64, labels ...string) {
	for i := range labels {
		labels[i] = Label(labels[i])
	}
	p.out <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

func (p page) config(r Reloads) {
	p.put(p.generation, float64(r.Generation))
	p.put(p.reloads, float64(r.Applied), "applied")
	p.put(p.reloads, float64(r.Unchanged), "unchanged")
	p.put(p.reloads, float64(r.Rejected), "rejected")
}
