package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/router"
)

const (
	maxTenants        = 4096
	maxTenantNameSize = 128
)

// Tenant is a team or an application that has keys of its own. A limit of 0 is none.
type Tenant struct {
	Name string `yaml:"name"`
	// KeysSHA256 holds the digests of its keys, in lower-case hex.
	KeysSHA256 []string `yaml:"keys_sha256"`
	// Models is empty if it may use all.
	Models       []string `yaml:"models"`
	IsolateCache bool     `yaml:"isolate_cache"`

	RequestsPerMinute int `yaml:"requests_per_minute"`
	TokensPerMinute   int `yaml:"tokens_per_minute"`
	// A burst of 0 is one minute's quota.
	BurstRequests  int `yaml:"burst_requests"`
	BurstTokens    int `yaml:"burst_tokens"`
	MaxConcurrency int `yaml:"max_concurrency"`

	Priority string `yaml:"priority"`
	Weight   int    `yaml:"weight" min:"1" max:"1000000"`
	// An objective is 0 for the model's.
	TTFTObjective time.Duration `yaml:"ttft_objective"`
	TPOTObjective time.Duration `yaml:"tpot_objective"`
}

// KeyDigest returns what stands for a key in keys_sha256.
func KeyDigest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// Class returns the tenant's priority.
func (t *Tenant) Class() router.Priority {
	switch t.Priority {
	case "low":
		return router.Low
	case "high":
		return router.High
	}
	return router.Normal
}

func validateTenants(r *report, tenants []Tenant) {
	if len(tenants) > maxTenants {
		r.failf("tenants", "%d are over the limit of %d: give each team one, with several keys", len(tenants), maxTenants)
	}
	names, keys := map[string]string{}, map[string]string{}
	for i := range tenants {
		t, path := &tenants[i], item("tenants", i)
		if validateName(r, path+".name", t.Name, names) && len(t.Name) > maxTenantNameSize {
			r.failf(path+".name", "the name is over the limit of %d bytes: shorten it", maxTenantNameSize)
		}
		validateDigests(r, path+".keys_sha256", t.KeysSHA256, keys)
		for j, name := range t.Models {
			validateName(r, item(path+".models", j), name, map[string]string{})
		}
		t.Priority, t.Weight = cmp.Or(strings.ToLower(t.Priority), "normal"), cmp.Or(t.Weight, 1)
		oneOf(r, path+".priority", t.Priority, "low", "normal", "high")
		if t.BurstRequests > 0 && t.RequestsPerMinute == 0 {
			r.failf(path+".burst_requests", "limits nothing without requests_per_minute: add that")
		}
		if t.BurstTokens > 0 && t.TokensPerMinute == 0 {
			r.failf(path+".burst_tokens", "limits nothing without tokens_per_minute: add that")
		}
	}
}

// validateDigests never quotes a value, since a common mistake is to write the key itself.
func validateDigests(r *report, path string, digests []string, taken map[string]string) {
	if len(digests) == 0 && !r.hasFailed(path) {
		r.warnf(path, "the tenant has no key, so nobody can act as it: make one with 'inferrail keygen'")
	}
	for i := range digests {
		digests[i] = strings.ToLower(strings.TrimSpace(digests[i]))
		sum, err := hex.DecodeString(digests[i])
		switch first, twice := taken[digests[i]]; {
		case err != nil || len(sum) != sha256.Size:
			r.failf(item(path, i), "not a SHA-256 digest, which is 64 hex digits: 'inferrail keygen' prints one, and the key itself stays out of the config")
		case digests[i] == KeyDigest(""):
			r.failf(item(path, i), "the digest of an empty key: make a key with 'inferrail keygen'")
		case twice:
			r.failf(item(path, i), "the same key as %s: give each tenant its own, once", r.origin(first))
		default:
			taken[digests[i]] = item(path, i)
		}
	}
}
