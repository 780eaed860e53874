package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

func TestNewsTakesTwoTicks(t *testing.T) {
	inCluster(t, func(t *testing.T, _ *memory, all []*member) {
		prompt, made := hashes(1, 100), ownership{kv.Root("resp_1"), "a", "search"}
		end := all[0].send(prompt)
		all[0].Share(made.response, made.replica, made.tenant)
		all[0].admit(burst)
		pass(2 * tick)
		for _, m := range all {
			if held, inFlight := m.view(prompt); held != 100 || inFlight != 1 {
				t.Errorf("%d blocks are known, and %d in flight", held, inFlight)
			}
		}
		if got, allowed := all[2].learned[made.response], all[2].admit(burst); got != made || allowed > 5 {
			t.Errorf("the response is %+v, and the tenant has %d left, more than 50 ms refill", got, allowed)
		}
		end()
		pass(2 * tick)
		if held, inFlight := all[1].view(prompt); held != 100 || inFlight != 0 {
			t.Errorf("afterwards %d blocks are known, and %d in flight", held, inFlight)
		}
	})
}

func TestATurnSendsWhatItAddsThroughWhicheverGateway(t *testing.T) {
	inCluster(t, func(t *testing.T, store *memory, all []*member) {
		const opening, added = 100_000 / blockTokens, 20
		for turn := range 12 {
			before, prompt := store.bytes(placements), hashes(1, opening+turn*added)
			all[turn%3].send(prompt)()
			pass(2 * tick)
			sent := store.bytes(placements) - before - entryOverhead
			if t.Logf("turn %d: %d bytes", turn, sent); turn > 0 && sent > 8*(added+segmentHashes)+200 {
				t.Errorf("that is too much")
			}
			if held, _ := all[(turn+1)%3].view(prompt); held != len(prompt) {
				t.Errorf("turn %d: %d blocks of %d are known", turn, held, len(prompt))
			}
		}
	})
}

func TestSharingResumesInAnEmptiedStoreWhoseClockWentBack(t *testing.T) {
	inCluster(t, func(t *testing.T, store *memory, all []*member) {
		all[0].send(hashes(1, 100))()
		all[0].Share(kv.Root("resp_1"), "a", "")
		pass(time.Second)
		store.empty()
		pass(2 * time.Second)
		all[0].send(hashes(1, 200))()
		pass(2 * tick)
		newcomer := start(t, store)
		for _, m := range []*member{all[1], newcomer} {
			if held, _ := m.view(hashes(1, 200)); held != 200 || len(m.learned) != 1 || m.Status().Share != 1 {
				t.Errorf("%d blocks and %d responses are known, by %+v", held, len(m.learned), m.Status())
			}
		}
	})
}

func TestPeersPastTheLimitAreCountedAndNotKept(t *testing.T) {
	inCluster(t, func(t *testing.T, store *memory, all []*member) {
		for i := range maxPeers {
			req := new(request)
			req.streams[beats].add = (&message{sender: strings.Repeat("x", 1+i), beat: beat{serial: 1}}).encode()
			store.transact(req)
		}
		pass(tick)
		if kept, ignored := len(all[0].Status().Peers), all[0].count("ignored_total", "too_many_peers"); kept != maxPeers || ignored != 2 {
			t.Errorf("%d were kept, and %d ignored", kept, ignored)
		}
	})
}

// BenchmarkWarmStart is a new gateway's own work on a full stream of conversations' turns, without the network's.
func BenchmarkWarmStart(b *testing.B) {
	store, turns := new(memory), 0
	writer := newMember(b, store)
	writer.Dispatcher.Join(writer.self)
	for ; writer.windows[placements].cut == (entryID{}); turns++ {
		writer.send(hashes(turns/8, 250+turns%8*50))()
		writer.turn(b.Context(), false)
	}
	for b.Loop() {
		start(b, store).stop()
	}
	b.ReportMetric(float64(turns), "placements")
}
