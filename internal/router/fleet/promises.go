package fleet

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/exact"
)

const (
	// eventGrace is how long after its first token a prompt's blocks may take to be announced.
	eventGrace = time.Second
	// A prompt that is not announced adds missWeight to the doubt, and one that is takes 1 off. The mirror is set aside
	// at distrustAt, until the doubt is gone: that is when over a fifth of the prompts go missing.
	missWeight, distrustAt, maxDoubt = 4, 24, 32
	// waryPrompts is how many prompts after the last orphan are kept whole, in case of another.
	waryPrompts = 1024
	// maxSearchedBlocks bounds the search for an orphan's parent.
	maxSearchedBlocks = 1 << 15
)

// promise is a prompt that has been sent to a target, and whose blocks its events have yet to show. Until they do, the
// prompt stays pinned in the approximate index, which speaks for it.
type promise struct {
	open, kept bool
	needless   bool // the mirror has it all already, so no event is to be expected
	ended      bool // its request has
	last       kv.Hash
	blocks     int
	due        time.Duration // 0 until its first token
	removals   uint64        // the stream's count of them when it was made
	prompt     []kv.Hash     // a copy, if the engine may hold a part that the mirror knows nothing of
}

type promises struct {
	due        time.Duration // none is due before
	distrusted bool
	open       []*Work
	wary       int
	doubt      int
}

// Promise awaits the events for work that has just been started.
func (t *Target) Promise(w *Work, prompt *kv.Prompt, mirrored *exact.Depth) {
	s := &t.stream
	blocks := min(prompt.Tokens/t.BlockSize*t.BlockSize/prompt.BlockTokens, len(prompt.Blocks))
	if blocks == 0 {
		return
	}
	w.promise = promise{
		open: true, needless: s.mirror.Match(mirrored)[kv.GPU] >= blocks,
		last: prompt.Blocks[blocks-1], blocks: blocks, removals: s.removals,
	}
	if s.mirror.Joined() && s.promises.wary > 0 && !w.promise.needless {
		s.promises.wary--
		w.promise.prompt = slices.Clone(prompt.Blocks[:blocks])
	}
	s.promises.open = append(s.promises.open, w)
}

// await starts the grace of work that the engine is known to have computed.
func (t *Target) await(now time.Duration, w *Work) {
	if p := &t.stream.promises; w.promise.open && w.promise.due == 0 {
		w.promise.due = now + eventGrace
		if p.due == 0 {
			p.due = w.promise.due
		}
	}
}

// confirm keeps the promises that end among blocks which have just been stored, after depth others.
func (t *Target) confirm(now time.Duration, placed []kv.Hash, depth int) {
	t.closePromises(func(w *Work) bool {
		i := w.promise.blocks - 1 - depth
		if i < 0 || i >= len(placed) || placed[i] != w.promise.last {
			return false
		}
		t.stream.promises.weigh(-1)
		if w.promise.kept = true; w.promise.ended {
			t.Audit(now, w, w.usage)
		}
		return true
	})
}

func (t *Target) expirePromises(now time.Duration) {
	p := &t.stream.promises
	if p.due == 0 || now < p.due {
		return
	}
	p.due = 0
	t.closePromises(func(w *Work) bool {
		due := w.promise.due
		if due > now && (p.due == 0 || due < p.due) {
			p.due = due
		}
		if due == 0 || due > now {
			return false
		}
		if !w.promise.needless {
			p.weigh(missWeight)
		}
		return true
	})
}

func (t *Target) dropPromises() { t.closePromises(func(*Work) bool { return true }) }

// closePromises ends the open promises that over picks, and unpins the prompts of those whose requests have ended.
func (t *Target) closePromises(over func(*Work) bool) {
	open := t.stream.promises.open
	t.stream.promises.open = nil // over may restart the mirror
	t.stream.promises.open = slices.DeleteFunc(open, func(w *Work) bool {
		if !over(w) {
			return false
		}
		if w.promise.ended && !w.promise.needless {
			t.Cache.Release(&w.blocks, true)
		}
		w.promise.open, w.promise.prompt = false, nil
		return true
	})
}

// outlives reports whether work that has ended has to stay pinned for its events.
func (t *Target) outlives(now time.Duration, w *Work, served bool) bool {
	if !w.promise.open {
		return false
	} else if !served {
		t.closePromises(func(other *Work) bool { return other == w })
		return false
	}
	t.await(now, w)
	w.promise.ended = true
	return !w.promise.needless
}

func (p *promises) weigh(doubt int) {
	p.doubt = min(max(p.doubt+doubt, 0), maxDoubt)
	p.distrusted = p.doubt >= distrustAt || p.distrusted && p.doubt > 0
}

// continuedBy returns the prefix that an orphan store continues, if just one of the prompts on their way goes on as it does.
func (p *promises) continuedBy(e *kv.Event) (prefix []kv.Hash) {
	p.wary = waryPrompts
	follows := func(prompt []kv.Hash, i, digest int) bool {
		if e.Chained {
			return prompt[i] == e.Digests[digest]
		}
		return prompt[i] == prompt[i-1].Link(e.Digests[digest])
	}
	searched := 0
	for _, w := range p.open {
		prompt := w.promise.prompt
		if searched += len(prompt); searched > maxSearchedBlocks && searched > len(prompt) {
			break
		}
		for i := 1; i < len(prompt); i++ {
			n := 0
			for n < len(e.Digests) && i+n < len(prompt) && follows(prompt, i+n, n) {
				n++
			}
			switch {
			case n < len(e.Digests) && i+n < len(prompt):
				i += max(n-1, 0) // keeps the search linear in a prompt that repeats itself
			case prefix != nil && prefix[len(prefix)-1] != prompt[i-1]:
				return nil
			default:
				prefix = prompt[:i]
			}
		}
	}
	return prefix
}
