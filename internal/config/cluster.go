package config

// Cluster is the store through which several gateways share what they know. Without a RedisURL a gateway is alone.
type Cluster struct {
	RedisURL          string `yaml:"redis_url"`
	RedisPasswordFile string `yaml:"redis_password_file"`
	RedisPassword     Secret `yaml:"-"`
	// Name keeps apart the clusters that use one store.
	Name string `yaml:"name"`
}

func validateCluster(*report, *Cluster) {}

func readClusterFiles(r *report, c *Cluster, dir string) {
	c.RedisPassword = readSecret(r, "cluster.redis_password_file", &c.RedisPasswordFile, dir)
}
