package server

import (
	"fmt"
	"net/http"
	"time"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/admin/page"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/telemetry/pulse"
)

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
	s.admin.Handle("/admin/status", func(w http.ResponseWriter, r *http.Request) {
		if gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
			admin.WriteJSON(w, figures.Report(time.Now()))
		}
	})
	return nil
}
