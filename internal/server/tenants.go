package server

import "github.com/inferrail/inferrail/internal/telemetry/metrics"

// wireTenants adds each tenant's usage to the metrics.
func (s *Server) wireTenants() error {
	usage := metrics.NewTenants(s.gateway.Intake().Tenants)
	s.gateway.Observe(usage)
	return s.metrics.Registerer().Register(usage)
}
