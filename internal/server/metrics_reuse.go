package server

import (
	"net/http"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/telemetry/reuse"
)

// wireReuse adds the figures that say why hits are low, as counters and at /admin/reuse.
func (s *Server) wireReuse() error {
	tracker := reuse.New(reuse.Source{Models: s.catalog.Models, Reports: s.engineReports})
	s.gateway.Observe(tracker)
	s.workers = append(s.workers, tracker.Run)
	s.admin.Handle("/admin/reuse", func(w http.ResponseWriter, r *http.Request) {
		if gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
			admin.WriteJSON(w, tracker.Report())
		}
	})
	return s.metrics.Registerer().Register(tracker)
}

func (s *Server) engineReports() map[*fleet.Replica][]router.Report {
	reports := map[*fleet.Replica][]router.Report{}
	for _, m := range s.roster.Members() {
		reports[m.Replica] = s.dispatcher.Status(m.Replica).Reports
	}
	return reports
}
