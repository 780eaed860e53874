//go:build !race

// These tests move tens of megabytes, which the race detector makes ten times slower.

package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
)

func TestTheStoreStaysBoundedAndANewcomerKnowsALongRunningConversation(t *testing.T) {
	inCluster(t, func(t *testing.T, store *memory, all []*member) {
		all[2].stop()
		var conversation []uint64
		for i := range 5 * placementsBytes / 4 / (8 * router.MaxPlacementBlocks) {
			conversation = hashes(-1, 500+i)
			all[0].send(hashes(i, router.MaxPlacementBlocks))()
			all[1].send(conversation)()
			pass(2 * tick)
		}
		pass(time.Second)
		if size := store.bytes(placements); size > placementsBytes || size < placementsBytes*9/10 {
			t.Errorf("the store holds %d bytes", size)
		}
		if n := all[0].count("ignored_total", "incomplete") + all[1].count("ignored_total", "incomplete"); n > 0 {
			t.Errorf("%d placements referred to what a running gateway had forgotten", n)
		}
		if n := len(all[0].dictionary.newer) + len(all[0].dictionary.older); n*8*segmentHashes > 2*generationBytes+maxMessageBytes {
			t.Errorf("the dictionary holds %d segments", n)
		}
		newcomer := start(t, store)
		if held, _ := newcomer.view(conversation); held != len(conversation) || newcomer.count("ignored_total", "incomplete") == 0 {
			t.Errorf("a newcomer knows %d blocks of %d, or the conversation's first turns were never trimmed", held, len(conversation))
		}
	})
}

func TestALongOutageKeepsTheNewestAndAddsNoStaleLoad(t *testing.T) {
	inCluster(t, func(t *testing.T, _ *memory, all []*member) {
		all[0].link.cut.Store(true)
		const prompts, blocks, kept = 140, 1 << 13, maxQueuedHashes >> 13
		for i := range prompts {
			all[0].send(hashes(i, blocks))()
			pass(tick)
		}
		for i := range maxKeptOwnerships + 7 {
			all[0].Share(kv.Hash{Lo: uint64(i)}, "a", "")
		}
		pass(time.Minute)
		if a, b := all[0].count("dropped_total", "placements"), all[0].count("dropped_total", "owners"); a != prompts-kept || b != 7 {
			t.Errorf("%d placements and %d ownerships were dropped", a, b)
		}
		all[0].link.cut.Store(false)
		pass(time.Second)
		if held, inFlight := all[1].view(hashes(prompts-1, blocks)); held != blocks || inFlight != 0 || len(all[1].learned) != maxKeptOwnerships {
			t.Errorf("%d blocks and %d responses are known, and %d in flight", held, len(all[1].learned), inFlight)
		}
		if log := all[0].log.String(); strings.Count(log, "going on alone") != 1 || strings.Count(log, "joined the cluster") != 2 {
			t.Errorf("the log is:\n%s", log)
		}
	})
}
