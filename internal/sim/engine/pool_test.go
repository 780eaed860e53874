package engine

import (
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
)

// TestMain fixes the property tests' seed. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// naivePool is the pool in slices that are searched from end to end.
type naivePool struct {
	free   []blockID
	refs   map[blockID]int
	stored []storedBlock // oldest first
}

type storedBlock struct {
	id   blockID
	hash kv.Hash
}

func (n *naivePool) find(h kv.Hash) blockID {
	if i := slices.IndexFunc(n.stored, func(b storedBlock) bool { return b.hash == h }); i >= 0 {
		return n.stored[i].id
	}
	return nullBlock
}

func (n *naivePool) hashed(id blockID) bool {
	return slices.ContainsFunc(n.stored, func(b storedBlock) bool { return b.id == id })
}

func (n *naivePool) pin(id blockID) {
	n.free = slices.DeleteFunc(n.free, func(free blockID) bool { return free == id })
	n.refs[id]++
}

func (n *naivePool) take() blockID {
	id := n.free[0]
	n.pin(id)
	n.stored = slices.DeleteFunc(n.stored, func(b storedBlock) bool { return b.id == id })
	return id
}

func (n *naivePool) release(ids []blockID) {
	for _, id := range slices.Backward(ids) {
		if n.refs[id]--; n.refs[id] > 0 {
			continue
		}
		delete(n.refs, id)
		if n.hashed(id) {
			n.free = append(n.free, id)
		} else {
			n.free = slices.Insert(n.free, 0, id)
		}
	}
}

func TestPoolMatchesANaiveModel(t *testing.T) {
	const hashes = 12 // few enough for duplicates, and more than a small pool has buckets
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(2, 16).Draw(t, "size")
		p, model := newPool(size), naivePool{refs: map[blockID]int{}}
		for id := 1; id < size; id++ {
			model.free = append(model.free, blockID(id))
		}
		var holders [][]blockID
		t.Repeat(map[string]func(*rapid.T){
			"hold": func(t *rapid.T) {
				var held []blockID
				for range rapid.IntRange(1, 5).Draw(t, "blocks") {
					h := kv.Hash{Lo: rapid.Uint64Range(0, hashes-1).Draw(t, "hash")}
					if id := p.find(h); id != nullBlock && rapid.Bool().Draw(t, "hit") {
						p.pin(id)
						model.pin(id)
						held = append(held, id)
					} else if p.free > 0 {
						id, want := p.take(), model.take()
						if id != want {
							t.Fatalf("took block %d, want %d", id, want)
						}
						if held = append(held, id); rapid.IntRange(0, 3).Draw(t, "full") > 0 {
							p.store(id, h)
							model.stored = append(model.stored, storedBlock{id, h})
						}
					}
				}
				holders = append(holders, held)
			},
			"release": func(t *rapid.T) {
				if len(holders) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(holders)-1).Draw(t, "holder")
				p.release(holders[i])
				model.release(holders[i])
				holders = slices.Delete(holders, i, i+1)
			},
			"reset": func(t *rapid.T) {
				idle := len(model.refs) == 0
				if p.reset() != idle {
					t.Fatalf("reset did not report %v", idle)
				}
				if idle {
					model.stored = nil
				}
			},
			"": func(t *rapid.T) {
				var free []blockID
				for id := p.blocks[nullBlock].next; id != nullBlock; id = p.blocks[id].next {
					free = append(free, id)
				}
				if !slices.Equal(free, model.free) || p.used() != len(model.refs) {
					t.Fatalf("free %v and %d used, want %v and %d", free, p.used(), model.free, len(model.refs))
				}
				for i := range uint64(hashes) {
					if got, want := p.find(kv.Hash{Lo: i}), model.find(kv.Hash{Lo: i}); got != want {
						t.Fatalf("hash %d is in block %d, want %d", i, got, want)
					}
				}
			},
		})
	})
}
