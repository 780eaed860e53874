package fleet

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/index"
)

// An engine's cache can be emptied with no sign in its metrics: by a reset, or by sleep. What shows it is that hits
// which the index promised do not come.
const (
	// minAuditedTokens is the smallest promise that is checked.
	minAuditedTokens = 128
	// missesToForget is how many broken promises it takes, with none as old kept in between.
	missesToForget = 3
	// forgetEvery bounds the harm where the index is merely too hopeful, as it is for hybrid models. It doubles for as
	// long as forgetting does not help.
	forgetEvery, forgetEveryAtMost = time.Second, 10 * time.Minute
	// maxPendingClaims bounds the claims that wait for a report.
	maxPendingClaims = 8
)

// claim is what the index promised one request.
type claim struct {
	tokens int         // 0 if nothing is to be checked
	used   index.Stamp // when the promised blocks had last been used
	made   index.Stamp
	hits   float64       // the engine's count of them before
	ended  time.Duration // when the request did
}

type audit struct {
	misses  int
	before  index.Stamp // of the first miss; what was last used before it is in doubt
	pending []claim

	forgotAt, pause time.Duration
	forgotten       int
}

// Usage is an engine's account of one prompt.
type Usage struct {
	PromptTokens int // 0 if it gave none
	CachedTokens int
	HasCached    bool
	OutputTokens int // 0 if not known
}

// Audit checks the prediction for work that the engine has computed, against its usage or else against its next report.
func (t *Target) Audit(now time.Duration, w *Work, usage Usage) {
	c := w.claim
	switch p := &w.promise; {
	case c.tokens < minAuditedTokens:
	case p.open && !p.kept:
		w.usage = usage // until its events have come
	case p.blocks > 0 && !t.stream.promises.distrusted && (!p.kept || p.removals != t.stream.removals):
		// An engine that announces removals meanwhile explains its own misses. One that was emptied has none to make.
	case usage.HasCached && usage.PromptTokens > 0:
		// Content keys count tokens by estimate, so shares are compared. For those, only a gross miss is one.
		promised, served := float64(c.tokens)/float64(w.promptTokens), float64(usage.CachedTokens)/float64(usage.PromptTokens)
		missed := served < promised/2
		if w.exact && usage.PromptTokens == w.promptTokens {
			missed = c.tokens-usage.CachedTokens >= max(minAuditedTokens, 2*t.BlockSize, c.tokens/16)
		}
		t.settle(now, c, missed)
	case c.hits > 0 && len(t.audit.pending) < maxPendingClaims: // a counter that has never moved may not work
		c.ended = now
		t.audit.pending = append(t.audit.pending, c)
	}
}

// auditByCounter settles claims by the hits of all requests together, which can only prove a miss.
func (t *Target) auditByCounter(now time.Duration) {
	for a := &t.audit; len(a.pending) > 0 && a.pending[0].ended < t.loadAt; {
		c := a.pending[0]
		a.pending = slices.Delete(a.pending, 0, 1)
		t.settle(now, c, t.load.PrefixHits-c.hits < float64(c.tokens)/2)
	}
}

func (t *Target) settle(now time.Duration, c claim, missed bool) {
	a := &t.audit
	switch {
	case a.misses > 0 && c.used > a.before, c.used <= t.Cache.Forgotten():
		return // it says nothing of the blocks in doubt
	case !missed:
		a.misses = 0
		return
	case !t.Cache.Young(c.used, c.made):
		return // eviction explains it, since the index counts neither answers nor others' prompts
	case a.misses == 0:
		a.before = c.made
	}
	if a.misses++; a.misses < missesToForget {
		return
	}
	a.misses = 0
	if since := now - a.forgotAt; since >= a.pause {
		if since > 4*a.pause {
			a.pause = 0
		}
		a.forgotAt, a.pause = now, min(max(2*a.pause, forgetEvery), forgetEveryAtMost)
		a.forgotten++
		t.Cache.ForgetUpTo(a.before)
		t.Outlines.ForgetUpTo(t.Outlines.Now())
		t.doubtMirror()
	}
}

// Resets counts the times that misses have shown the target's cache to have been emptied.
func (t *Target) Resets() int { return t.audit.forgotten }
