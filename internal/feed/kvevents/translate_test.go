package kvevents

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/exact"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

const ourBlock = 16

func newTranslator() *translator {
	return &translator{keying: catalog.Keying{Model: "m", BlockTokens: ourBlock}}
}

// ledger is the plainest reader of the router's events: the blocks that each id stands for.
type ledger map[uint64][]kv.Hash

func (l ledger) apply(t rapid.TB, events []kv.Event) {
	for _, e := range events {
		hash := e.Root
		if parent := l[e.Parent]; e.HasParent && e.Kind == kv.Stored {
			if parent == nil {
				t.Fatalf("an orphan: %+v", e)
			}
			hash = parent[len(parent)-1]
		}
		for i, id := range e.IDs {
			delete(l, id)
			span := len(e.Digests) / len(e.IDs)
			for _, digest := range e.Digests[i*span:][:span] {
				hash = hash.Link(digest)
				l[id] = append(l[id], hash)
			}
		}
	}
}

// radix is an engine's tree of pages, from which it evicts leaves.
type radix struct {
	pageTokens int
	pages      map[uint64]radixPage
}

type radixPage struct {
	parent uint64
	salt   string
	prefix []uint32
}

func (r radix) insert(salt string, tokens []uint32) (events []kvevent.Event) {
	e := kvevent.Event{Type: kvevent.Stored, BlockSize: r.pageTokens, Salt: salt, Group: -1}
	var parent uint64
	for i, h := range kv.AppendBlocks(nil, kv.Root(salt), tokens, r.pageTokens) {
		id, end := h.Hi, (i+1)*r.pageTokens
		if _, held := r.pages[id]; held {
			e.Parent, e.HasParent = id, true
		} else {
			e.Hashes, e.Tokens = append(e.Hashes, id), append(e.Tokens, tokens[end-r.pageTokens:end]...)
			r.pages[id] = radixPage{parent, salt, tokens[:end]}
		}
		parent = id
	}
	if len(e.Hashes) == 0 {
		return nil
	}
	return []kvevent.Event{e}
}

// evict takes up to n pages off the end of one branch.
func (r radix) evict(t *rapid.T, n int) (events []kvevent.Event) {
	children := map[uint64]int{}
	for _, p := range r.pages {
		children[p.parent]++
	}
	leaves := slices.DeleteFunc(slices.Sorted(maps.Keys(r.pages)), func(id uint64) bool { return children[id] > 0 })
	if len(leaves) == 0 {
		return nil
	}
	var ids []uint64
	for id := rapid.SampledFrom(leaves).Draw(t, "leaf"); id != 0 && children[id] == 0 && len(ids) < n; children[id]-- {
		parent := r.pages[id].parent
		delete(r.pages, id)
		ids, id = append(ids, id), parent
	}
	for some := range slices.Chunk(ids, rapid.IntRange(1, 50).Draw(t, "ids in a removal")) {
		events = append(events, kvevent.Event{Type: kvevent.Removed, Hashes: some, Group: -1})
	}
	return events
}

// blocks returns the hashes that requests would have for what the tree holds.
func (r radix) blocks() map[kv.Hash]bool {
	all := map[kv.Hash]bool{}
	for _, p := range r.pages {
		for _, h := range kv.AppendBlocks(nil, kv.Root("m", "", p.salt), p.prefix, ourBlock) {
			all[h] = true
		}
	}
	return all
}

func TestPagesOfAnySizeBecomeTheBlocksThatRequestsHave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tree := radix{rapid.SampledFrom([]int{1, 2, 8, 16, 64}).Draw(t, "page"), map[uint64]radixPage{}}
		translator, ours, prompts := newTranslator(), ledger{}, [][]uint32{nil}
		for range rapid.IntRange(1, 12).Draw(t, "batches") {
			var batch []kvevent.Event
			for range rapid.IntRange(1, 4).Draw(t, "changes") {
				if rapid.IntRange(0, 2).Draw(t, "change") == 0 {
					batch = append(batch, tree.evict(t, rapid.IntRange(1, 80).Draw(t, "pages"))...)
					continue
				}
				earlier := rapid.SampledFrom(prompts).Draw(t, "earlier")
				tokens := slices.Clone(earlier[:rapid.IntRange(0, len(earlier)).Draw(t, "shared")])
				first := rapid.Uint32Range(0, 3).Draw(t, "first")
				for i := range min(rapid.Uint32Range(1, 40).Draw(t, "added")*uint32(tree.pageTokens), 700) {
					tokens = append(tokens, first+i)
				}
				prompts = append(prompts, tokens)
				batch = append(batch, tree.insert(rapid.SampledFrom([]string{"", "", "x"}).Draw(t, "salt"), tokens)...)
			}
			events, err := translator.translate(batch)
			if err != nil || translator.skipped > 0 {
				t.Fatalf("%d skipped: %v", translator.skipped, err)
			}
			ours.apply(t, events)
			got := map[kv.Hash]bool{}
			for _, hashes := range ours {
				for _, h := range hashes {
					got[h] = true
				}
			}
			if want := tree.blocks(); !maps.Equal(got, want) {
				t.Fatalf("got %d blocks, and not the engine's %d", len(got), len(want))
			}
			if tree.pageTokens < ourBlock && len(translator.pages.table) != len(tree.pages) {
				t.Fatalf("%d pages are remembered of %d", len(translator.pages.table), len(tree.pages))
			}
		}
	})
}

