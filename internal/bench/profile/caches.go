package profile

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/inferrail/inferrail/internal/sim/engine"
)

// The ways in which a router can know what the engines hold.
const (
	Approximate = "approximate" // from what it has sent them
	Exact       = "exact"       // from their cache events
)

// MaxLoadToken is the longest time to load one token that may be asked for.
const MaxLoadToken = time.Second

// Caches is what a simulation adds to a profile's engine. The zero value adds nothing.
type Caches struct {
	Index                       string // empty is Approximate
	CPUTokens, DiskTokens       int    // for each replica
	CPULoadToken, DiskLoadToken time.Duration
}

// Check names the first setting that no engine could use, by its key in a sweep file.
func (c Caches) Check() (key string, err error) {
	switch {
	case c.Index != "" && c.Index != Approximate && c.Index != Exact:
		return "index", fmt.Errorf("must be %s or %s, not %q", Approximate, Exact, c.Index)
	case c.CPUTokens < 0:
		return "cpu_cache_tokens", fmt.Errorf("must be 0 or more, not %d", c.CPUTokens)
	case c.DiskTokens < 0:
		return "disk_cache_tokens", fmt.Errorf("must be 0 or more, not %d", c.DiskTokens)
	case c.DiskTokens > 0 && c.CPUTokens == 0:
		return "disk_cache_tokens", errors.New("needs a CPU tier too, through which the disk's blocks pass")
	case c.CPULoadToken < 0 || c.CPULoadToken > MaxLoadToken:
		return "cpu_load_token", fmt.Errorf("must be above 0 and at most %v, not %v", MaxLoadToken, c.CPULoadToken)
	case c.DiskLoadToken < 0 || c.DiskLoadToken > MaxLoadToken:
		return "disk_load_token", fmt.Errorf("must be above 0 and at most %v, not %v", MaxLoadToken, c.DiskLoadToken)
	}
	return "", nil
}

// AddTo gives an engine the tiers, in whole blocks, and makes it publish events if the index is exact. The settings
// must have passed Check. An error comes with the key of the one that does not suit this engine.
func (c Caches) AddTo(e *engine.Config) (key string, err error) {
	e.Events = c.Index == Exact
	o := &e.Offload
	for _, tier := range []struct {
		key      string
		tokens   int
		load     time.Duration
		blocks   *int
		loadInto *time.Duration
	}{
		{"cpu_cache_tokens", c.CPUTokens, cmp.Or(c.CPULoadToken, engine.DefaultCPULoadToken), &o.CPUBlocks, &o.CPULoadToken},
		{"disk_cache_tokens", c.DiskTokens, cmp.Or(c.DiskLoadToken, engine.DefaultDiskLoadToken), &o.DiskBlocks, &o.DiskLoadToken},
	} {
		if tier.tokens == 0 {
			continue
		}
		if *tier.blocks, *tier.loadInto = tier.tokens/e.BlockSize, tier.load; *tier.blocks == 0 {
			return tier.key, fmt.Errorf("%d tokens are less than one of this engine's blocks of %d", tier.tokens, e.BlockSize)
		}
		if err := e.Validate(); err != nil {
			return tier.key, err
		}
	}
	return "", nil
}
