package kvevents

import (
	"context"
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

const (
	// rememberedBatches is how far back a batch that comes twice is recognised.
	rememberedBatches = 2048
	// maxFruitlessReplays is how many requests in a row may bring nothing new.
	maxFruitlessReplays = 2
)

var errAskAgain = errors.New("the replay has to be asked for again")

// sequence is where a stream stands. Engines number their batches from 0 and have no epoch, so a restart shows only as a
// number that has been used before, on a batch that is not the same.
type sequence struct {
	begun   bool
	next    uint64
	digests [rememberedBatches]uint64 // by number
}

func (s *sequence) has(seq uint64, payload []byte) bool {
	return s.begun && seq < s.next && s.digests[seq%rememberedBatches] == xxh3.Hash(payload)
}

// receive takes a live batch, after whatever has to be fetched before it.
func (w *follower) receive(ctx context.Context, seq uint64, payload []byte) {
	if w.has(seq, payload) {
		return // a replay brought it first
	}
	if w.begun && seq < w.next {
		w.noteRestart()
	} else if w.begun && seq > w.next {
		w.counters.Gaps.Add(1)
	}
	if w.begun && seq > w.next || !w.begun && seq > 0 {
		w.catchUp(ctx, false)
	}
	if !w.begun || seq >= w.next {
		w.take(seq, payload)
	}
}

func (w *follower) noteRestart() {
	w.counters.Restarts.Add(1)
	w.begun = false
	w.translator.groups = groups{}
	w.tell(func() { w.lagging, w.unnamed = errAwaiting, false })
}

// take applies a batch. Unless it is the next one, what the mirror holds cannot be built on.
func (w *follower) take(seq uint64, payload []byte) {
	if !w.begun || seq != w.next {
		if w.restart(seq == 0); w.begun && w.next > 0 {
			w.warn("routing on the approximate index until the cache has turned over, since KV events were lost " +
				"and cannot be replayed; see replay_endpoint and buffer_steps in the engine's --kv-events-config")
		} else if seq > 0 {
			w.log.Info("joined the engine's KV events midway, so the exact index takes over once the cache has turned over")
		} else {
			w.log.Info("following the engine's KV events from their start")
		}
	}
	w.begun, w.next, w.digests[seq%rememberedBatches] = true, seq+1, xxh3.Hash(payload)
	w.apply(payload)
}

// catchUp applies the batches that the engine still has, and reports whether it got to their end. After a new
// connection it starts one batch early, to see whether the engine is the same.
func (w *follower) catchUp(ctx context.Context, reconnected bool) bool {
	if w.replay == (zmtp.Endpoint{}) {
		return false
	}
	w.lag(errReplaying)
	for fruitless := 0; fruitless < maxFruitlessReplays; {
		from, verify := uint64(0), reconnected && w.begun && w.next > 0
		if w.begun {
			if from = w.next; verify {
				from--
			}
		}
		w.counters.Replays.Add(1)
		received, taken := 0, 0
		err := kvevent.Replay(ctx, w.replay, from, func(seq uint64, payload []byte) error {
			switch received++; {
			case w.has(seq, payload):
			case w.begun && seq < w.next:
				w.noteRestart()
				return errAskAgain
			case received > 1 && seq != w.next: // the engine drops what a slow reader has no room for
				return errAskAgain
			default:
				w.take(seq, payload)
				taken++
			}
			return nil
		})
		switch {
		case err == nil && received == 0 && verify: // its numbers have not got this far
			w.noteRestart()
		case err == nil && !w.begun: // it has published nothing yet
			w.restart(true)
			w.begun, w.next = true, 0
			return true
		case err == nil:
			return true
		case taken == 0 && (w.begun || received == 0):
			fruitless++
		}
		if err != nil && !errors.Is(err, errAskAgain) {
			w.log.Debug("a replay of KV events failed: " + err.Error())
		}
	}
	w.lag(errAwaiting)
	return false
}
