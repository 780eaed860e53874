package fleetsim

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

const (
	// batchDelay is how much longer than a token a step's cache events take to reach the router, and batchLoss is the
	// share of batches that never do. The next batch to arrive shows the gap.
	batchDelay = 5 * time.Millisecond
	batchLoss  = 0.001
	// replayDelay is how long vLLM's publisher can take to notice a request for the batches that were missed.
	replayDelay = 100 * time.Millisecond
)

// feed is the stream of one engine's cache events to one gateway. Batches are numbered from 0.
type feed struct {
	unapplied []*batch // published, from number applied on
	applied   int
	arrived   int // one more than the number of the last batch to reach the router
	replaying bool
}

// batch is one step's events in the router's terms, with the arrays that they point into.
type batch struct {
	events []kv.Event
	ids    []uint64
	hashes []kv.Hash
}

func (b *batch) fill(events []engine.Event, blockTokens int) {
	b.events, b.ids, b.hashes = b.events[:0], b.ids[:0], b.hashes[:0]
	for i := range events {
		e, first := &events[i], len(b.ids)
		b.ids = engine.AppendEventIDs(b.ids, e.Blocks)
		if i > 0 && e.Kind == kv.Removed && events[i-1].Kind == kv.Removed && events[i-1].Tier == e.Tier {
			last := &b.events[len(b.events)-1]
			last.IDs = b.ids[first-len(last.IDs):]
			continue
		}
		event := kv.Event{Kind: e.Kind, Tier: e.Tier, IDs: b.ids[first:]}
		if e.Kind == kv.Stored {
			b.hashes = append(b.hashes, e.Blocks...)
			event.Digests, event.BlockTokens, event.Chained = b.hashes[len(b.hashes)-len(e.Blocks):], blockTokens, true
			event.Parent, event.HasParent = engine.EventID(e.Parent), e.First > 0
		}
		b.events = append(b.events, event)
	}
}

// publish sends a gateway the events of the step that has just ended.
func (r *run) publish(v *view, events []engine.Event) {
	var b *batch
	if n := len(r.spareBatches); n > 0 {
		b, r.spareBatches = r.spareBatches[n-1], r.spareBatches[:n-1]
	} else {
		b = new(batch)
	}
	b.fill(events, r.blockSize)
	f := &v.feed
	if r.feedRandom.Float64() >= batchLoss {
		r.events.push(event{at: r.now + r.Hop + batchDelay, kind: batchArrives, view: v, request: f.applied + len(f.unapplied)})
	}
	f.unapplied = append(f.unapplied, b)
}

func (r *run) receive(v *view, number int) {
	f := &v.feed
	switch f.arrived = number + 1; {
	case f.replaying:
	case number == f.applied:
		r.applyArrived(v)
	default:
		f.replaying = true
		r.Replays++
		v.gateway.Follow(r.now, v.routed.Targets[0], fleet.StreamBehind)
		r.events.push(event{at: r.now + 2*r.Hop + replayDelay, kind: replayReturns, view: v})
	}
}

func (r *run) replayed(v *view) {
	r.applyArrived(v)
	v.feed.replaying = false
	v.gateway.Follow(r.now, v.routed.Targets[0], fleet.StreamCaughtUp)
}

func (r *run) applyArrived(v *view) {
	f := &v.feed
	due := f.unapplied[:f.arrived-f.applied]
	for _, b := range due {
		v.gateway.Apply(r.now, v.routed.Targets[0], b.events)
	}
	r.spareBatches = append(r.spareBatches, due...)
	f.unapplied, f.applied = append(f.unapplied[:0], f.unapplied[len(due):]...), f.arrived
}
