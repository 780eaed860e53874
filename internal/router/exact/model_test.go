package exact

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
)

// chain returns the digests, hashes and engine ids of a prompt whose blocks have the given contents.
func chain(contents []int) (digests, hashes []kv.Hash, ids []uint64) {
	var h kv.Hash
	for _, content := range contents {
		digest := kv.Hash{Hi: kv.Mix(uint64(content)), Lo: kv.Mix(^uint64(content))}
		h = h.Link(digest)
		digests, hashes, ids = append(digests, digest), append(hashes, h), append(ids, kv.Mix(h.Lo))
	}
	return digests, hashes, ids
}

func storeOf(contents []int, from int, tier kv.Tier) *kv.Event {
	digests, _, ids := chain(contents)
	e := &kv.Event{Tier: tier, IDs: ids[from:], Digests: digests[from:], BlockTokens: 16}
	if from > 0 {
		e.Parent, e.HasParent = ids[from-1], true
	}
	return e
}

func match(m *Mirror, contents []int) [tiers]int {
	_, hashes, _ := chain(contents)
	return m.Match(&m.index.Lookup(nil, int(m.slot)+64, hashes)[m.slot])
}

func wholeMirror(x *Index, slot int) *Mirror {
	m := x.NewMirror(slot)
	m.Reset(false)
	return m
}

func checkEmpty(t interface{ Fatalf(string, ...any) }, x *Index) {
	if !x.Empty() || x.Bytes() != 0 {
		t.Fatalf("%d segments with room for %d blocks are left", len(x.starts), x.blocks)
	}
}

var prompts = rapid.SliceOfN(rapid.IntRange(0, 1), 1, 9)

func TestMirrorsEqualAPlainCountOfCopies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := New()
		mirrors := []*Mirror{wholeMirror(x, 0), wholeMirror(x, 1), wholeMirror(x, 2)}
		copies := []map[uint64][tiers]int{{}, {}, {}}
		var seen [][]int
		slots, anyTier := rapid.IntRange(0, 2), rapid.SampledFrom([]kv.Tier{kv.GPU, kv.GPU, kv.CPU, kv.Disk})
		t.Repeat(map[string]func(*rapid.T){
			"store": func(t *rapid.T) {
				slot, contents, tier := slots.Draw(t, "slot"), prompts.Draw(t, "prompt"), anyTier.Draw(t, "tier")
				e := storeOf(contents, rapid.IntRange(0, len(contents)-1).Draw(t, "from"), tier)
				if e.HasParent && copies[slot][e.Parent] == [tiers]int{} || slices.ContainsFunc(e.IDs, func(id uint64) bool { return copies[slot][id][tier] == 7 }) {
					t.Skip()
				}
				if _, _, result := mirrors[slot].Store(0, e); result != Placed {
					t.Fatalf("result %d", result)
				}
				for _, id := range e.IDs {
					n := copies[slot][id]
					n[tier]++
					copies[slot][id] = n
				}
				seen = append(seen, contents)
			},
			"remove": func(t *rapid.T) {
				if len(seen) == 0 {
					t.Skip()
				}
				slot, tier := slots.Draw(t, "slot"), anyTier.Draw(t, "tier")
				_, _, ids := chain(rapid.SampledFrom(seen).Draw(t, "prompt"))
				ids = ids[rapid.IntRange(0, len(ids)-1).Draw(t, "from"):]
				ids = ids[:rapid.IntRange(1, len(ids)).Draw(t, "count")]
				mirrors[slot].Remove(&kv.Event{Tier: tier, IDs: ids})
				for _, id := range ids {
					n := copies[slot][id]
					n[tier] = max(n[tier]-1, 0)
					copies[slot][id] = n
				}
			},
			"forget what has gone": func(t *rapid.T) { flush(mirrors[slots.Draw(t, "slot")]) },
			"clear": func(t *rapid.T) {
				slot := slots.Draw(t, "slot")
				mirrors[slot].Clear()
				for id, n := range copies[slot] {
					n[kv.GPU] = 0
					copies[slot][id] = n
				}
			},
			"": func(t *rapid.T) {
				for slot, m := range mirrors {
					var held [tiers]int
					for _, n := range copies[slot] {
						for tier := range tiers {
							held[tier] += min(n[tier], 1)
						}
					}
					if m.Blocks() != held {
						t.Fatalf("mirror %d has %v blocks, want %v", slot, m.Blocks(), held)
					}
					for _, contents := range seen {
						var want [tiers]int
						_, _, ids := chain(contents)
						for tier := range tiers {
							for n := &want[tier]; *n < len(ids); *n++ {
								if held := copies[slot][ids[*n]]; slices.Max(held[:tier+1]) == 0 {
									break
								}
							}
						}
						if got := match(m, contents); got != want {
							t.Fatalf("mirror %d has %v of %v, want %v", slot, got, contents, want)
						}
					}
				}
			},
		})
		for _, m := range mirrors {
			removeAll(m)
		}
		checkEmpty(t, x)
	})
}

// flush does at once what later removals would do to the ids that have gone.
func flush(m *Mirror) {
	for id, e := range m.ids.all() {
		if e.gone() {
			m.ids.delete(id)
			m.forget(e)
		}
	}
}

func removeAll(m *Mirror) {
	for id := range m.ids.all() {
		for l := range named {
			for e, _ := m.ids.get(id); e.copies(l) > 0; e, _ = m.ids.get(id) {
				m.remove(id, l)
			}
		}
	}
	flush(m)
}

