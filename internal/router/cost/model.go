// Package cost prices prompts in time, and learns how far a target's real speed is from that price. It is part of the
// router core and imports only kv.
package cost

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// Model is an engine's speed. Computing u tokens after c cached ones takes a*u + b*u*(c + u/2) + d.
type Model struct {
	PrefillTokenSecs       float64 // a
	PrefillPairSecs        float64 // b, for each pair of tokens that attend to one another
	PrefillFixedSecs       float64 // d
	DecodeInterferenceSecs float64 // what each running request adds to a newcomer's wait

	// Time to bring one token's KV to the GPU.
	CPULoadTokenSecs, DiskLoadTokenSecs float64
}

// Prefill is the time to compute a prompt whose first cached tokens are on the GPU already.
func (m *Model) Prefill(tokens, cached int) time.Duration {
	u, c := float64(tokens-cached), float64(cached)
	return duration(m.PrefillTokenSecs*u + m.PrefillPairSecs*u*(c+u/2) + m.PrefillFixedSecs)
}

// Price returns the cheapest way to a prompt's first token: what to compute, and what to load from lower tiers.
func (m *Model) Price(tokens int, match kv.Match) (prefill, load time.Duration) {
	prefill = m.Prefill(tokens, match[kv.GPU])
	have, loading := match[kv.GPU], time.Duration(0)
	for i, tokenSecs := range [...]float64{m.CPULoadTokenSecs, m.DiskLoadTokenSecs} {
		if depth := match[kv.CPU+kv.Tier(i)]; depth > have {
			have, loading = depth, loading+duration(tokenSecs*float64(depth-have))
			if rest := m.Prefill(tokens, depth); rest+loading < prefill+load {
				prefill, load = rest, loading
			}
		}
	}
	return prefill, load
}

// Interference is the delay that running requests cause a newcomer.
func (m *Model) Interference(running int) time.Duration {
	return duration(m.DecodeInterferenceSecs * float64(running))
}

// maxSecs caps any one price, so that sums of prices cannot overflow whatever a config or a request says.
const maxSecs = 3600

func duration(secs float64) time.Duration {
	if secs > maxSecs {
		secs = maxSecs
	}
	return time.Duration(secs * float64(time.Second))
}

// Scale multiplies a duration, up to a limit that leaves room for sums.
func Scale(d time.Duration, factor float64) time.Duration {
	if scaled := float64(d) * factor; scaled < 1<<60 {
		return time.Duration(scaled)
	}
	return 1 << 60
}
