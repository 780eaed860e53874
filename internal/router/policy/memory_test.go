package policy

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
)

func TestTheSketchNeverUnderestimates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, truth, now := &sketch{window: time.Second}, map[kv.Hash]float64{}, time.Duration(0)
		cell := rapid.Uint64Range(0, 2) // so few that keys collide
		for range rapid.IntRange(1, 60).Draw(t, "additions") {
			gap := rapid.SampledFrom([]time.Duration{0, time.Millisecond, time.Second, 499 * time.Second}).Draw(t, "gap")
			now += gap
			for key := range truth {
				truth[key] *= math.Exp(-gap.Seconds())
			}
			key := kv.Hash{Hi: cell.Draw(t, "a") | cell.Draw(t, "b")<<16 | cell.Draw(t, "c")<<32}
			amount := rapid.Float64Range(0.001, 10).Draw(t, "amount")
			s.add(key, s.weigh(now, amount))
			truth[key] += amount
			total := 0.0
			for _, rate := range truth {
				total += rate
			}
			for key, want := range truth {
				if got := s.rate(now, key); !(got >= want-1e-9 && got <= total+1e-9) {
					t.Fatalf("rate %g, truly %g of %g", got, want, total)
				}
			}
		}
	})
}

func TestSessionsAreBoundedAndKeepTheRecent(t *testing.T) {
	var s sessions
	const count = 3*sessionGeneration + 5
	for session := range uint64(count) {
		s.remember(session, session+1)
	}
	if key, ok := s.last(count - sessionGeneration); !ok || key != count-sessionGeneration+1 || len(s.newer)+len(s.older) > 2*sessionGeneration {
		t.Errorf("found %d, %v among %d", key, ok, len(s.newer)+len(s.older))
	}
}
