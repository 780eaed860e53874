package fleet

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/index"
)

// Work is one request's stay on a target.
type Work struct {
	Price     time.Duration // of its prefill
	Tokens    int           // that it has to compute
	Stream    bool
	MaxOutput int  // 0 if not known
	Trivial   bool // the engine does not run its model for it
	Remote    bool // another target computes its prompt

	sent, ahead          time.Duration // when it was sent, and the price of what was queued then
	answered             bool
	queued               bool
	serial               uint32 // in its gateway's Window
	guest                bool   // another gateway sent it
	awaiting             bool   // it is Remote, and that prefill has not ended
	prev, next           *Work  // among the target's prefills
	olderOwed, newerOwed *Work
	blocks, outline      index.Pin

	promptTokens int
	exact        bool
	claim        claim
	usage        Usage
	promise      promise
}

// Answered reports whether the engine has produced output for the work.
func (w *Work) Answered() bool { return w.answered }

// Sent returns when the target was given the work.
func (w *Work) Sent() time.Duration { return w.sent }

// Start books work on the target, and records its prompt as the serial-th of its model. cached is how much of that the
// index had promised. The caller must End it once.
func (t *Target) Start(now time.Duration, w *Work, prompt *kv.Prompt, cached int, serial uint64) {
	links := prompt.Outline.Own
	w.blocks = t.Cache.Record(prompt.Blocks, prompt.BlockTokens, serial)
	if used, ok := w.blocks.Reused(); ok && !w.Remote { // an engine counts what it was sent as cached
		w.promptTokens, w.exact = prompt.Tokens, prompt.Exact
		w.claim = claim{tokens: cached, used: used, made: t.Cache.Now(), hits: t.load.PrefixHits}
	}
	w.outline = t.Outlines.Record(links, 1+prompt.Tokens/max(len(links), 1), serial)
	w.ahead, _ = t.Queued(now)
	w.sent, w.serial, t.startedAt = now, t.window.open(), now
	if w.awaiting = w.Remote; !w.Remote {
		t.prefills.insert(w)
		t.busyUntil = max(t.busyUntil, now) + w.Price
	}
	t.peak.recent(now, t.InFlight())
	t.inFlight++
	t.Replica.inFlight++
	t.unanswered++
	if w.Stream {
		t.pending++
		t.Replica.pending++
	}
	if w.awaiting {
		t.Replica.awaiting++
	} else if !w.Trivial {
		t.Replica.owed.add(w)
	}
}

// HandOver notes that the prompt of Remote work has been computed, so that the target owes its output from now on.
func (t *Target) HandOver(now time.Duration, w *Work) {
	if w.awaiting {
		w.awaiting, w.sent = false, now
		t.Replica.awaiting--
		t.Replica.owed.add(w)
	}
}

// FirstToken notes a stream's first event, or the head of a whole answer. Later calls do nothing.
func (t *Target) FirstToken(now time.Duration, w *Work) {
	if w.answered {
		return
	}
	t.Drain(now)
	if w.Stream && !w.Remote {
		busy := now - max(w.sent, t.prefills.since)
		cleared := w.Price + t.finishUnseenBefore(now, w)
		t.speed.Observe(cost.Sample{TTFT: now - w.sent, Own: w.Price, Ahead: w.ahead, Busy: busy, Cleared: cleared, Tokens: w.Tokens})
		t.observedAt = now
	}
	if w.answered = true; !w.Trivial {
		t.Replica.Produced(now)
	}
	t.await(now, w)
	t.finishPrefill(now, w)
	t.stopWaiting(now, w)
}

// End takes work off the target, however it went. Unless its prompt was computed, its record is taken back. served
// says that the engine has shown as much.
func (t *Target) End(now time.Duration, w *Work, computed, served bool) {
	if t.Drain(now); !w.answered {
		t.busyUntil -= w.Price
		t.stopWaiting(now, w)
	}
	if !t.outlives(now, w, served) {
		t.Cache.Release(&w.blocks, computed)
	}
	t.Outlines.Release(&w.outline, computed)
	t.peak.recent(now, t.InFlight())
	t.window.Open &^= t.window.bit(w.serial)
	t.inFlight--
	t.Replica.inFlight--
}

func (t *Target) stopWaiting(now time.Duration, w *Work) {
	t.prefills.remove(now, w)
	if w.Stream {
		t.pending--
		t.Replica.pending--
	}
	if w.awaiting {
		w.awaiting = false
		t.Replica.awaiting--
	} else if !w.Trivial {
		t.Replica.owed.remove(w)
	}
	if t.unanswered--; t.unanswered == 0 {
		t.busyUntil = 0
	}
}
