package fleet

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/exact"
	"github.com/inferrail/inferrail/internal/router/index"
)

// DefaultBlockSize is assumed until an engine reports its own.
const DefaultBlockSize = 16

// Target is the unit of routing: one KV cache and one scheduler.
type Target struct {
	// Every decision reads these fields of every target, and the first few of prefills, load, speed and stream. In a large
	// fleet its time is that of fetching them, so they lie together.
	Replica     *Replica
	Cache       *index.Cache
	Key         uint64 // stands for the target in hashes; the same in every gateway
	BlockSize   int
	inFlight    int
	outside     int
	busyUntil   time.Duration // when the work sent so far would end if it ran at its price
	loadExpires time.Duration
	observedAt  time.Duration // of speed's latest sample
	startedAt   time.Duration // when this gateway last sent it work
	peers       Tally
	prefills    prefills
	load        Load
	stream      stream
	speed       cost.Speed

	Rank                    int
	Outlines                *index.Cache // the same prompts by outline, apart so that they take no room from the blocks
	pending                 int          // streams with no first event yet
	unanswered              int          // requests with no first byte yet, streamed or not
	window                  Window
	loadAt                  time.Duration
	reported, capacityKnown bool
	peak                    peak
	audit                   audit
	restarts                int
}

// Indexes are the trees that all targets share. A target has the same slot in each.
type Indexes struct {
	Blocks, Outlines *index.Index
	Mirrors          *exact.Index
}

// SetRanks gives the replica a target for each of n data-parallel ranks, with a cache of defaultBlocks until a better
// figure is known. It returns those that it had to make.
func (r *Replica) SetRanks(n int, x Indexes, defaultBlocks int) (made []*Target) {
	for _, t := range r.Targets {
		t.forget() // the engine has restarted, or was taken for one cache
	}
	for len(r.ranks) < n {
		t := &Target{Replica: r, Rank: len(r.ranks), BlockSize: DefaultBlockSize, capacityKnown: r.KVCapacityBlocks > 0}
		t.Key = kv.Root(r.ID).Lo + uint64(t.Rank)
		t.Cache, t.Outlines = x.Blocks.NewCache(0), x.Outlines.NewCache(0)
		t.stream.mirror = x.Mirrors.NewMirror(t.Cache.Slot())
		if t.capacityKnown {
			defaultBlocks = r.KVCapacityBlocks / n
		}
		t.resize(defaultBlocks * t.BlockSize)
		r.ranks, made = append(r.ranks, t), append(made, t)
	}
	r.Targets = r.ranks[:n]
	return made
}

// Rank returns the target of a rank that the replica has or once had, and otherwise nil.
func (r *Replica) Rank(rank int) *Target {
	if rank >= len(r.ranks) || r.removed {
		return nil
	}
	return r.ranks[rank]
}

// ShownRank is the target's rank, or -1 if its replica has no other.
func (t *Target) ShownRank() int {
	if len(t.Replica.Targets) == 1 {
		return -1
	}
	return t.Rank
}

func (t *Target) resize(capacityTokens int) {
	t.Cache.Resize(capacityTokens)
	t.Outlines.Resize(capacityTokens)
}

// forget drops what the approximate index has of the target.
func (t *Target) forget() {
	if t.Cache.HeldTokens() > 0 {
		t.restarts++
	}
	t.Cache.Clear()
	t.Outlines.Clear()
	t.audit.misses, t.audit.pending = 0, nil
}

// Reusable returns how many of a prompt's matched tokens the engine would skip: whole blocks only, and never the last
// token, whose output it needs.
func (t *Target) Reusable(matched, promptTokens int) int {
	if matched == 0 || t.load.PrefixCachingOff {
		return 0
	}
	matched = min(matched, max(promptTokens-1, 0))
	if size := t.BlockSize; size&(size-1) == 0 {
		return matched &^ (size - 1) // spares a division for each target of each decision
	}
	return matched - matched%t.BlockSize
}

// Pace is the real time that the target has been seen to take for a priced second of prefill. It is 0 if unknown, as it
// is again after a quiet spell, so that a target which once looked slow gets another try.
func (t *Target) Pace(now time.Duration) float64 {
	const trustedFor = time.Minute
	if now-t.observedAt > trustedFor {
		return 0
	}
	return t.speed.Pace()
}

// InFlight counts the requests that hold a lease on the target, from this gateway or another.
func (t *Target) InFlight() int { return t.inFlight + t.peers.InFlight }

// Backlog is the prefill queued on the target if everything runs at its price, and nothing once every request has
// been answered.
func (t *Target) Backlog(now time.Duration) time.Duration {
	return max(t.busyUntil-now, 0) + t.prefills.guestPrice
}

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
