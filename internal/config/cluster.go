package config

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
)

const maxClusterNameBytes = 64

// Cluster is the store through which several gateways share what they know. Without a RedisURL a gateway is alone.
type Cluster struct {
	// RedisURL holds no password, so it may be shown.
	RedisURL          string `yaml:"redis_url"`
	RedisPasswordFile string `yaml:"redis_password_file"`
	RedisPassword     Secret `yaml:"-"`
	// Name keeps apart the clusters that use one store.
	Name string `yaml:"name"`
}

func validateCluster(r *report, c *Cluster) {
	if c.Name == "" || len(c.Name) > maxClusterNameBytes || strings.ContainsFunc(c.Name, func(c rune) bool { return !isWordRune(c) && c != '.' }) {
		r.failf("cluster.name", "%s is not a name: use 1 to %d letters, digits, dots, hyphens and underscores", quote(c.Name), maxClusterNameBytes)
	}
	if c.RedisURL == "" {
		if c.RedisPasswordFile != "" {
			r.warnf("cluster.redis_password_file", "does nothing without cluster.redis_url: add that")
		}
	} else if fault := storeURLFault(c.RedisURL); fault != "" {
		r.failf("cluster.redis_url", "%s", fault)
	}
}

// storeURLFault never quotes the URL, which may hold a password anywhere.
func storeURLFault(raw string) string {
	const form = "write redis://host:port, or rediss:// for TLS, with user@ before the host and /database after it if you need them"
	u, err := url.Parse(raw)
	if err != nil || len(raw) > maxURLBytes || u.Scheme != "redis" && u.Scheme != "rediss" {
		return "not the URL of a Valkey or Redis server: " + form
	}
	if _, has := u.User.Password(); has {
		return "the URL holds a password: remove it, and put it in the file that cluster.redis_password_file names"
	}
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), "6379"), 10, 16)
	_, databaseErr := strconv.ParseUint(cmp.Or(strings.TrimPrefix(u.Path, "/"), "0"), 10, 16)
	switch {
	case strings.ContainsAny(raw, "?#"):
		return "the URL has a query or a fragment: remove everything from the ? or #"
	case !isHost(u.Hostname()):
		return "the URL has no host, or more than one: " + form
	case portErr != nil || port == 0:
		return "the URL has an impossible port: use one from 1 to 65535"
	case databaseErr != nil:
		return "the URL's path is not a database's number: " + form
	}
	return ""
}
