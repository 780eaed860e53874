package config

import (
	"math/rand/v2"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// RouterConfig returns the router core's settings. With no seed configured, each call draws one.
func (c *Config) RouterConfig() router.Config {
	seed := c.Routing.Seed
	if seed == 0 {
		seed = rand.Uint64()
	}
	return router.Config{
		Seed: seed,
		Health: fleet.HealthRules{
			UnhealthyThreshold: c.Health.UnhealthyThreshold,
			EjectionBackoff:    c.Health.EjectionBackoff,
			MaxEjectionBackoff: c.Health.MaxEjectionBackoff,
			MaxEjectionPercent: c.Health.MaxEjectionPercent,
			ProbeInterval:      c.Health.Interval,
			StallTimeout:       c.Health.StallTimeout,
			SlowStart:          c.Health.SlowStart,
		},
		RetryBudgetPercent:    c.Retry.BudgetPercent,
		DefaultCapacityBlocks: c.Index.DefaultCapacityBlocks,
		MaxLoadAge:            c.Load.MaxAge,
		MaxQueueLength:        c.Routing.Queue.MaxLength,
		MaxQueueWait:          c.Routing.Queue.MaxWait,
		MinSplitTokens:        c.Routing.MinSplitTokens,
	}
}

// RoleOf returns the role that a validated role key names.
func RoleOf(name string) fleet.Role {
	for _, role := range [...]fleet.Role{fleet.Prefill, fleet.Decode} {
		if name == role.String() {
			return role
		}
	}
	return fleet.Both
}

// PolicySettings returns the policies' settings for a model whose engines have the speed m.
func (r *Routing) PolicySettings(m *CostModel) policy.Settings {
	return policy.Settings{
		Cost: cost.Model{
			PrefillTokenSecs:       m.PrefillTokenSecs,
			PrefillPairSecs:        m.PrefillPairSecs,
			PrefillFixedSecs:       m.PrefillFixedSecs,
			DecodeInterferenceSecs: m.DecodeInterferenceSecs,
			CPULoadTokenSecs:       m.CPULoadTokenSecs,
			DiskLoadTokenSecs:      m.DiskLoadTokenSecs,
		},
		PrefixBlocks:      r.PrefixHash.Blocks,
		CacheWeight:       r.KVAware.CacheWeight,
		LoadWeight:        r.KVAware.LoadWeight,
		Epsilon:           r.Epsilon,
		Kappa:             r.Kappa,
		ShortPromptTokens: r.ShortPromptTokens,
		SessionAffinity:   r.SessionAffinity,
		HotPrefix:         policy.HotPrefixSettings(r.HotPrefix),
	}
}
