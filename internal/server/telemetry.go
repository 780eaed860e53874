package server

// telemetry lists the functions that each add observers to the gateway, routes to the admin port, and workers.
// It has this file to itself, because tests/rivals replaces the file to build a gateway with no observer.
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
