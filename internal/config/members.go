package config

// MaxGroupSize is how many replicas one DNS or Kubernetes group may stand for.
const MaxGroupSize = 4096

// Member returns the group's replica at an ip:port.
func (g *DNSGroup) Member(id, address string) Replica {
	return Replica{
		ID: id, URL: g.URL, Address: address, Models: g.Models, Role: g.Role, BootstrapPort: g.BootstrapPort,
		MaxConcurrency: g.MaxConcurrency, MaxPending: g.MaxPending, KVCapacityBlocks: g.KVCapacityBlocks,
		APIKeyFile: g.APIKeyFile, APIKey: g.APIKey, DataParallelSize: g.DataParallelSize, KVEvents: g.KVEvents,
	}
}

// Member returns the group's replica at an ip:port, which is reached under the given URL.
func (g *KubernetesGroup) Member(id, url, address string) Replica {
	return Replica{
		ID: id, URL: url, Address: address, Models: g.Models, Role: g.Role, BootstrapPort: g.BootstrapPort,
		MaxConcurrency: g.MaxConcurrency, MaxPending: g.MaxPending, KVCapacityBlocks: g.KVCapacityBlocks,
		APIKeyFile: g.APIKeyFile, APIKey: g.APIKey, DataParallelSize: g.DataParallelSize, KVEvents: g.KVEvents,
	}
}
