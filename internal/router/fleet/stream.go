package fleet

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/exact"
	"github.com/inferrail/inferrail/internal/router/index"
)

// Stream is news about a target's stream of cache events.
type Stream uint8

// What can happen to a stream.
const (
	// StreamWhole starts one anew, from an empty cache.
	StreamWhole Stream = iota
	// StreamJoined starts one anew, from the middle.
	StreamJoined
	// StreamBehind says that events are missing for now. The mirror is kept, but not used.
	StreamBehind
	// StreamCaughtUp says that they have all been applied after all.
	StreamCaughtUp
	// StreamEnded drops the mirror.
	StreamEnded
)

// View says what a target's predictions rest on. All but Exact are the approximate index, for the reason given.
type View string

// The views.
const (
	Exact    View = "exact"
	NoEvents View = "no_events"
	Behind   View = "behind"
	// Learning lasts from joining a stream until the engine has stored a whole cache's worth. By then what it held before
	// has been evicted, or is in use and has been adopted.
	Learning View = "learning"
	// Unconfirmed says that the prompts sent there do not turn up in its events.
	Unconfirmed View = "unconfirmed"
)

// expiriesPerCall bounds the work of one call on blocks that time out.
const expiriesPerCall = 256

type stream struct {
	mirror            *exact.Mirror
	following, behind bool
	promises          promises

	since     time.Duration // it began
	learned   int           // tokens stored since
	blockSize int           // if it has been seen to be larger than ours; a hybrid model's metrics may not say so
	removals  uint64
	orphans   uint64
}

// Follow applies news about the target's stream.
func (t *Target) Follow(now time.Duration, news Stream) {
	s := &t.stream
	if s.behind = news == StreamBehind; news == StreamBehind || news == StreamCaughtUp {
		t.dropPromises()
		s.promises.doubt, s.promises.distrusted = 0, false // the missing events explain the prompts that did not turn up
		return
	}
	t.restartMirror(news != StreamWhole)
	s.following, s.since, s.blockSize = news != StreamEnded, now, 0
}

func (t *Target) restartMirror(joined bool) {
	t.dropPromises()
	t.stream.mirror.Reset(joined)
	t.stream.learned, t.stream.promises = 0, promises{wary: waryPrompts}
}

// doubtMirror drops what the mirror holds, because the engine has shown by other means that it lost its cache.
func (t *Target) doubtMirror() {
	if t.stream.mirror.Blocks() != [len(kv.Match{})]int{} {
		t.restartMirror(true)
	}
}

// View returns what the target's predictions rest on.
func (t *Target) View() View {
	switch s := &t.stream; {
	case !s.following:
		return NoEvents
	case s.behind:
		return Behind
	case s.promises.distrusted:
		return Unconfirmed
	case t.learning():
		return Learning
	}
	return Exact
}

func (t *Target) learning() bool {
	return t.stream.mirror.Joined() && t.stream.learned < t.Cache.CapacityTokens()
}

// Mirrors reports whether the target's events can say anything of a prompt.
func (t *Target) Mirrors(prompt *kv.Prompt) bool {
	s := &t.stream
	return s.following && !s.behind && prompt.Exact && (s.mirror.BlockTokens() == prompt.BlockTokens || s.mirror.BlockTokens() == 0)
}

// Apply takes the target's next events. It reports false if one of them made no sense, which restarts the mirror.
func (t *Target) Apply(now time.Duration, events []kv.Event) (sound bool) {
	s := &t.stream
	if !s.following {
		return true
	}
	sound = true
	for i := range events {
		switch e := &events[i]; e.Kind {
		case kv.Stored:
			if !t.store(now, e) {
				t.restartMirror(true)
				sound = false
			}
		case kv.Removed:
			s.mirror.Remove(e)
			s.removals++
		case kv.Cleared:
			s.mirror.Clear()
			t.Cache.ForgetUpTo(t.Cache.Now())
			t.Outlines.ForgetUpTo(t.Outlines.Now())
			s.removals++
		}
	}
	t.Expire(now)
	return sound
}

