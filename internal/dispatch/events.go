package dispatch

import (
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

// SharedIndexBytes estimates the memory of the indexes, but for the part that each target's Holdings gives.
func (d *Dispatcher) SharedIndexBytes() int {
	d.lock()
	defer d.unlock()
	return d.core.SharedIndexBytes()
}
