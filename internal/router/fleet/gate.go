package fleet

import (
	"math"
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
)

const (
	// standingPrefill is the queued work, in real time, beyond which a target is shut. It is about half a full engine
	// step on small and large GPUs alike, because engines size their steps to the device: enough to keep one busy,
	// and little enough to leave the order of the rest to the router.
	standingPrefill = 100 * time.Millisecond
	// maxKVShare is how full a busy target's KV memory may get with prompts; the rest is for their answers.
	maxKVShare = 0.95
)

// Never is the time of something that no amount of waiting brings about.
const Never = time.Duration(math.MaxInt64)

// OpensAt returns now if the target should be sent a prompt that needs kvTokens more of its memory. Otherwise it returns when
// to ask again, if no first token, completion or report comes sooner.
//
// Only evidence shuts a target, never a default. For prefill that is a stream still waiting for its first token on a
// target where queued work has been seen to cause delay. For memory it is the engine's own fresh report.
// Both allow for a round trip, since work on its way there, and answers on their way back, keep no engine busy.
func (t *Target) OpensAt(now time.Duration, kvTokens int) time.Duration {
	inTransit, measured := t.speed.TokensInTransit()
	if load := t.Load(now); load != nil && measured && kvTokens > 0 && t.capacityKnown && t.InFlight() > 0 {
		capacity := float64(t.Cache.CapacityTokens())
		need, room := float64(kvTokens), maxKVShare*capacity+inTransit
		// A prompt that needs more than all the room gains nothing by waiting for it.
		if need <= room && need+min(float64(t.Cache.PinnedTokens()), load.KVUsage*capacity) > room {
			return t.loadExpires
		}
	}
	queued, _ := t.Queued(now)
	p, delay := &t.prefills, t.speed.Delay()
	allowed := standingPrefill + t.speed.Quickest()
	if p.streams-p.guests+t.peers.Pending == 0 || cost.Scale(queued, delay) <= allowed {
		return now
	}
	excess := p.price - cost.Scale(allowed, 1/delay)
	if excess > p.head.Price && p.head.Stream {
		return Never
	}
	// The extra microsecond outweighs rounding, so that the answer at that time is a different one.
	return max(now, p.since+cost.Scale(min(excess, p.head.Price), t.speed.Drain())) + time.Microsecond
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
