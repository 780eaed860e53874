package server

import (
	"context"
	"fmt"
	"time"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/admin/page"
	"github.com/inferrail/inferrail/internal/feed/cluster"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
	"github.com/inferrail/inferrail/internal/telemetry/pulse"
	"github.com/inferrail/inferrail/internal/telemetry/reuse"
	"github.com/inferrail/inferrail/internal/telemetry/shadow"
)

// wireReuse adds the figures that say why hits are low, as counters and at /admin/reuse.
func (s *Server) wireReuse() error {
	tracker := reuse.New(reuse.Source{Models: s.catalog.Models, Reports: s.engineReports})
	s.gateway.Observe(tracker)
	s.workers = append(s.workers, tracker.Run)
	admin.Show(s.admin, "/admin/reuse", tracker.Report)
	return s.metrics.Registerer().Register(tracker)
}

func (s *Server) engineReports() map[*fleet.Replica][]router.Report {
	reports := map[*fleet.Replica][]router.Report{}
	for _, m := range s.roster.Members() {
		reports[m.Replica] = s.dispatcher.Status(m.Replica).Reports
	}
	return reports
}

// wireShadows runs the shadow policies. It does so even if there are none, since a change to the config may bring some.
func (s *Server) wireShadows() error {
	var shadows *shadow.Shadows
	if path := s.config.Observability.ShadowLog; path == "" {
		shadows = shadow.New(s.catalog.Models, nil)
		s.workers = append(s.workers, shadows.Run)
	} else {
		log, err := journal.Open(path, s.log)
		if err != nil {
			return fmt.Errorf("observability.shadow_log: %w", err)
		}
		shadows = shadow.New(s.catalog.Models, log)
		s.metrics.CountDrops("shadow_log", log.Dropped)
		s.workers = append(s.workers, func(ctx context.Context) { log.RunFor(ctx, shadows.Run) })
	}
	s.gateway.Observe(shadows)
	admin.Show(s.admin, "/admin/shadow", shadows.Report)
	return s.metrics.Registerer().Register(shadows.Collector())
}

// wireStatusPage serves the page, and the recent figures that it draws.
func (s *Server) wireStatusPage() error {
	routes, err := page.Routes()
	if err != nil {
		return fmt.Errorf("reading the status page: %w", err)
	}
	for path, handler := range routes {
		s.admin.HandleOpen(path, handler)
	}
	figures := pulse.New(time.Now())
	s.gateway.Observe(figures)
	admin.Show(s.admin, "/admin/status", func() pulse.Report { return figures.Report(time.Now()) })
	return nil
}

// wireCluster has the gateway share what it knows with others, if cluster.redis_url is set.
func (s *Server) wireCluster() error {
	const path = "/admin/cluster"
	if s.config.Cluster.RedisURL == "" {
		admin.Show(s.admin, path, func() map[string]string { return map[string]string{"state": "off"} })
		return nil
	}
	intake := s.gateway.Intake()
	member := cluster.New(cluster.Parts{
		Config: &s.current, Dispatcher: s.dispatcher, Tenants: intake.Tenants, Learn: intake.Owners.Learn, Log: s.log,
	})
	intake.Owners.Share(member.Share)
	admin.Show(s.admin, path, member.Status)
	s.latecomers = append(s.latecomers, member.Run)
	return member.Register(s.metrics.Registerer())
}
