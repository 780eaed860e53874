package config

import (
	"cmp"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxGroupSize is how many replicas one DNS or Kubernetes group may stand for.
	MaxGroupSize  = 4096
	maxGroupBytes = 200 // of a name, which leaves room in an id for an address

	// defaultRefresh is the pause between two lookups of a DNS group.
	defaultRefresh = 5 * time.Second
	// defaultResync is the pause between two full lists of a Kubernetes group.
	defaultResync = time.Minute
)

// kubernetesName is the form of a namespace's name, a Service's and a port's.
var kubernetesName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// Discovery lists other sources of replicas.
type Discovery struct {
	DNS        []DNSGroup        `yaml:"dns"`
	Kubernetes []KubernetesGroup `yaml:"kubernetes"`
}

// DNSGroup is a host name whose every address is a replica.
type DNSGroup struct {
	Name    string        `yaml:"name"`
	URL     string        `yaml:"url"`
	Refresh time.Duration `yaml:"refresh" min:"1ms"`
	// Resolver is a name server's ip:port, or "" for the system's.
	Resolver string `yaml:"resolver"`

	ReplicaSettings
}

// KubernetesGroup is a Service whose every endpoint is a replica.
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

	ReplicaSettings
}

func validateDiscovery(r *report, d *Discovery, aliases map[string]string) {
	names := map[string]string{}
	validateDNS(r, d.DNS, aliases, names)
	validateKubernetes(r, d.Kubernetes, aliases, names)
}

func validateDNS(r *report, groups []DNSGroup, aliases, taken map[string]string) {
	for i := range groups {
		g, path := &groups[i], item("discovery.dns", i)
		validateGroupName(r, path+".name", g.Name, taken)
		g.validate(r, path, aliases, true)
		var err error
		if g.URL, err = NormalizeURL(g.URL); err != nil {
			r.failf(path+".url", "%v", err)
		}
		g.Refresh = cmp.Or(g.Refresh, defaultRefresh)
		if ip, err := netip.ParseAddr(g.Resolver); err == nil {
			g.Resolver = netip.AddrPortFrom(ip, 53).String()
		} else if _, err := netip.ParseAddrPort(g.Resolver); err != nil && g.Resolver != "" {
			r.failf(path+".resolver", "%s is not a name server's address: write one such as 10.0.0.2:53", quote(g.Resolver))
		}
	}
}

func validateGroupName(r *report, path, name string, taken map[string]string) {
	if validateName(r, path, name, taken); len(name) > maxGroupBytes || !isVisibleASCII(name) {
		r.failf(path, "%s cannot go in a header: use up to %d ASCII characters and no space", quote(name), maxGroupBytes)
	}
}

func validateKubernetes(r *report, groups []KubernetesGroup, aliases, taken map[string]string) {
	for i := range groups {
		g, path := &groups[i], item("discovery.kubernetes", i)
		validateGroupName(r, path+".name", g.Name, taken)
		g.validate(r, path, aliases, true)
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
