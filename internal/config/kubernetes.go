package config

import (
	"cmp"
	"time"
)

// defaultResync is the pause between two full lists of a Kubernetes group.
const defaultResync = time.Minute

// KubernetesGroup is a Service whose every endpoint is a replica. The keys that it shares with Replica apply to each.
type KubernetesGroup struct {
	Name string `yaml:"name"`
	// Namespace is "" for the pod's own, or that of the kubeconfig's context.
	Namespace string `yaml:"namespace"`
	Service   string `yaml:"service"`
	// Port is a number or a name, and "" if the Service has only one.
	Port   string `yaml:"port"`
	Scheme string `yaml:"scheme"`
	// Kubeconfig is "" for the pod's service account, or outside a cluster for the usual file.
	Kubeconfig string        `yaml:"kubeconfig"`
	Resync     time.Duration `yaml:"resync" min:"1ms"`

	Models           []string `yaml:"models"`
	MaxConcurrency   int      `yaml:"max_concurrency"`
	MaxPending       int      `yaml:"max_pending"`
	KVCapacityBlocks int      `yaml:"kv_capacity_blocks"`
	APIKeyFile       string   `yaml:"api_key_file"`
	APIKey           Secret   `yaml:"-"`
	DataParallelSize int      `yaml:"data_parallel_size" max:"512"`
	KVEvents         KVEvents `yaml:"kv_events"`
	Role             string   `yaml:"role"`
	BootstrapPort    int      `yaml:"bootstrap_port" max:"65535"`
}

// validateKubernetes takes the names that other groups have, with their paths.
func validateKubernetes(r *report, groups []KubernetesGroup, aliases, taken map[string]string) {
	for i := range groups {
		g, path := &groups[i], item("discovery.kubernetes", i)
		validateGroupName(r, path+".name", g.Name, taken)
		validateServed(r, path+".models", g.Models, aliases)
		validateEvents(r, path+".kv_events", g.KVEvents, true)
		validateRole(r, path, g.Role, g.BootstrapPort)
		if g.Service == "" {
			r.failf(path+".service", "missing: name the engines' Service")
		}
		g.Scheme, g.Resync = cmp.Or(g.Scheme, "http"), cmp.Or(g.Resync, defaultResync)
		oneOf(r, path+".scheme", g.Scheme, "http", "https")
	}
}

// readKubernetesFiles reads the groups' keys, and makes their paths independent of the working directory.
func readKubernetesFiles(r *report, groups []KubernetesGroup, dir string) {
	for i := range groups {
		g := &groups[i]
		g.APIKey = readSecret(r, item("discovery.kubernetes", i)+".api_key_file", &g.APIKeyFile, dir)
		g.Kubeconfig = resolve(g.Kubeconfig, dir)
	}
}
