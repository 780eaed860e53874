package kv_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
)

func TestAHashNamesItsWholePrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 20).Draw(t, "block size")
		tokens := rapid.SliceOfN(rapid.Uint32Range(0, 3), 1, 200).Draw(t, "tokens")
		at := rapid.IntRange(0, len(tokens)-1).Draw(t, "position")
		root := kv.Root("model")
		whole := kv.AppendBlocks(nil, root, tokens, size)
		if len(whole) != len(tokens)/size {
			t.Fatalf("%d hashes for %d tokens", len(whole), len(tokens))
		}
		if alone := kv.AppendBlocks(nil, root, tokens[:at], size); !slices.Equal(alone, whole[:at/size]) {
			t.Fatal("a prefix hashes differently alone")
		}
		tokens[at]++
		for i, changed := range kv.AppendBlocks(nil, root, tokens, size) {
			if (changed == whole[i]) != (i < at/size) {
				t.Fatalf("after a change to token %d, block %d equal: %v", at, i, changed == whole[i])
			}
		}
	})
}

func TestRootsKeepTheirPartsApart(t *testing.T) {
	seen := map[kv.Hash][]string{}
	for _, parts := range [][]string{{"ab", "", ""}, {"a", "b", ""}, {"a", "", "b"}, {"", "a", "b"}, {"b", "a", ""}} {
		if other, ok := seen[kv.Root(parts...)]; ok {
			t.Errorf("%q and %q share a root", parts, other)
		}
		seen[kv.Root(parts...)] = parts
	}
}
