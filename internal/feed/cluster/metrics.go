package cluster

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// reason is why something in the store was ignored.
type reason string

const (
	garbage      reason = "garbage"
	otherVersion reason = "version"
	incomplete   reason = "incomplete"
	unusable     reason = "unusable"
	tooManyPeers reason = "too_many_peers"
)

type metrics struct {
	all              []prometheus.Collector
	exchanges        prometheus.Histogram
	failures         prometheus.Counter
	sent, received   prometheus.Counter
	ignored, dropped *prometheus.CounterVec
}

func newMetrics(c *Cluster) *metrics {
	const prefix = "inferrail_cluster_"
	m := new(metrics)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
		m.all = append(m.all, vec)
		return vec
	}
	gauge := func(name, help string, labels prometheus.Labels, read func(*Status) float64) {
		m.all = append(m.all, prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help, ConstLabels: labels},
			func() float64 { return read(c.Status()) }))
	}

	gauge("joined", "1 if the last exchange with the store succeeded, and 0 while the gateway goes on alone.", nil, func(s *Status) float64 {
		if s.State == stateJoined {
			return 1
		}
		return 0
	})
	gauge("limit_share", "The part of tenants' limits that this gateway and its live peers have among them.", nil, func(s *Status) float64 { return s.Share })
	for _, state := range []string{stateLive, stateSilent} {
		gauge("peers", "Other gateways.", prometheus.Labels{"state": state}, func(s *Status) float64 { return s.count(state) })
	}
	m.exchanges = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + "exchange_seconds", Help: "The time of a successful exchange with the store.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1},
	})
	m.all = append(m.all, m.exchanges)
	m.failures = counter("failures_total", "Exchanges with the store that failed.").WithLabelValues()
	bytes := counter("bytes_total", "Bytes of messages to and from the store.", "direction")
	m.sent, m.received = bytes.WithLabelValues("sent"), bytes.WithLabelValues("received")
	m.ignored = counter("ignored_total", "Messages in the store, and parts of them, that were ignored.", "reason")
	for _, r := range []reason{garbage, otherVersion, incomplete, unusable, tooManyPeers} {
		m.ignore(r, 0)
	}
	m.dropped = counter("dropped_total", "Placements and responses' owners that were never shared, because their queue was full.", "kind")
	m.drop(placements, 0)
	m.drop(ownerships, 0)
	return m
}

func (m *metrics) ignore(r reason, n int) { m.ignored.WithLabelValues(string(r)).Add(float64(n)) }

func (m *metrics) drop(s stream, n int) { m.dropped.WithLabelValues(s.String()).Add(float64(n)) }

// Register adds the cluster's metrics to a registry.
func (c *Cluster) Register(r prometheus.Registerer) (err error) {
	for _, collector := range c.metrics.all {
		err = errors.Join(err, r.Register(collector))
	}
	return err
}
