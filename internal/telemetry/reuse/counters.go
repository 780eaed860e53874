package reuse

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/telemetry/metrics"
)

func families() (stages, reported, served *prometheus.Desc) {
	bySource := []string{"model", "source"}
	return prometheus.NewDesc("inferrail_reuse_tokens_total", "Prompt tokens that got as far as a stage of reuse.", []string{"model", "stage"}, nil),
		prometheus.NewDesc("inferrail_reuse_reported_tokens_total", "Prompt tokens of which the engines said whether they were cached.", bySource, nil),
		prometheus.NewDesc("inferrail_reuse_served_tokens_total", "Those of the reported tokens that came from cache.", bySource, nil)
}

// Describe implements prometheus.Collector.
func (t *Tracker) Describe(out chan<- *prometheus.Desc) {
	stages, reported, served := families()
	out <- stages
	out <- reported
	out <- served
}

// Collect implements prometheus.Collector.
func (t *Tracker) Collect(out chan<- prometheus.Metric) {
	stages, reported, served := families()
	for _, r := range t.read() {
		put := func(desc *prometheus.Desc, label string, value float64) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, metrics.Label(r.name), label)
		}
		put(stages, "prompt", r.now.prompt)
		put(stages, "reusable", r.now.reusable)
		put(stages, "held", r.now.held)
		put(stages, "predicted", r.now.predicted)
		put(reported, "usage", r.now.usage.total)
		put(served, "usage", r.now.usage.cached)
		put(reported, "engine", r.now.engines.total)
		put(served, "engine", r.now.engines.cached)
	}
}
