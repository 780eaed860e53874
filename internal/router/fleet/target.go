package fleet

import (
	"cmp"
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/index"
)

// DefaultBlockSize is assumed until an engine reports its own.
const DefaultBlockSize = 16

// Target is the unit of routing: one KV cache and one scheduler.
type Target struct {
	// Every decision reads these fields of every target, and the first few of prefills, load, speed and stream. In a large
	// fleet its time is that of fetching them, so they lie together.
	Replica     *Replica
	Cache       *index.Cache
	Key         uint64 // stands for the target in hashes; the same in every gateway
	BlockSize   int
	inFlight    int
	outside     int
	busyUntil   time.Duration // when the work sent so far would end if it ran at its price
	loadExpires time.Duration
	observedAt  time.Duration // of speed's latest sample
	startedAt   time.Duration // when this gateway last sent it work
	peers       Tally
	prefills    prefills
	load        Load
	stream      stream
	speed       cost.Speed

	Rank                    int
	Outlines                *index.Cache // the same prompts by outline, apart so that they take no room from the blocks
	pending                 int          // streams with no first event yet
	unanswered              int          // requests with no first byte yet, streamed or not
	window                  Window
	loadAt                  time.Duration
	reported, capacityKnown bool
	peak                    peak
	audit                   audit
	restarts                int
}

// ShownRank is the target's rank, or -1 if its replica has no other.
func (t *Target) ShownRank() int {
	if len(t.Replica.Targets) == 1 {
		return -1
	}
	return t.Rank
}

func (t *Target) resize(capacityTokens int) {
	t.Cache.Resize(capacityTokens)
	t.Outlines.Resize(capacityTokens)
}

// forget drops what the approximate index has of the target.
func (t *Target) forget() {
	if t.Cache.HeldTokens() > 0 {
		t.restarts++
	}
	t.Cache.Clear()
	t.Outlines.Clear()
	t.audit.misses, t.audit.pending = 0, nil
}

// Reusable returns how many of a prompt's matched tokens the engine would skip: whole blocks only, and never the last
// token, whose output it needs.
func (t *Target) Reusable(matched, promptTokens int) int {
	if matched == 0 || t.load.PrefixCachingOff {
		return 0
	}
	matched = min(matched, max(promptTokens-1, 0))
	if size := t.BlockSize; size&(size-1) == 0 {
		return matched &^ (size - 1) // spares a division for each target of each decision
	}
	return matched - matched%t.BlockSize
}

// Pace is the real time that the target has been seen to take for a priced second of prefill. It is 0 if unknown, as it
// is again after a quiet spell, so that a target which once looked slow gets another try.
func (t *Target) Pace(now time.Duration) float64 {
	const trustedFor = time.Minute
	if now-t.observedAt > trustedFor {
		return 0
	}
	return t.speed.Pace()
}

// Delay is the real time that a priced second of queued work has been shown to cost the requests behind it.
func (t *Target) Delay() float64 { return t.speed.Delay() }

// Takes is the real time that the target has been seen to need for prefill of that price, or 0 if that is not known.
func (t *Target) Takes(price time.Duration) time.Duration {
	return cost.Scale(price, cmp.Or(t.speed.Pace(), t.speed.Delay()))
}

// InFlight counts the requests that hold a lease on the target, from this gateway or another.
func (t *Target) InFlight() int { return t.inFlight + t.peers.InFlight }

// Backlog is the prefill queued on the target if everything runs at its price, and nothing once every request has
// been answered.
func (t *Target) Backlog(now time.Duration) time.Duration {
	return max(t.busyUntil-now, 0) + t.prefills.guestPrice
}