// Expire lets time pass for what the target's stream has left open.
func (t *Target) Expire(now time.Duration) {
	t.stream.mirror.Expire(now, expiriesPerCall)
	t.expirePromises(now)
}

func (t *Target) store(now time.Duration, e *kv.Event) bool {
	s, onGPU := &t.stream, e.Tier == kv.GPU && e.StateGroups == 0
	placed, depth, result := s.mirror.Store(now, e)
	if result == exact.Orphan && onGPU {
		if prefix := s.promises.continuedBy(e); prefix != nil && s.mirror.Joined() {
			s.mirror.Adopt(e.Parent, prefix)
			placed, depth, result = s.mirror.Store(now, e)
		} else {
			s.orphans++
		}
	}
	if onGPU {
		if len(e.Digests) > len(e.IDs) && result != exact.Overflow {
			s.blockSize = len(e.Digests) / len(e.IDs) * e.BlockTokens
			t.BlockSize = s.blockSize
		}
		s.learned += len(e.Digests) * e.BlockTokens
		t.confirm(now, placed, depth)
	}
	return result != exact.Overflow
}

// Predict sets match to the tokens of the prompt last looked up that the engine would not compute, by the tier that they
// are in. The target must mirror the prompt.
func (t *Target) Predict(match *kv.Match, prompt *kv.Prompt, recorded index.Depth, mirrored *exact.Depth) {
	s, size := &t.stream, prompt.BlockTokens
	if s.promises.distrusted {
		*match = kv.Match{kv.GPU: t.Reusable(int(recorded.Held)*size, prompt.Tokens)}
		return
	}
	// A prompt that is on its way will be there by this one's turn, though no event can say so yet.
	promised := recorded.Pinned
	if t.learning() {
		promised = recorded.Held
	}
	blocks := s.mirror.Match(mirrored)
	if match[kv.GPU] = t.Reusable(int(promised)*size, prompt.Tokens); blocks[kv.GPU] > int(promised) {
		onGPU := t.Reusable(blocks[kv.GPU]*size, prompt.Tokens)
		if resumable := s.mirror.Resumable(onGPU / size); resumable < onGPU/size {
			onGPU = resumable * size
		}
		match[kv.GPU] = max(match[kv.GPU], onGPU)
	}
	for tier := kv.CPU; tier <= kv.Disk; tier++ {
		if match[tier] = match[tier-1]; blocks[tier]*size > match[tier] {
			match[tier] = max(match[tier], t.Reusable(blocks[tier]*size, prompt.Tokens))
		}
	}
}

// Holdings is what the indexes have of a target's cache.
type Holdings struct {
	Rank                      int
	View                      View
	BlockSize, CapacityTokens int
	RecordedTokens            int      // by the approximate index
	MirroredTokens            kv.Match // in each tier by itself
	MirroredBlocks            int      // over all tiers
	MirrorBytes               int
	Orphans                   uint64 // stores that continued an unknown block
	Resets                    int    // restarts, and caches that were found emptied
}

// Entries counts the blocks in both indexes.
func (h Holdings) Entries() int {
	return h.RecordedTokens/max(h.BlockSize, DefaultBlockSize) + h.MirroredBlocks
}

// Holdings sums up the target's part of the indexes.
func (t *Target) Holdings() Holdings {
	m := t.stream.mirror
	h := Holdings{
		Rank: t.Rank, View: t.View(), BlockSize: t.BlockSize, CapacityTokens: t.Cache.CapacityTokens(),
		RecordedTokens: t.Cache.HeldTokens(), MirrorBytes: m.Bytes(), Orphans: t.stream.orphans, Resets: t.restarts + t.Resets(),
	}
	for tier, blocks := range m.Blocks() {
		h.MirroredTokens[tier] = blocks * m.BlockTokens()
		h.MirroredBlocks += blocks
	}
	return h
}
