package simserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Fault is a way to misbehave, or several joined with |. None of them affects a route that it does not name.
type Fault uint32

// The faults. "Requests" are those that run the model.
const (
	SlowHealth    Fault = 1 << iota // /health answers after FaultSizes.HealthDelay
	HangingHealth                   // /health does not answer
	FailingHealth                   // /health is a 503

	NoTokens      // the engine takes no further step: requests queue, streams get their head, running ones stall
	KeepAliveOnly // NoTokens, with a comment on each stream every FaultSizes.CommentInterval
	InstantError  // requests get a 500
	RateLimited   // requests get a 429
	Overloaded    // requests get a 503
	ResetReused   // a request on a connection that has been used before gets a TCP reset

	StreamError     // a stream gets a 200 and then an error in place of its first token; other requests get a 500
	LateStreamError // a stream gets an error in place of any later token
	CutMidEvent     // a connection is dropped halfway through any later token's event, or through a whole answer

	LethalPrompt // a request that holds LethalText switches Dead on
	Dead         // requests fail, those under way included, and /health is a 503

	NoMetrics      // /metrics is a 404
	SlowMetrics    // /metrics answers after FaultSizes.MetricsDelay
	LargeMetrics   // /metrics is padded to FaultSizes.MetricsBytes
	OldMetricNames // /metrics has the names that vLLM used until 2025
	NoModels       // /v1/models lists nothing

	// SilentCacheReset empties the cache each time that it is enabled, however busy the engine is, and does not stay
	// on. No counter shows it.
	SilentCacheReset

	DropEvents     // batches of KV events are numbered and kept for replay, but not sent
	SilentEvents   // batches are not even numbered, so nothing shows that they are missing
	CorruptEvents  // batches are cut in half, in the replay buffer too
	NoEventSources // the engine does not tell where it publishes, as older ones do not

	FailedPull // a decode request fails in place of getting its KV

	AllFaults Fault = 1<<iota - 1
)

// LethalText is what LethalPrompt looks for in a body.
const LethalText = "inferrail-lethal"

// FaultNames returns the name of every fault, in the order of their bits.
func FaultNames() []string {
	return []string{
		"slow-health", "hanging-health", "failing-health",
		"no-tokens", "keep-alive-only", "instant-error", "rate-limited", "overloaded", "reset-reused",
		"stream-error", "late-stream-error", "cut-mid-event", "lethal-prompt", "dead",
		"no-metrics", "slow-metrics", "large-metrics", "old-metric-names", "no-models", "silent-cache-reset",
		"drop-events", "silent-events", "corrupt-events", "no-event-sources", "failed-pull",
	}
}

// ParseFaults reads names that are separated by commas.
func ParseFaults(names string) (Fault, error) {
	var f Fault
	for name := range strings.SplitSeq(names, ",") {
		bit := slices.Index(FaultNames(), name)
		if bit < 0 {
			return 0, fmt.Errorf("there is no fault %.64q; the faults are %s", name, strings.Join(FaultNames(), ", "))
		}
		f |= 1 << bit
	}
	return f, nil
}

// String returns the faults' names, separated by commas.
func (f Fault) String() string { return strings.Join(f.names(), ",") }

func (f Fault) names() []string {
	names := []string{}
	for bit, name := range FaultNames() {
		if f.has(1 << bit) {
			names = append(names, name)
		}
	}
	return names
}

// has reports whether f holds any of some.
func (f Fault) has(some Fault) bool { return f&some != 0 }

// FaultSizes say how bad the faults are that come in degrees. A zero means the default.
type FaultSizes struct {
	HealthDelay     time.Duration
	MetricsDelay    time.Duration
	MetricsBytes    int
	CommentInterval time.Duration
}

const maxMetricsBytes = 1 << 30

func (f FaultSizes) withDefaults() FaultSizes {
	return FaultSizes{
		HealthDelay:     cmp.Or(f.HealthDelay, 1050*time.Millisecond),
		MetricsDelay:    cmp.Or(f.MetricsDelay, 30*time.Millisecond),
		MetricsBytes:    cmp.Or(f.MetricsBytes, 300<<10),
		CommentInterval: cmp.Or(f.CommentInterval, 100*time.Millisecond),
	}
}

// Enable switches faults on, for requests under way too.
func (s *Server) Enable(faults Fault) {
	if faults.has(SilentCacheReset) {
		s.cacheEpoch.Add(1)
	}
	s.faults.update(faults&^SilentCacheReset, 0)
}

// Disable switches faults off. Whatever they held up goes on.
func (s *Server) Disable(faults Fault) { s.faults.update(0, faults) }

// Faults returns those that are on.
func (s *Server) Faults() Fault { return s.faults.Load().on }

// switchboard holds the faults that are on, where any goroutine can read them and wait for a change.
type switchboard struct{ atomic.Pointer[faultState] }

type faultState struct {
	on      Fault
	changed chan struct{} // closed when another state has taken this one's place
}

func newSwitchboard() *switchboard {
	b := new(switchboard)
	b.Store(&faultState{changed: make(chan struct{})})
	return b
}

func (b *switchboard) update(on, off Fault) {
	for {
		old := b.Load()
		if b.CompareAndSwap(old, &faultState{on: old.on&^off | on, changed: make(chan struct{})}) {
			close(old.changed)
			return
		}
	}
}

// waitOut returns true once none of faults is on, or false if ctx ends first.
func (b *switchboard) waitOut(ctx context.Context, faults Fault) bool {
	for state := b.Load(); state.on.has(faults); state = b.Load() {
		select {
		case <-state.changed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
