package events_test

import (
	"fmt"
	"slices"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/tests/rig"
)

// cache is a copy of what one rank holds.
type cache struct {
	engine *engine
	tiers  [3][]uint64
}

func (e *engine) cache(rank int) cache {
	c := cache{engine: e}
	for tier := range c.tiers {
		c.tiers[tier] = slices.Compact(e.Held(rank, kv.Tier(tier)))
	}
	return c
}

// match is how far a prompt reaches with no block missing, in the GPU and then with each lower tier's help. Pages that
// are smaller than the gateway's blocks count only where they fill one.
func (c cache) match(r request) match {
	size, ids := c.engine.config.Engine.BlockSize, c.engine.BlockIDs(r.adapter, r.salt, r.tokens[:len(r.tokens)-1])
	var reach [3]int
	n := 0
	for tier := range reach {
		for n < len(ids) && slices.ContainsFunc(c.tiers[:tier+1], func(held []uint64) bool {
			_, found := slices.BinarySearch(held, ids[n])
			return found
		}) {
			n++
		}
		reach[tier] = n * size / block * block
	}
	return match{reach[0], reach[1] - reach[0], reach[2] - reach[1]}
}

// mirrorsAll waits until each target is exact, has its idle engine's count of blocks in each tier, and gives its
// engine's match for each prompt.
func (g *gateway) mirrorsAll(prompts ...request) {
	g.T.Helper()
	var caches []cache
	for _, e := range g.engines {
		for rank := range max(e.config.DataParallelSize, 1) {
			caches = append(caches, e.cache(rank))
		}
	}
	g.awaitExact()
	for i, c := range caches {
		if want := [3]int{len(c.tiers[0]), len(c.tiers[1]), len(c.tiers[2])}; c.engine.config.Engine.BlockSize >= block {
			g.await(i, fmt.Sprint("to have these blocks: ", want), func(t target) bool {
				return isExact(t) && want == [3]int{t.Blocks, t.CPUBlocks, t.DiskBlocks}
			})
		}
	}
	rig.Until(g.T, func() error {
		for n, r := range prompts {
			views := g.explain(r).Replicas
			for i, c := range caches {
				if want := c.match(r); views[i].match != want {
					return fmt.Errorf("target %d is thought to hold %+v of prompt %d, and holds %+v", i, views[i].match, n, want)
				}
			}
		}
		return nil
	})
}
