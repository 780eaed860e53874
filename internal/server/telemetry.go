package server

// telemetry lists the functions that each add observers to the gateway, routes to the admin port, and workers.
func (s *Server) telemetry() []func() error {
	return []func() error{
		s.wireMetrics,
		s.wireTenants,
		s.wireReuse,
		s.wireShadows,
		s.wireJournals,
		s.wireStatusPage,
		s.wireDiscovery,
		s.wireCluster,
	}
}
