package fleet

import "time"

// Load is what an engine says of itself.
type Load struct {
	Running, Waiting int
	KVUsage          float64 // the share of KV memory that live requests hold

	PrefixCachingOff          bool
	BlockSize, CapacityTokens int // 0 if not published

	// Counters of tokens that only a restart lowers, and the process's start time or 0.
	PrefixQueries, PrefixHits, StartTime float64

	// Took is how long the report took to get, which counts towards its age.
	Took time.Duration
}

// Report applies an engine's own account, which is believed until it is maxAge old.
func (t *Target) Report(now time.Duration, load Load, maxAge time.Duration) {
	if load.PrefixQueries < t.load.PrefixQueries || (t.load.StartTime != 0 && load.StartTime != t.load.StartTime) {
		if t.forget(); t.stream.since < t.loadAt { // otherwise its stream has begun anew by itself
			t.doubtMirror()
		}
	}
	t.load, t.reported = load, true
	t.loadAt = now - load.Took
	t.loadExpires = t.loadAt + maxAge
	t.outside = t.unexplained(now)
	if load.BlockSize > 0 {
		t.BlockSize = max(load.BlockSize, t.stream.blockSize)
	}
	if blocks := t.Replica.KVCapacityBlocks; blocks > 0 {
		t.resize(blocks / len(t.Replica.Targets) * t.BlockSize)
	} else if load.CapacityTokens > 0 {
		t.resize(load.CapacityTokens)
		t.capacityKnown = true
	}
	t.auditByCounter(now)
}

// Load returns the engine's last report if it is still fresh, and nil otherwise.
func (t *Target) Load(now time.Duration) *Load {
	if now >= t.loadExpires {
		return nil
	}
	return &t.load
}

// LastReport returns the engine's last report and its age, if it has made one.
func (t *Target) LastReport(now time.Duration) (load Load, age time.Duration, ok bool) {
	return t.load, now - t.loadAt, t.reported
}

// Outside is how many of the requests in the last report no gateway has told of.
func (t *Target) Outside() int { return t.outside }

func (t *Target) unexplained(now time.Duration) int {
	return max(t.load.Running+t.load.Waiting-t.peak.recent(now, t.InFlight()), 0)
}

// peakSpan outlasts the lag of an engine's gauges, which on SGLang is about a second.
const peakSpan = time.Second

// peak remembers the most requests that were in flight over the last one or two spans, since a report may still count
// any of those.
type peak struct {
	span          time.Duration // the number of the current one
	current, last int
}

// recent notes that n are in flight, as they have been since the last call, and returns the peak.
func (p *peak) recent(now time.Duration, n int) int {
	if span := now / peakSpan; span == p.span+1 {
		p.span, p.last, p.current = span, p.current, 0
	} else if span != p.span {
		*p = peak{span: span}
	}
	p.current = max(p.current, n)
	return max(p.current, p.last)
}
