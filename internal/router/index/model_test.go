package index

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
)

const blockTokens = 4

// naive is a cache kept block by block.
type naive struct {
	capacity, promised int // blocks
	pins               map[kv.Hash]int
	computed           map[kv.Hash]bool
	idle               []kv.Hash // oldest first
}

func newNaive(capacity int) *naive {
	return &naive{capacity: capacity, pins: map[kv.Hash]int{}, computed: map[kv.Hash]bool{}}
}

func (n *naive) record(blocks []kv.Hash) (added int) {
	added = len(blocks) - int(n.depth(blocks).Held)
	for _, b := range blocks {
		n.pins[b]++
	}
	n.idle = slices.DeleteFunc(n.idle, func(b kv.Hash) bool { return n.pins[b] > 0 })
	if 2*added <= n.capacity {
		n.trim()
		return 0
	}
	n.promised += added
	return added
}

func (n *naive) release(blocks []kv.Hash, computed bool) {
	for _, b := range slices.Backward(blocks) {
		n.computed[b] = n.computed[b] || computed
		if n.pins[b]--; n.pins[b] == 0 {
			if delete(n.pins, b); n.computed[b] {
				n.idle = append(n.idle, b)
			}
		}
	}
	n.trim()
}

func (n *naive) trim() {
	for len(n.idle) > 0 && len(n.idle)+len(n.pins) > n.capacity+n.promised {
		delete(n.computed, n.idle[0])
		n.idle = n.idle[1:]
	}
}

func (n *naive) depth(blocks []kv.Hash) (d Depth) {
	for _, b := range blocks {
		if n.pins[b] > 0 {
			d.Pinned++
		} else if !n.computed[b] {
			break
		}
		d.Held++
	}
	return d
}

func TestIndexAgreesWithANaiveModel(t *testing.T) {
	type flight struct {
		cache    int
		model    *naive
		blocks   []kv.Hash
		pin      Pin
		promised int
	}
	rapid.Check(t, func(t *rapid.T) {
		x := New()
		var caches []*Cache
		var models []*naive
		for range 3 {
			capacity := rapid.IntRange(0, 30).Draw(t, "capacity")
			caches, models = append(caches, x.NewCache(capacity*blockTokens)), append(models, newNaive(capacity))
		}
		anyCache := rapid.IntRange(0, len(caches)-1)
		var flights []flight
		var seen [][]kv.Hash
		release := func(i int, computed bool) {
			f := flights[i]
			flights = slices.Delete(flights, i, i+1)
			caches[f.cache].Release(&f.pin, computed)
			f.model.promised -= f.promised
			f.model.release(f.blocks, computed)
		}
		t.Repeat(map[string]func(*rapid.T){
			"record": func(t *rapid.T) {
				tokens := rapid.SliceOfN(rapid.SampledFrom([]uint32{0, 0, 0, 1}), 0, 14).Draw(t, "prompt")
				blocks := kv.AppendBlocks(nil, kv.Hash{}, tokens, 1)
				c := anyCache.Draw(t, "cache")
				flights = append(flights, flight{c, models[c], blocks, caches[c].Record(blocks, blockTokens, uint64(len(seen))), models[c].record(blocks)})
				seen = append(seen, blocks)
			},
			"release": func(t *rapid.T) {
				if len(flights) == 0 {
					t.Skip()
				}
				release(rapid.IntRange(0, len(flights)-1).Draw(t, "flight"), rapid.IntRange(0, 3).Draw(t, "fate") > 0)
			},
			"make room": func(t *rapid.T) {
				if len(flights) == 0 {
					t.Skip()
				}
				f := &flights[rapid.IntRange(0, len(flights)-1).Draw(t, "flight")]
				caches[f.cache].MakeRoom(&f.pin)
				f.model.promised, f.promised = f.model.promised-f.promised, 0
				f.model.trim()
			},
			"resize or clear": func(t *rapid.T) {
				c := anyCache.Draw(t, "cache")
				if rapid.IntRange(0, 4).Draw(t, "which") == 4 {
					caches[c].Clear()
					models[c] = newNaive(models[c].capacity)
					return
				}
				models[c].capacity = rapid.IntRange(0, 30).Draw(t, "capacity")
				models[c].trim()
				caches[c].Resize(models[c].capacity * blockTokens)
			},
			"": func(t *rapid.T) {
				for c, m := range models {
					for _, blocks := range seen {
						depths, _ := x.Lookup(nil, blocks)
						if got := depths[caches[c].Slot()]; got != m.depth(blocks) {
							t.Fatalf("cache %d has depth %v, want %v", c, got, m.depth(blocks))
						}
					}
					if got, want := caches[c].HeldTokens(), (len(m.idle)+len(m.pins))*blockTokens; got != want {
						t.Fatalf("cache %d holds %d tokens, want %d", c, got, want)
					}
					if got, want := caches[c].PinnedTokens(), len(m.pins)*blockTokens; got != want {
						t.Fatalf("cache %d pins %d tokens, want %d", c, got, want)
					}
				}
			},
		})
		for len(flights) > 0 {
			release(0, true)
		}
		for _, c := range caches {
			c.Resize(0)
		}
		if len(x.runs) != 0 {
			t.Fatalf("%d runs outlive their holders", len(x.runs))
		}
	})
}

func TestABetterEstimateResizesWhatIsHeld(t *testing.T) {
	x := New()
	a, b := x.NewCache(1000), x.NewCache(1000)
	blocks := kv.AppendBlocks(nil, kv.Hash{}, make([]uint32, 10), 1)
	first := a.Record(blocks, 32, 0)
	second := b.Record(blocks[:6], 16, 1)
	if a.HeldTokens() != 6*16+4*32 || a.PinnedTokens() != a.HeldTokens() || b.HeldTokens() != 6*16 {
		t.Errorf("%d and %d tokens", a.HeldTokens(), b.HeldTokens())
	}
	a.Release(&first, false)
	if b.Release(&second, false); a.HeldTokens()+a.PinnedTokens()+b.HeldTokens()+b.PinnedTokens() != 0 {
		t.Error("tokens are left over")
	}
}
