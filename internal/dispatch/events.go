package dispatch

import (
	"runtime"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// BlocksPerTurn is about how many blocks of cache events are applied in one hold of the lock. No event should be larger.
const BlocksPerTurn = 32

// Follow takes news about the stream of one rank's cache events.
func (d *Dispatcher) Follow(replica *fleet.Replica, rank int, news fleet.Stream) {
	now := d.lock()
	defer d.unlock()
	if t := replica.Rank(rank); t != nil {
		d.core.Follow(now, t, news)
	}
}

// Apply takes one rank's next cache events, and lets requests go first. It reports false if one of them made no sense.
func (d *Dispatcher) Apply(replica *fleet.Replica, rank int, events []kv.Event) (sound bool) {
	for sound = true; sound && len(events) > 0; {
		n := 0
		for blocks := 0; n < len(events) && blocks < BlocksPerTurn; n++ {
			blocks += max(len(events[n].IDs), len(events[n].Digests), 1)
		}
		sound, events = d.applyTurn(replica, rank, events[:n]), events[n:]
	}
	return sound
}

func (d *Dispatcher) applyTurn(replica *fleet.Replica, rank int, events []kv.Event) (sound bool) {
	d.turn(func(now time.Duration) {
		t := replica.Rank(rank)
		sound = t == nil || d.core.Apply(now, t, events)
	})
	return sound
}

// turn does a short piece of background work under the lock, after the requests that want it. The work must answer no ticket.
func (d *Dispatcher) turn(work func(now time.Duration)) {
	// Go's mutex favours whoever has just had it, so a long batch would shut requests out for a millisecond.
	for i := 0; i < maxYields && d.urgent.Load() > 0; i++ {
		runtime.Gosched()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.applying.Store(true)
	defer d.applying.Store(false)
	work(d.now())
}

// Bounds on the two sides' courtesy, so that neither starves nor spins for long.
const (
	maxYields = 64
	maxSpins  = 1 << 17
)

// lockContended waits for the lock. A turn of events is shorter than it takes to put a thread to sleep and wake it, so
// that is waited out on the spot.
func (d *Dispatcher) lockContended() {
	d.urgent.Add(1)
	defer d.urgent.Add(-1)
	for i, free := 0, 0; i < maxSpins && free < maxSpins>>8; i++ {
		if d.applying.Load() {
			free = 0
		} else if free++; d.mu.TryLock() {
			return
		}
	}
	d.mu.Lock()
}

// SharedIndexBytes estimates the memory of the indexes, but for the part that each target's Holdings gives.
func (d *Dispatcher) SharedIndexBytes() int {
	d.lock()
	defer d.unlock()
	return d.core.SharedIndexBytes()
}
