package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/feed/monitor"
	"github.com/inferrail/inferrail/internal/kv"
)

const (
	// lethalDeaths is how many engines must die of a body, one after the other. Every request that an engine has when it
	// dies is a suspect, so one death proves nothing.
	lethalDeaths = 2
	// suspectFor is how long a body's record is kept after its last failure.
	suspectFor = 5 * time.Minute
	// maxSuspects bounds the records. Beyond it, some are dropped.
	maxSuspects = 1 << 14
	// maxInquests bounds one record.
	maxInquests = 4
	// maxInquestWait is how long a request waits to hear whether an engine has died.
	maxInquestWait = 2 * time.Second
)

// suspects keeps a body that kills engines from being offered to one after another, by retries or by its client. The
// zero value is empty, and safe for concurrent use.
type suspects struct {
	until atomic.Int64 // in Unix nanoseconds: when the last record expires

	mu      sync.Mutex // guards records
	records map[kv.Hash]record
}

// record is a body's failures since it was last answered.
type record struct {
	inquests []*monitor.Inquest // into the latest of them; never changed in place
	at       time.Time          // of the last
}

// any reports whether a body is worth digesting.
func (s *suspects) any(now time.Time) bool { return now.UnixNano() < s.until.Load() }

// failed notes that an attempt which began at the given time ended in a way that an engine's death would explain.
func (s *suspects) failed(body kv.Hash, began time.Time, inquest *monitor.Inquest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, r := time.Now(), s.records[body]
	if r.at.After(began) {
		return // copies of a body that run side by side make one case
	}
	if !s.any(now) || s.records == nil {
		s.records = map[kv.Hash]record{}
	} else if len(s.records) >= maxSuspects {
		maps.DeleteFunc(s.records, func(kv.Hash, record) bool { return len(s.records) > maxSuspects/2 })
	}
	if now.Sub(r.at) > suspectFor {
		r = record{}
	}
	inquests := slices.DeleteFunc(slices.Clone(r.inquests), func(q *monitor.Inquest) bool { return q == inquest || q.Cleared() })
	s.records[body] = record{append(inquests[:min(len(inquests), maxInquests-1)], inquest), now}
	s.until.Store(now.Add(suspectFor).UnixNano())
}

// answered clears a body.
func (s *suspects) answered(body kv.Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.records, body); len(s.records) == 0 {
		s.until.Store(0)
	}
}

// judge reports whether a body has a record, and whether it is lethal. It waits for a finding only if that may decide it.
func (s *suspects) judge(ctx context.Context, body kv.Hash) (suspect, lethal bool) {
	s.mu.Lock()
	r, suspect := s.records[body]
	s.mu.Unlock()
	if !suspect || time.Since(r.at) > suspectFor {
		return false, false
	}
	deaths := 0
	for i, inquest := range r.inquests {
		if deaths+len(r.inquests)-i >= lethalDeaths && died(ctx, inquest) {
			deaths++
		}
	}
	return true, deaths >= lethalDeaths
}

func died(ctx context.Context, inquest *monitor.Inquest) bool {
	ctx, cancel := context.WithTimeout(ctx, maxInquestWait)
	defer cancel()
	return inquest.Died(ctx)
}
