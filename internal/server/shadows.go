package server

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
	"github.com/inferrail/inferrail/internal/telemetry/shadow"
)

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
		s.workers = append(s.workers, func(ctx context.Context) {
			// The log stays open for the worker's last lines.
			logCtx, closeLog := context.WithCancel(context.WithoutCancel(ctx))
			var writing sync.WaitGroup
			writing.Go(func() { log.Run(logCtx) })
			shadows.Run(ctx)
			closeLog()
			writing.Wait()
		})
	}
	s.gateway.Observe(shadows)
	s.admin.Handle("/admin/shadow", func(w http.ResponseWriter, r *http.Request) {
		if gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
			admin.WriteJSON(w, shadows.Report())
		}
	})
	return s.metrics.Registerer().Register(shadows.Collector())
}
