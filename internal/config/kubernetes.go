package config

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// defaultResync is the pause between two full lists of a Kubernetes group.
const defaultResync = time.Minute

// kubernetesName is the form of a namespace's name, a Service's and a port's.
var kubernetesName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// KubernetesGroup is a Service whose every endpoint is a replica. The keys that it shares with Replica apply to each.
type KubernetesGroup struct {
	Name string `yaml:"name"`
	// Namespace is "" for the pod's own, or that of the kubeconfig's context.
	Namespace string `yaml:"namespace"`
	Service   string `yaml:"service"`
	// Port is a number or a name, and "" if the Service has only one.
	Port   string `yaml:"port"`
	Scheme string `yaml:"scheme"`
	// Kubeconfig is "" for the pod's service account.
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
		validateService(r, path, g)
		g.Scheme, g.Resync = cmp.Or(g.Scheme, "http"), cmp.Or(g.Resync, defaultResync)
		oneOf(r, path+".scheme", g.Scheme, "http", "https")
	}
}

func validateService(r *report, path string, g *KubernetesGroup) {
	const form = "use up to 63 lower-case letters, digits and hyphens"
	switch {
	case g.Service == "":
		r.failf(path+".service", "missing: name the engines' Service")
	case strings.ContainsAny(g.Service, "./:"):
		r.failf(path+".service", "%s is more than a Service's name: give the name alone, and the rest under namespace and port", quote(g.Service))
	case !kubernetesName.MatchString(g.Service):
		r.failf(path+".service", "%s cannot be a Service's name: %s", quote(g.Service), form)
	}
	if g.Namespace != "" && !kubernetesName.MatchString(g.Namespace) {
		r.failf(path+".namespace", "%s cannot be a namespace's name: %s", quote(g.Namespace), form)
	}
	isNumber := strings.Trim(g.Port, "0123456789") == ""
	if number, err := strconv.ParseUint(g.Port, 10, 16); g.Port != "" && (isNumber && (err != nil || number == 0) || !kubernetesName.MatchString(g.Port)) {
		r.failf(path+".port", "%s is not a port: write the pods' own number, from 1 to 65535, or its name in the Service", quote(g.Port))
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
