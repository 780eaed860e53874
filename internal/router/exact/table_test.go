package exact

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestTheTableEqualsAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var got table
	want := map[uint64]entry{}
	for round, keep := range []float64{0.9, 0.5, 0.01, 0.7} {
		for i := range 50_000 {
			id := random.Uint64N(8000) << (random.UintN(2) * 40)
			if e, known := got.get(id); e != want[id] || known != (e != 0) {
				t.Fatalf("round %d: id %d has %d, want %d", round, id, e, want[id])
			} else if random.Float64() < keep {
				got.set(id, entry(1+i))
				want[id] = entry(1 + i)
			} else if known {
				got.delete(id)
				delete(want, id)
			}
		}
		if !maps.Equal(maps.Collect(got.all()), want) || got.size != len(want) || got.bytes() > 16*8*(len(want)+len(got.shards)) {
			t.Fatalf("round %d: %d ids in %d bytes, want %d", round, got.size, got.bytes(), len(want))
		}
	}
}
