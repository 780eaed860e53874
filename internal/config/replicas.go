package config

import (
	"iter"

	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

const maxIDBytes = 256

// Replica is one engine server.
type Replica struct {
	// ID is unique and safe in a header or a label.
	ID string `yaml:"id"`
	// URL is a base URL as NormalizeURL returns it.
	URL string `yaml:"url"`
	// Address is set for a member of a group: the ip:port to connect to, whatever the URL's host.
	Address string `yaml:"-"`

	ReplicaSettings
}

// ReplicaSettings are the keys that a replica's entry has for itself, and a group's for each of its members.
type ReplicaSettings struct {
	// Models is empty when the engine's own list is used.
	Models []string `yaml:"models"`
	// MaxConcurrency caps requests in flight and MaxPending those with no first event yet. 0 is no cap.
	MaxConcurrency int `yaml:"max_concurrency"`
	MaxPending     int `yaml:"max_pending"`
	// KVCapacityBlocks is 0 when it is learned from the engine.
	KVCapacityBlocks int    `yaml:"kv_capacity_blocks"`
	APIKeyFile       string `yaml:"api_key_file"`
	APIKey           Secret `yaml:"-"`
	// DataParallelSize is 0 when it is learned from the engine.
	DataParallelSize int      `yaml:"data_parallel_size" max:"512"`
	KVEvents         KVEvents `yaml:"kv_events"`
	// Role is prefill, decode or both, and "" for both.
	Role string `yaml:"role"`
	// BootstrapPort is that of an SGLang prefill engine, and 0 for its default.
	BootstrapPort int `yaml:"bootstrap_port" max:"65535"`
}

// KVEvents is where rank 0 of an engine has its event sockets, in ZeroMQ's notation. With the zero value, the engine is asked.
type KVEvents struct {
	// Endpoint is dialled, and a wildcard for its host stands for the engine's. Listen is bound instead, for an engine that
	// connects out.
	Endpoint       string `yaml:"endpoint"`
	Listen         string `yaml:"listen"`
	ReplayEndpoint string `yaml:"replay_endpoint"`
}

// AllReplicaSettings returns those of each replica and each group, by the path of its entry.
func (c *Config) AllReplicaSettings() iter.Seq2[string, *ReplicaSettings] {
	return func(yield func(string, *ReplicaSettings) bool) {
		more := true
		for i := 0; more && i < len(c.Replicas); i++ {
			more = yield(item("replicas", i), &c.Replicas[i].ReplicaSettings)
		}
		for i := 0; more && i < len(c.Discovery.DNS); i++ {
			more = yield(item("discovery.dns", i), &c.Discovery.DNS[i].ReplicaSettings)
		}
		for i := 0; more && i < len(c.Discovery.Kubernetes); i++ {
			more = yield(item("discovery.kubernetes", i), &c.Discovery.Kubernetes[i].ReplicaSettings)
		}
	}
}

func validateReplicas(r *report, replicas []Replica, aliases map[string]string) {
	engines, ids := map[string]string{}, map[string]string{}
	for i := range replicas {
		rep, path := &replicas[i], item("replicas", i)
		rep.validate(r, path, aliases, false)
		if len(rep.ID) > maxIDBytes || !isVisibleASCII(rep.ID) {
			r.failf(path+".id", "%s cannot go in a header: use up to %d ASCII characters and no space", quote(rep.ID), maxIDBytes)
		}
		idPath := path + ".id"
		if u, err := parseEngineURL(rep.URL); err != nil {
			r.failf(path+".url", "%v", err)
		} else if first, twice := engines[u.identity()]; twice {
			r.failf(path+".url", "%s is the same engine as %s: list it once", u, r.origin(first))
		} else {
			engines[u.identity()], rep.URL = path+".url", u.String()
			if rep.ID == "" {
				rep.ID, idPath = u.id(), path+".url"
			}
		}
		if first, twice := ids[rep.ID]; twice {
			r.failf(idPath, "the id %s is taken by %s: give each replica its own", quote(rep.ID), r.origin(first))
		} else if rep.ID != "" {
			ids[rep.ID] = idPath
		}
	}
}

func (s *ReplicaSettings) validate(r *report, path string, aliases map[string]string, ofGroup bool) {
	validateServed(r, path+".models", s.Models, aliases)
	validateEvents(r, path+".kv_events", s.KVEvents, ofGroup)
	if s.Role != "" {
		oneOf(r, path+".role", s.Role, fleet.Both.String(), fleet.Prefill.String(), fleet.Decode.String())
	}
	if s.BootstrapPort != 0 && RoleOf(s.Role) != fleet.Prefill {
		r.warnf(path+".bootstrap_port", "has no effect unless role is prefill")
	}
}

func validateEvents(r *report, path string, e KVEvents, ofGroup bool) {
	for _, key := range [...]struct{ name, value string }{{"endpoint", e.Endpoint}, {"listen", e.Listen}, {"replay_endpoint", e.ReplayEndpoint}} {
		switch endpoint, err := zmtp.ParseEndpoint(key.value); {
		case key.value == "":
		case err != nil:
			r.failf(child(path, key.name), "%.300v", err)
		case endpoint.Network == "tcp" && endpoint.Port == 0:
			r.failf(child(path, key.name), "%s has no fixed port: give the one in the engine's --kv-events-config", quote(key.value))
		case ofGroup && key.name != "listen" && !endpoint.Wildcard():
			r.failf(child(path, key.name), "%s would be one socket for all members: write tcp://*:PORT, where * is each member", quote(key.value))
		}
	}
	if e.Endpoint != "" && e.Listen != "" {
		r.failf(path, "has both endpoint and listen: keep endpoint if the engine binds its socket, and listen if it connects out")
	} else if e.Endpoint == "" && e.Listen == "" && e.ReplayEndpoint != "" {
		r.failf(path, "has only replay_endpoint: add endpoint, or leave kv_events out to have the engine asked for both")
	}
}

func validateServed(r *report, path string, names []string, aliases map[string]string) {
	taken := map[string]string{}
	for i, name := range names {
		if model, isAlias := aliases[name]; isAlias {
			r.failf(item(path, i), "%s is an alias, which engines do not know: write %s", quote(name), quote(model))
		}
		validateName(r, item(path, i), name, taken)
	}
}
