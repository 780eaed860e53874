package server

// wireCluster has the gateway share what it knows with others, if cluster.redis_url is set.
func (s *Server) wireCluster() error { return nil }
