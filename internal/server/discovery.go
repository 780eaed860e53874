package server

import "github.com/prometheus/client_golang/prometheus"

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
