package fleet

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/index"
)

// maxGuests bounds the prompts that one other gateway keeps pinned on a target.
const maxGuests = 4096

// Tally counts what one gateway, or several, has on a target.
type Tally struct {
	InFlight     int
	Prefilling   int // of those in flight
	Pending      int // streams that have no first event yet
	Waiting      int // in that gateway's queue
	WaitingPrice time.Duration
}

func (a *Tally) add(b Tally, sign int) {
	a.InFlight += sign * b.InFlight
	a.Prefilling += sign * b.Prefilling
	a.Pending += sign * b.Pending
	a.Waiting += sign * b.Waiting
	a.WaitingPrice += time.Duration(sign) * b.WaitingPrice
}

// Own counts this gateway's requests on the target.
func (t *Target) Own(now time.Duration) Tally {
	t.Drain(now)
	return Tally{InFlight: t.inFlight, Prefilling: t.prefills.count - t.prefills.guests, Pending: t.pending}
}

// Peers counts those of all other gateways. The caller must not change it.
func (t *Target) Peers() *Tally { return &t.peers }

// Guests is one other gateway's work on a target. That gateway says what it has sent and how much is left, and not which
// requests have ended, so they are taken to end in order. Its prefills queue with our own, as work that shows nothing.
// The zero value is none.
type Guests struct {
	tally Tally
	works []*Work // oldest first
}

// Guest is a prompt that another gateway has sent to a target.
type Guest struct {
	Blocks, Outline     []kv.Hash
	Tokens, BlockTokens int
	Price               time.Duration // 0 if it needs no more prefill there
	Sent                time.Duration
}

func (t *Target) record(g *Guest) *Work {
	return &Work{
		Price: g.Price, guest: true, sent: g.Sent,
		blocks:  t.Cache.Record(g.Blocks, g.BlockTokens, index.Uncounted),
		outline: t.Outlines.Record(g.Outline, 1+g.Tokens/max(len(g.Outline), 1), index.Uncounted),
	}
}

// Recall records a prompt that the target has long since answered.
func (t *Target) Recall(now time.Duration, g *Guest) { t.dismiss(now, t.record(g)) }

// Host records a prompt, which stays in use until Count shows it to have ended.
func (t *Target) Host(now time.Duration, guests *Guests, g *Guest) {
	if len(guests.works) == maxGuests {
		t.keepNewest(now, guests, maxGuests-1)
	}
	w := t.record(g)
	if guests.works = append(guests.works, w); g.Price > 0 {
		w.Tokens = w.blocks.Added()
		t.Drain(now)
		t.prefills.insert(w)
	}
}

// Count takes the other gateway's latest tally, and reports whether it differs from the one before.
func (t *Target) Count(now time.Duration, guests *Guests, tally Tally) bool {
	if tally == guests.tally && len(guests.works) == 0 {
		return false
	}
	t.keepNewest(now, guests, tally.InFlight)
	for i, left := len(guests.works)-1, tally.Prefilling; i >= 0 && t.prefills.guests > 0; i-- {
		if w := guests.works[i]; w.queued {
			if left--; left < 0 {
				t.finishPrefill(now, w)
			}
		}
	}
	was := guests.tally
	if tally == was {
		return false
	}
	t.peak.recent(now, t.InFlight())
	t.peers.add(was, -1)
	t.peers.add(tally, 1)
	t.Replica.peerInFlight += tally.InFlight - was.InFlight
	t.Replica.peerPending += tally.Pending - was.Pending
	guests.tally = tally
	// The engine's report may have told of these requests first.
	t.outside = min(t.outside, t.unexplained(now))
	return true
}

func (t *Target) keepNewest(now time.Duration, guests *Guests, n int) {
	ended := guests.works[:max(len(guests.works)-n, 0)]
	for _, w := range ended {
		t.dismiss(now, w)
	}
	clear(ended)
	guests.works = guests.works[len(ended):]
}

// dismiss ends a guest's stay. One that would displace half the cache, and ends before it can have been computed, is taken
// to have been refused.
func (t *Target) dismiss(now time.Duration, w *Work) {
	computed := t.Prefilled(now, w) || 2*w.Tokens <= t.Cache.CapacityTokens()
	t.prefills.remove(now, w)
	t.Cache.Release(&w.blocks, computed)
	t.Outlines.Release(&w.outline, computed)
}
