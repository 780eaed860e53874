package fleet

import (
	"cmp"
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
)

// Delay is the real time that a priced second of queued work has been shown to cost the requests behind it.
func (t *Target) Delay() float64 { return t.speed.Delay() }

// Takes is the real time that the target has been seen to need for prefill of that price, or 0 if that is not known.
func (t *Target) Takes(price time.Duration) time.Duration {
	return cost.Scale(price, cmp.Or(t.speed.Pace(), t.speed.Delay()))
}

// Stocked reports whether the target has enough to keep it busy: prefill, at the rate that it has been seen to clear
// that, or a few requests beyond those that it says it runs. Unlike OpensAt it needs no stream to be waiting there.
func (t *Target) Stocked(now time.Duration) bool {
	if load := t.Load(now); load != nil && t.InFlight() >= load.Running+2+load.Running/8 {
		return true
	}
	_, measured := t.speed.TokensInTransit()
	queued, _ := t.Queued(now)
	return measured && cost.Scale(queued, t.speed.Drain()) > standingPrefill+t.speed.Quickest()
}

// KVShare is how full the target's KV memory would be with a prompt that needs kvTokens more, or 0 if that is not known.
func (t *Target) KVShare(now time.Duration, kvTokens int) float64 {
	load, capacity := t.Load(now), float64(t.Cache.CapacityTokens())
	if load == nil || !t.capacityKnown || capacity == 0 || kvTokens == 0 {
		return 0
	}
	return float64(kvTokens)/capacity + min(float64(t.Cache.PinnedTokens())/capacity, load.KVUsage)
}