// Events that no engine would send: ids that change their meaning, mixed spans, anchors and state anywhere.
func TestNoEventsCorruptAnotherMirrorOrLeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := New()
		sound, wild := wholeMirror(x, 0), x.NewMirror(1)
		kept := prompts.Draw(t, "kept")
		sound.Store(0, storeOf(kept, 0, kv.GPU))
		ids := rapid.Uint64Range(0, 6)
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			digests, hashes, _ := chain(prompts.Draw(t, "prompt"))
			e := &kv.Event{
				Tier: kv.Tier(rapid.IntRange(0, 2).Draw(t, "tier")), IDs: rapid.SliceOfN(ids, 1, 3).Draw(t, "ids"), BlockTokens: 16,
				Parent: ids.Draw(t, "parent"), HasParent: rapid.Bool().Draw(t, "has parent"), Expires: rapid.Bool().Draw(t, "expires"),
			}
			switch rapid.IntRange(0, 9).Draw(t, "what") {
			case 0:
				wild.Adopt(e.Parent, hashes)
			case 1:
				e.StateGroups, e.StateTokens = 1, 32
				wild.Store(0, e)
			case 2, 3:
				wild.Remove(e)
			case 4:
				flush(wild)
			case 5:
				wild.Store(0, e)
			case 6:
				wild.Expire(time.Hour, 2)
			default:
				e.Digests = digests[:len(digests)/len(e.IDs)*len(e.IDs)]
				wild.Store(0, e)
			}
			if got := match(sound, kept); got[kv.GPU] != len(kept) {
				t.Fatalf("the other mirror has %v of %d blocks", got, len(kept))
			}
			if n := match(wild, kept)[kv.GPU]; n > len(kept) || wild.Resumable(n) > n {
				t.Fatalf("%d blocks of %d", n, len(kept))
			}
		}
		if rapid.Bool().Draw(t, "reset") {
			wild.Reset(false)
		}
		removeAll(wild)
		if removeAll(sound); wild.Blocks() != [tiers]int{} {
			t.Fatalf("%v blocks are left", wild.Blocks())
		}
		checkEmpty(t, x)
	})
}

func count(n int) []int {
	contents := make([]int, n)
	for i := range contents {
		contents[i] = i
	}
	return contents
}

func TestMemoryFollowsWhatIsHeld(t *testing.T) {
	x := New()
	m, long := wholeMirror(x, 0), count(3*maxSegmentBlocks)
	m.Store(0, storeOf(long, 0, kv.GPU))
	m.offloads = true
	if got := match(m, long)[kv.GPU]; got != len(long) {
		t.Fatalf("%d blocks of a prompt that spans segments", got)
	}
	_, _, ids := chain(long)
	slices.Reverse(ids)
	m.Remove(&kv.Event{IDs: ids[:len(ids)-10]})
	if match(m, long)[kv.GPU] != 10 || m.ids.size != 10+rememberedIDs || x.blocks > maxSegmentBlocks {
		t.Errorf("%d ids and room for %d blocks", m.ids.size, x.blocks)
	}
}

func TestAnAdoptedBlockVouchesForItsPrefixUntilItGoes(t *testing.T) {
	x := New()
	wholeMirror(x, 1).Store(0, storeOf([]int{0, 1, 2, 77}, 0, kv.GPU))
	m, prompt := x.NewMirror(0), count(8)
	e := storeOf(prompt, 6, kv.GPU)
	if _, _, result := m.Store(0, e); result != Orphan {
		t.Fatalf("result %d", result)
	}
	_, hashes, ids := chain(prompt)
	m.Adopt(e.Parent, hashes[:6])
	m.Store(0, e)
	if own, sibling := match(m, prompt)[kv.GPU], match(m, []int{0, 1, 2, 77})[kv.GPU]; own != 8 || sibling != 3 {
		t.Errorf("%d blocks of the prompt, and %d of another with its start", own, sibling)
	}
	if m.Remove(&kv.Event{IDs: ids[5:]}); match(m, prompt)[kv.GPU] != 0 {
		t.Error("the prefix outlived its anchor")
	}
}

func TestAHybridModelResumesOnlyWhereItHasItsState(t *testing.T) {
	prompt := count(10)
	_, _, ids := chain(prompt)
	for name, c := range map[string]struct {
		groups, tokens int
		states         []uint64
		want           int
	}{
		"a state at the fourth block": {1, 1, ids[3:4], 4},
		"no state":                    {1, 1, nil, 0},
		"one group of two":            {2, 1, []uint64{ids[3], ids[3], ids[8]}, 4},
		"a whole window":              {1, 47, ids[6:9], 9},
		"a window with a hole":        {1, 47, []uint64{ids[0], ids[1], ids[6], ids[8]}, 2},
	} {
		m := wholeMirror(New(), 0)
		m.Store(0, storeOf(prompt[:5], 0, kv.GPU))
		m.Store(0, storeOf([]int{0, 1, 2, 3, 4, 99}, 5, kv.GPU)) // so that the prompt forks
		m.Store(0, storeOf(prompt, 5, kv.GPU))
		m.Store(0, &kv.Event{IDs: c.states, StateGroups: c.groups, StateTokens: c.tokens})
		if got := m.Resumable(match(m, prompt)[kv.GPU]); got != c.want {
			t.Errorf("%s: %d blocks, want %d", name, got, c.want)
		}
	}
}

func TestBlocksThatAreNeverRemovedExpire(t *testing.T) {
	m, prompt := wholeMirror(New(), 0), count(32)
	e := storeOf(prompt, 0, kv.CPU)
	e.IDs, e.Expires = []uint64{1, 2}, true
	m.Store(0, e)
	if m.Expire(unannouncedLife-1, 9); match(m, prompt[:20]) != [tiers]int{0, 20, 20} {
		t.Fatalf("%v", match(m, prompt[:20]))
	}
	if m.Expire(unannouncedLife, 9); match(m, prompt) != [tiers]int{} {
		t.Errorf("%v", match(m, prompt))
	}
}
