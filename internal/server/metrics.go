package server

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/telemetry/metrics"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const metricsPath = "/metrics"

// wireMetrics comes first, because the other observers register their families with it.
func (s *Server) wireMetrics() error {
	s.metrics = metrics.New(metrics.Source{
		Models:           s.catalog.Models,
		ReplicaIDs:       func() []string { return eachMember(s, func(m *roster.Member) string { return m.Replica.ID }) },
		Replicas:         func() []metrics.Replica { return eachMember(s, s.readReplica) },
		SharedIndexBytes: s.dispatcher.SharedIndexBytes,
		Reloads: func() metrics.Reloads {
			return metrics.Reloads{
				Generation: s.current.Load().Generation,
				Applied:    s.reloads.applied.Load(), Unchanged: s.reloads.unchanged.Load(), Rejected: s.reloads.rejected.Load(),
			}
		},
	}, s.log)
	s.gateway.Observe(s.metrics)
	s.admin.Handle(metricsPath, s.serveMetrics)
	s.workers = append(s.workers, s.metrics.Run)
	return s.wireTLSMetrics()
}

// wireTenants adds each tenant's usage to the metrics.
func (s *Server) wireTenants() error {
	usage := metrics.NewTenants(s.gateway.Intake().Tenants)
	s.gateway.Observe(usage)
	return s.metrics.Registerer().Register(usage)
}

// wireDiscovery shows a failing group, which is otherwise easy to miss: its last known replicas go on serving.
func (s *Server) wireDiscovery() error {
	for name, troubled := range s.roster.Troubles() {
		err := s.metrics.Registerer().Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "inferrail_discovery_failing", ConstLabels: prometheus.Labels{"group": name},
			Help: "1 while a group's name server or API server fails, or does not know its host, Service or port.",
		}, func() float64 {
			if troubled() {
				return 1
			}
			return 0
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

func eachMember[T any](s *Server, read func(*roster.Member) T) []T {
	members := s.roster.Members()
	out := make([]T, len(members))
	for i, m := range members {
		out[i] = read(m)
	}
	return out
}

func (s *Server) readReplica(m *roster.Member) metrics.Replica {
	r := metrics.Replica{Replica: m.Replica, Leaving: m.Leaving(), Status: s.dispatcher.Status(m.Replica), Events: map[int]metrics.Events{}}
	r.ScrapesOK, r.ScrapesFailed = m.Scrapes()
	for _, h := range r.Holdings {
		if e := m.Events.Status(h.Rank); e.Endpoint != "" {
			r.Events[h.Rank] = metrics.Events{
				Batches: e.Batches.Load(), Gaps: e.Gaps.Load(), Replays: e.Replays.Load(),
				Restarts: e.Restarts.Load(), Faults: e.Faults.Load(), Skipped: e.Skipped.Load(),
			}
		}
	}
	return r
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != metricsPath {
		gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "This port serves only %s. The rest is on server.admin_listen.", metricsPath))
	} else if gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
		s.metrics.ServeHTTP(w, r)
	}
}

// openMetricsPort serves the page on server.metrics_listen, if that is set, until stop is called. Requests do not depend
// on the port, so losing it later is only logged.
func (s *Server) openMetricsPort() (stop func(), err error) {
	if s.config.Server.MetricsListen == "" {
		return func() {}, nil
	}
	listener, err := Listen(s.config.Server.MetricsListen, "server.metrics_listen")
	if err != nil {
		return nil, err
	}
	port, stopped := s.newPort("metrics", http.HandlerFunc(s.serveMetrics)), make(chan struct{})
	go func() {
		defer close(stopped)
		if err := port.serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("server.metrics_listen is no longer served: " + err.Error())
		}
	}()
	s.log.Info("serving metrics", "metrics", URL(listener)+metricsPath)
	return func() {
		port.Close()
		<-stopped
	}, nil
}
