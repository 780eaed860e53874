package reuse

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
)

func extend(rng *rand.Rand, prefix []kv.Hash, blocks int) []kv.Hash {
	prompt := slices.Clone(prefix)
	for range blocks {
		prompt = append(prompt, kv.Hash{Hi: rng.Uint64(), Lo: rng.Uint64()})
	}
	return prompt
}

// everything is a cache that really has no limit.
type everything map[kv.Hash]bool

func (e everything) visit(blocks []kv.Hash) (depth int) {
	for i, h := range blocks {
		if e[h] {
			depth = i + 1
		}
		e[h] = true
	}
	return depth
}

func TestSeenIsWithinAStrideOfAnInfiniteCache(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, truth, prompts, serial := make(seen, 1<<13), everything{}, [][]kv.Hash{nil}, uint64(0)
		for range rapid.IntRange(1, 40).Draw(t, "prompts") {
			parent := rapid.SampledFrom(prompts).Draw(t, "parent")
			shared := len(parent)
			if rapid.Bool().Draw(t, "branches") {
				shared = rapid.IntRange(0, shared).Draw(t, "shared")
			}
			prompt := slices.Clone(parent[:shared])
			for range rapid.IntRange(0, 100).Draw(t, "added") {
				serial++ // each block has a slot to itself, so nothing fades
				prompt = append(prompt, kv.Hash{Hi: kv.Mix(serial), Lo: serial})
			}
			got, want := s.visit(prompt), truth.visit(prompt)
			if got > want || got <= want-stride || shared == len(parent) && got != want {
				t.Fatalf("got %d blocks, want %d", got, want)
			}
			prompts = append(prompts, prompt)
		}
	})
}

// The conversations here hold 13 million blocks, over 200 million tokens, and each turn waits for all the others'.
func TestSeenKeepsUpWithMoreThanItHasSlotsFor(t *testing.T) {
	const conversations, opening, added = 24_000, 500, 41
	s, system := make(seen, seenSlots), extend(rand.New(rand.NewPCG(1, 1)), nil, 37)
	got, want, prompt := 0, 0, []kv.Hash(nil)
	for turn := range 2 {
		for c := range conversations {
			prompt = append(prompt[:0], system...)
			for i := range opening + turn*added {
				n := uint64(c)<<20 + uint64(i)
				prompt = append(prompt, kv.Hash{Hi: kv.Mix(^n), Lo: kv.Mix(n)})
			}
			if depth := s.visit(prompt); turn > 0 {
				got, want = got+depth, want+len(system)+opening
			}
		}
	}
	if share := float64(got) / float64(want); share < 0.95 || share > 1 {
		t.Errorf("found %.3f of the reuse", share)
	} else {
		t.Logf("found %.3f of the reuse", share)
	}
}