func oneBlock(edit func(*kvevent.Event)) kvevent.Event {
	e := kvevent.Event{Type: kvevent.Stored, Hashes: []uint64{1}, Tokens: make([]uint32, ourBlock), BlockSize: ourBlock}
	edit(&e)
	return e
}

func TestWhatSetsABlockApartChangesItsHash(t *testing.T) {
	seen := map[kv.Hash]string{}
	for name, edit := range map[string]func(*kvevent.Event){
		"plain":              func(*kvevent.Event) {},
		"a salt":             func(e *kvevent.Event) { e.Salt = "x" },
		"an adapter":         func(e *kvevent.Event) { e.LoRAName = "x" },
		"an unnamed adapter": func(e *kvevent.Event) { e.HasLoRAID = true },
		"an image":           func(e *kvevent.Event) { e.Extra = []uint64{1} },
		"another image":      func(e *kvevent.Event) { e.Extra = []uint64{2} },
	} {
		events, _ := newTranslator().translate([]kvevent.Event{oneBlock(edit)})
		hash := events[0].Root.Link(events[0].Digests[0])
		if other, taken := seen[hash]; taken {
			t.Errorf("%s has the hash of %s", name, other)
		}
		seen[hash] = name
	}
}

func TestMediaAreReadWithoutCaseAndOnlyLMCacheExpires(t *testing.T) {
	for medium, want := range map[string]kv.Event{
		"": {Tier: kv.GPU}, "gpu": {Tier: kv.GPU}, "CPU": {Tier: kv.CPU}, "CPU_PINNED": {Tier: kv.CPU},
		"cpu": {Tier: kv.CPU, Expires: true}, "STORAGE": {Tier: kv.Disk}, "Disk": {Tier: kv.Disk},
	} {
		events, _ := newTranslator().translate([]kvevent.Event{oneBlock(func(e *kvevent.Event) { e.Medium, e.Group = medium, -1 })})
		if len(events) != 1 || events[0].Tier != want.Tier || events[0].Expires != want.Expires {
			t.Errorf("%q: got %+v", medium, events)
		}
	}
}

// FuzzTranslate takes two batches as far as a mirror, which must find them well formed and then leave nothing behind.
func FuzzTranslate(f *testing.F) {
	batch := func(form kvevent.Form, events ...kvevent.Event) []byte {
		return kvevent.Encoder{Form: form}.Append(nil, &kvevent.Batch{Events: events})
	}
	removal := kvevent.Event{Type: kvevent.Removed, Hashes: []uint64{1, 16}}
	pages := oneBlock(func(e *kvevent.Event) { e.BlockSize, e.Hashes = 4, []uint64{1, 2, 3, 16} })
	child := oneBlock(func(e *kvevent.Event) { e.Hashes, e.Parent, e.HasParent, e.Medium = []uint64{2}, 1, true, "CPU" })
	state := oneBlock(func(e *kvevent.Event) { e.Group, e.GroupKind = 1, "mamba" })
	wide := oneBlock(func(e *kvevent.Event) { e.BlockSize, e.Tokens, e.Extra = 32, make([]uint32, 32), []uint64{7} })
	f.Add(batch(kvevent.SGLangArrays, pages, child), batch(kvevent.SGLangArrays, removal, pages))
	f.Add(batch(kvevent.VLLMArrays, state, wide, child), batch(kvevent.VLLMArrays, removal, kvevent.Event{Type: kvevent.Cleared}))
	f.Add(batch(kvevent.VLLM, wide), batch(kvevent.SGLang, child, removal))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var decoder kvevent.Decoder
		translator, index := newTranslator(), exact.New()
		mirror := index.NewMirror(0)
		for _, payload := range [][]byte{first, second, first} {
			decoded, err := decoder.Decode(payload)
			if err != nil {
				continue
			}
			events, _ := translator.translate(decoded.Events) // an error comes with none
			for _, e := range events {
				if len(e.Digests) > 0 && (len(e.Digests)%len(e.IDs) != 0 || len(e.Digests) > max(dispatch.BlocksPerTurn, kv.MaxSpan)) ||
					len(e.IDs) > dispatch.BlocksPerTurn {
					t.Fatalf("an event has %d ids and %d digests", len(e.IDs), len(e.Digests))
				}
				switch e.Kind {
				case kv.Stored:
					mirror.Store(0, &e)
				case kv.Removed:
					mirror.Remove(&e)
				case kv.Cleared:
					mirror.Clear()
				}
			}
		}
		if mirror.Reset(false); !index.Empty() {
			t.Error("the tree keeps blocks that no mirror holds")
		}
	})
}

func TestALongStoreOfStateComesInPieces(t *testing.T) {
	state := kvevent.Event{Type: kvevent.Stored, Hashes: make([]uint64, 1000), Group: 1, GroupKind: "sliding_window", Window: 128}
	events, _ := newTranslator().translate([]kvevent.Event{state})
	ids := 0
	for _, e := range events {
		if ids += len(e.IDs); len(e.IDs) > dispatch.BlocksPerTurn || e.StateGroups != 1 {
			t.Fatalf("an event of %d groups would hold the lock for %d blocks", e.StateGroups, len(e.IDs))
		}
	}
	if ids != len(state.Hashes) {
		t.Errorf("got %d ids", ids)
	}
}
