package kvevents

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

// maxGroups bounds the cache groups of one engine.
const maxGroups = 64

// groups is what is known of an engine's cache groups. Each announces the same ids, and evicts by itself. A removal names
// only the group's number, so its kind is learned from its stores.
type groups struct {
	roles      [maxGroups]role
	windows    [maxGroups]int // the tokens for which a group of state needs it
	states     int            // the groups of state
	hasPrimary bool
}

type role uint8

const (
	unseen  role = iota
	primary      // the first with full attention, which stands for all of those
	state
	ignored
)

// translator turns one rank's events into the router's.
type translator struct {
	keying catalog.Keying
	groups groups
	pages  pages

	skipped         uint64 // in the last batch
	unnamedAdapters bool

	out, later []kv.Event
	digests    []kv.Hash
	removed    []uint64
}

// translate returns events that last until the next call, and no longer than those given.
func (t *translator) translate(events []kvevent.Event) ([]kv.Event, error) {
	t.out, t.later, t.digests, t.pages.ids, t.skipped = t.out[:0], t.later[:0], t.digests[:0], t.pages.ids[:0], 0
	t.removed = t.removed[:0]
	for i := range events {
		e := &events[i]
		tier, known := tierOf(e.Medium)
		if e.Type == kvevent.Cleared {
			t.emitLater()
			t.out, t.pages.table = append(t.out, kv.Event{Kind: kv.Cleared}), nil
			continue
		} else if e.Type == kvevent.Unknown || !known || e.Remote || e.Group >= maxGroups || e.Owner != "" && tier != kv.Disk {
			t.skipped++
			continue
		}
		event := kv.Event{Kind: kv.Stored, Tier: tier, IDs: e.Hashes}
		if e.Type == kvevent.Removed {
			event.Kind = kv.Removed
		}
		switch role := t.groups.roleOf(e, tier); {
		case role == state && tier == kv.GPU:
			// Only the primary group's store says what an id stands for, and it may come second.
			event.StateGroups, event.StateTokens = t.groups.states, t.groups.windows[e.Group]
			t.later = append(t.later, event)
		case role != primary:
		case e.Type == kvevent.Removed:
			event.IDs = t.pages.remove(e.Hashes)
			t.emitRemoval(event)
		default:
			if err := t.store(event, e); err != nil {
				return nil, err
			}
		}
	}
	t.emitLater()
	return t.out, nil
}

func (t *translator) emitLater() {
	for _, e := range t.later {
		t.emit(e)
	}
	t.later = t.later[:0]
}

func tierOf(medium string) (tier kv.Tier, known bool) {
	if medium == "GPU" {
		return kv.GPU, true
	}
	switch strings.ToLower(medium) {
	case "", "gpu":
		return kv.GPU, true
	case "cpu", "cpu_pinned":
		return kv.CPU, true
	case "storage", "disk", "external", "fs", "file", "obj", "object":
		return kv.Disk, true
	}
	return 0, false
}

func (g *groups) roleOf(e *kvevent.Event, tier kv.Tier) role {
	if e.Group < 0 {
		return primary
	}
	r := &g.roles[e.Group]
	if *r != unseen || e.Type != kvevent.Stored || tier != kv.GPU {
		return *r
	}
	switch *r = ignored; e.GroupKind {
	case "", "full_attention", "mla_attention", "sink_full_attention":
		if !g.hasPrimary && describes(e) {
			*r, g.hasPrimary = primary, true
		} else if !g.hasPrimary {
			*r = unseen
		}
	case "sliding_window", "sliding_window_mla", "chunked_local_attention", "mamba":
		*r, g.windows[e.Group] = state, max(e.Window-1, 1)
		g.states++
	}
	return *r
}

// describes reports whether a store gives the tokens of each of its blocks.
func describes(e *kvevent.Event) bool {
	return e.BlockSize > 0 && len(e.Hashes) > 0 && len(e.Tokens)/e.BlockSize == len(e.Hashes) && len(e.Tokens)%e.BlockSize == 0
}

func (t *translator) store(event kv.Event, e *kvevent.Event) error {
	size := t.keying.BlockTokens
	if fits := describes(e) && (e.BlockSize%size == 0 || size%e.BlockSize == 0); !fits || e.BlockSize/size > kv.MaxSpan {
		if event.Tier == kv.GPU {
			t.skipped++
		} else {
			t.emit(event) // by their ids alone
		}
		return nil
	}
	event.Parent, event.HasParent, event.BlockTokens = e.Parent, e.HasParent, size
	// LMCache, which writes its medium so, never tells of a removal.
	event.Expires = e.Medium == "cpu"
	adapter := e.LoRAName
	if adapter == "" && e.HasLoRAID {
		adapter, t.unnamedAdapters = "\x00"+strconv.FormatInt(e.LoRAID, 10), true
	}
	if !e.HasParent {
		event.Root = kv.Root(t.keying.Model, adapter, e.Salt)
	}
	if e.BlockSize < size {
		if len(t.pages.table)+len(e.Hashes) > maxPages {
			return fmt.Errorf("the engine holds over %d pages of %d tokens: start it with larger ones", maxPages, e.BlockSize)
		}
		t.digests = t.pages.store(t.digests, &event, e)
	} else {
		start := len(t.digests)
		t.digests = kv.AppendDigests(t.digests, e.Tokens, size)
		event.Digests = t.digests[start:]
		// An image's tokens are the same placeholders for any image.
		for i, extra := range e.Extra[:min(len(e.Extra), len(e.Hashes))] {
			event.Digests[i*(e.BlockSize/size)].Hi ^= extra
		}
	}
	t.emit(event)
	return nil
}

// emitRemoval joins a removal to the one before it, since vLLM sends one for each block.
func (t *translator) emitRemoval(e kv.Event) {
	if len(e.IDs) == 0 {
		return
	}
	t.removed = append(t.removed, e.IDs...)
	if n := len(t.out); n > 0 {
		last := &t.out[n-1]
		if size := len(last.IDs) + len(e.IDs); last.Kind == kv.Removed && last.Tier == e.Tier && last.StateGroups == 0 && size <= dispatch.BlocksPerTurn {
			last.IDs = t.removed[len(t.removed)-size:]
			return
		}
	}
	t.emit(e)
}

// emit adds an event, in pieces that the router can take without keeping requests waiting.
func (t *translator) emit(e kv.Event) {
	for len(e.IDs) > 0 {
		span := len(e.Digests) / len(e.IDs)
		n := min(len(e.IDs), max(dispatch.BlocksPerTurn/max(span, 1), 1))
		piece := e
		piece.IDs, piece.Digests = e.IDs[:n], e.Digests[:n*span]
		t.out = append(t.out, piece)
		e.Parent, e.HasParent, e.IDs, e.Digests = e.IDs[n-1], true, e.IDs[n:], e.Digests[n*span:]
	}
}
