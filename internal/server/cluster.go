package server

import (
	"net/http"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/feed/cluster"
	"github.com/inferrail/inferrail/internal/gateway"
)

// wireCluster has the gateway share what it knows with others, if cluster.redis_url is set.
func (s *Server) wireCluster() error {
	status := func() any { return map[string]string{"state": "off"} }
	s.admin.Handle("/admin/cluster", func(w http.ResponseWriter, r *http.Request) {
		if gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
			admin.WriteJSON(w, status())
		}
	})
	if s.config.Cluster.RedisURL == "" {
		return nil
	}
	intake := s.gateway.Intake()
	member := cluster.New(cluster.Parts{
		Config: &s.current, Dispatcher: s.dispatcher, Tenants: intake.Tenants, Learn: intake.Owners.Learn, Log: s.log,
	})
	intake.Owners.Share(member.Share)
	status = func() any { return member.Status() }
	s.latecomers = append(s.latecomers, member.Run)
	return member.Register(s.metrics.Registerer())
}
