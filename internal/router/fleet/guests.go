package fleet

import (
	"math/bits"
	"slices"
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

// Window says which of the latest 64 requests that a gateway has sent to a target are still in flight.
type Window struct {
	Newest uint32 // the serial of the last; they count from 1, and wrap
	Open   uint64 // bit i is for the one that came i before it
}

func (w *Window) open() (serial uint32) {
	w.Newest, w.Open = w.Newest+1, w.Open<<1|1
	return w.Newest
}

// bit is 0 for a request that has left the window, or has no serial.
func (w *Window) bit(serial uint32) uint64 { return uint64(min(serial, 1)) << (w.Newest - serial) }

// Window returns that of this gateway's requests.
func (t *Target) Window() Window { return t.window }

// StartedWithin counts this gateway's requests of the last short span that are still in prefill, up to a few.
func (t *Target) StartedWithin(now, span time.Duration) (n int) {
	const few = 8
	if now-t.startedAt >= span {
		return 0
	}
	for w, seen := t.prefills.tail, 0; w != nil && now-w.sent < span && seen < few; w, seen = w.prev, seen+1 {
		if !w.guest {
			n++
		}
	}
	return n
}

// Own counts this gateway's requests on the target.
func (t *Target) Own(now time.Duration) Tally {
	t.Drain(now)
	return Tally{InFlight: t.inFlight, Prefilling: t.prefills.count - t.prefills.guests, Pending: t.pending}
}

// OwnQueued is this gateway's part of the price that Queued returns.
func (t *Target) OwnQueued(now time.Duration) time.Duration {
	queued, _ := t.Queued(now)
	p := &t.prefills
	if p.head != nil && p.head.guest {
		queued = p.price // what has been done so far was another's
	}
	return queued - p.guestPrice
}

// Peers counts those of all other gateways. The caller must not change it.
func (t *Target) Peers() *Tally { return &t.peers }

// Guests is one other gateway's work on a target. Its prefills queue with our own, and end when it says so. The zero
// value is none.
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
	Serial              uint32
}

func (t *Target) record(g *Guest) *Work {
	return &Work{
		Price: g.Price, Stream: true, guest: true, sent: g.Sent, serial: g.Serial,
		blocks:  t.Cache.Record(g.Blocks, g.BlockTokens, index.Uncounted),
		outline: t.Outlines.Record(g.Outline, 1+g.Tokens/max(len(g.Outline), 1), index.Uncounted),
	}
}

// Recall records a prompt that the target has long since answered.
func (t *Target) Recall(now time.Duration, g *Guest) { t.dismiss(now, t.record(g)) }

// Host records a prompt, which stays in use until Count shows it to have ended.
func (t *Target) Host(now time.Duration, guests *Guests, g *Guest) {
	if len(guests.works) == maxGuests {
		t.dismiss(now, guests.works[0])
		guests.works = slices.Delete(guests.works, 0, 1)
	}
	w := t.record(g)
	if guests.works = append(guests.works, w); g.Price > 0 {
		w.Tokens = w.blocks.Added()
		t.Drain(now)
		t.prefills.insert(w)
	}
}

// Count takes the other gateway's latest tally.
func (t *Target) Count(now time.Duration, guests *Guests, tally Tally, window Window) {
	if len(guests.works) > 0 {
		t.dismissEnded(now, guests, tally.InFlight, window)
	}
	t.recount(now, guests, tally)
}

// Doubt keeps of the other gateway's last tally only the requests in flight, as though all had their first tokens.
func (t *Target) Doubt(now time.Duration, guests *Guests) {
	t.recount(now, guests, Tally{InFlight: guests.tally.InFlight})
}

// Unhost drops the other gateway's load. What is left of it counts as outside load from now on.
func (t *Target) Unhost(now time.Duration, guests *Guests) {
	n := guests.tally.InFlight
	t.Count(now, guests, Tally{}, Window{})
	t.peak.current, t.peak.last = max(t.peak.current-n, 0), max(t.peak.last-n, 0)
	t.outside = t.unexplained(now)
}

func (t *Target) recount(now time.Duration, guests *Guests, tally Tally) {
	for i, left := len(guests.works)-1, tally.Prefilling; i >= 0 && t.prefills.guests > 0; i-- {
		if w := guests.works[i]; w.queued {
			if left--; left < 0 {
				t.finishPrefill(now, w)
			}
		}
	}
	was := guests.tally
	if tally == was {
		return
	}
	t.peak.recent(now, t.InFlight())
	t.peers.add(was, -1)
	t.peers.add(tally, 1)
	t.Replica.peerInFlight += tally.InFlight - was.InFlight
	t.Replica.peerPending += tally.Pending - was.Pending
	guests.tally = tally
	// The engine's report may have told of these requests first.
	t.outside = min(t.outside, t.unexplained(now))
}

// dismissEnded takes the requests that have left the window to end in order.
func (t *Target) dismissEnded(now time.Duration, guests *Guests, inFlight int, window Window) {
	surplus := bits.OnesCount64(window.Open) - inFlight
	for _, w := range guests.works {
		if window.bit(w.serial) == 0 {
			surplus++
		}
	}
	guests.works = slices.DeleteFunc(guests.works, func(w *Work) bool {
		bit := window.bit(w.serial)
		if bit == 0 {
			surplus--
		}
		ended := inFlight == 0 || bit == 0 && surplus >= 0 || bit != 0 && window.Open&bit == 0
		if ended {
			t.dismiss(now, w)
		}
		return ended
	})
}

// dismiss ends a guest's stay. One that would displace half the cache, and ends before it can have been computed, is taken
// to have been refused.
func (t *Target) dismiss(now time.Duration, w *Work) {
	computed := t.Prefilled(now, w) || 2*w.Tokens <= t.Cache.CapacityTokens()
	t.prefills.remove(now, w)
	t.Cache.Release(&w.blocks, computed)
	t.Outlines.Release(&w.outline, computed)
}
