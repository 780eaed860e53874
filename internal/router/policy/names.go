package policy

// The policies' names, as they appear in configs and headers.
const (
	FleetCost    = "fleet_cost"
	CostModel    = "cost_model"
	KVAware      = "kv_aware"
	PrefixHash   = "prefix_hash"
	LeastRequest = "least_request"
	P2C          = "p2c"
	RoundRobin   = "round_robin"
	Random       = "random"
)

// Names lists the policies that New accepts, the default first.
func Names() []string {
	return []string{FleetCost, CostModel, KVAware, PrefixHash, LeastRequest, P2C, RoundRobin, Random}
}
