package decisions

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
)

const (
	// MaxRecentBytes bounds what is remembered. In a large fleet it makes for fewer requests than were asked for.
	MaxRecentBytes = 64 << 20
	// textBytes is allowed for an id or an error's text.
	textBytes = 256
)

// Recent is an observer that remembers the decisions about the latest requests, from the moment they are made.
type Recent struct {
	mu           sync.Mutex // guards everything, the entries included
	ring         []*entry   // request number n is at n % len(ring)
	oldest, next uint64     // the numbers that it holds, next excluded
	bytes        int
}

type entry struct {
	subject
	arrived  time.Time
	attempts []attempt
	end      end
	bytes    int // as counted in Recent's
}

// end is zero while the request runs.
type end struct {
	known      bool
	ending     telemetry.Ending
	reason     telemetry.Reason
	status     int
	ttft, took time.Duration
	cached     int // by the engine's count, or -1
}

type attempt struct {
	decision
	ended   bool
	outcome router.Outcome
	status  int
	lasted  time.Duration
	err     string
}

// NewRecent returns a memory for the given number of requests, which is at least 1.
func NewRecent(requests int) *Recent { return &Recent{ring: make([]*entry, requests)} }

// Decided remembers an attempt, and how the one before it ended.
func (r *Recent) Decided(d *telemetry.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entryOf(d.Request); e != nil {
		e.endLastAttempt(d.Attempts)
		n := len(e.attempts)
		e.attempts = slices.Grow(e.attempts, 1)[:n+1]
		e.attempts[n].ended = false
		e.attempts[n].fill(d)
		r.weigh(e)
	}
}

// Finished remembers how a request ended, also one that no replica was found for.
func (r *Recent) Finished(req *telemetry.Request) {
	end := end{known: true, ending: req.Ending, reason: req.Reason, status: req.Status, took: req.Ended.Sub(req.Arrived), cached: -1}
	if !req.FirstOutput.IsZero() {
		end.ttft = req.FirstOutput.Sub(req.Arrived)
	}
	if req.Usage.HasCached {
		end.cached = req.Usage.CachedTokens
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entryOf(req); e != nil {
		e.endLastAttempt(req.Attempts)
		e.end = end
		r.weigh(e)
	}
}

// entryOf makes an entry for a new request. It returns nil for one that has been forgotten while it ran.
func (r *Recent) entryOf(req *telemetry.Request) *entry {
	if n, known := req.Notes[telemetry.RecentNote].(uint64); known {
		if n < r.oldest {
			return nil
		}
		return *r.place(n)
	}
	var e *entry
	if held := r.next - r.oldest; held == uint64(len(r.ring)) || held > 0 && r.bytes+2*(*r.place(r.oldest)).bytes > MaxRecentBytes {
		e = r.forgetOldest()
	} else {
		e = new(entry)
	}
	*e = entry{subject: subjectOf(req), arrived: req.Arrived, attempts: e.attempts[:0]}
	*r.place(r.next), req.Notes[telemetry.RecentNote] = e, r.next
	r.next++
	return e
}

func (r *Recent) place(n uint64) **entry { return &r.ring[n%uint64(len(r.ring))] }

func (r *Recent) forgetOldest() (e *entry) {
	place := r.place(r.oldest)
	e, *place = *place, nil
	r.oldest, r.bytes = r.oldest+1, r.bytes-e.bytes
	return e
}

// weigh counts an entry's memory anew, with what it only holds for reuse, and keeps the total within the limit.
func (r *Recent) weigh(e *entry) {
	bytes, attempts := int(unsafe.Sizeof(*e))+textBytes, e.attempts[:cap(e.attempts)]
	for i := range attempts {
		bytes += int(unsafe.Sizeof(attempt{})) + len(attempts[i].err) + cap(attempts[i].candidates)*int(unsafe.Sizeof(candidate{}))
	}
	r.bytes, e.bytes = r.bytes+bytes-e.bytes, bytes
	for r.bytes > MaxRecentBytes {
		r.forgetOldest()
	}
}

func (e *entry) endLastAttempt(told []telemetry.Attempt) {
	n := len(e.attempts)
	if n == 0 {
		return
	}
	a, from := &e.attempts[n-1], &told[n-1]
	a.ended, a.outcome, a.status, a.lasted, a.err = true, from.Outcome, from.Status, from.Ended.Sub(from.Leased), ""
	if from.Err != nil {
		text := from.Err.Error()
		a.err = strings.Clone(text[:min(len(text), textBytes)])
	}
}
