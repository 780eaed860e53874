// Package access writes a line for each inference request. It imports telemetry and journal.
package access

import (
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
)

// Format names the version of the lines. Fields may be added without a new one.
const Format = "inferrail-access/1"

// Log is an observer.
type Log struct {
	write func(line []byte) bool
	lines sync.Pool
}

// NewLog returns a log that hands its lines to write.
func NewLog(write func(line []byte) bool) *Log {
	return &Log{write: write, lines: sync.Pool{New: func() any { return new([]byte) }}}
}

// Decided does nothing.
func (*Log) Decided(*telemetry.Decision) {}

// Finished writes the line. It leaves out the query and the headers, where keys may be.
func (l *Log) Finished(r *telemetry.Request) {
	line := l.lines.Get().(*[]byte)
	b := journal.Time((*line)[:0], `{"format":"`+Format+`","time":`, r.Arrived)
	b = journal.Text(b, `,"request_id":`, r.ID)
	b = journal.Text(b, `,"client":`, r.HTTP.RemoteAddr)
	b = journal.TextIfAny(b, `,"tenant":`, r.Tenant)
	b = journal.Text(b, `,"path":`, r.HTTP.URL.Path)
	b = journal.IntIfAny(b, `,"status":`, r.Status)
	b = journal.Text(b, `,"ending":`, r.Ending.String())
	b = journal.TextIfAny(b, `,"reason":`, string(r.Reason))
	if b = journal.Secs(b, `,"duration_secs":`, r.Ended.Sub(r.Arrived)); !r.FirstOutput.IsZero() {
		b = journal.Secs(b, `,"ttft_secs":`, r.FirstOutput.Sub(r.Arrived))
	}
	if r.Model != nil {
		b = appendUsage(appendRouting(b, r), r)
	}
	b = append(b, '}')
	l.write(b)
	*line = b
	l.lines.Put(line)
}

func appendRouting(b []byte, r *telemetry.Request) []byte {
	b = journal.Text(b, `,"model":`, r.Model.Name)
	b = journal.Text(b, `,"policy":`, r.Policy)
	b = journal.Bool(b, `,"stream":`, r.Stream)
	if b = journal.Int(b, `,"attempt_count":`, len(r.Attempts)); len(r.Attempts) == 0 {
		return b
	}
	var waited time.Duration
	for i := range r.Attempts {
		waited += r.Attempts[i].Waited
	}
	last := &r.Attempts[len(r.Attempts)-1]
	b = journal.Text(b, `,"replica":`, last.Replica.ID)
	if b = journal.Rank(b, `,"rank":`, last.Rank); last.Prefill != nil {
		b = journal.Text(b, `,"prefill_replica":`, last.Prefill.Replica.ID)
	}
	if b = journal.Secs(b, `,"waited_secs":`, waited); r.Untokenized == nil {
		b = journal.Int(b, `,"predicted_cached_tokens":`, last.CachedTokens)
	}
	return b
}

// appendUsage appends true counts only, since people add them up.
func appendUsage(b []byte, r *telemetry.Request) []byte {
	tokens := r.Usage.PromptTokens
	if tokens == 0 && r.Untokenized == nil {
		tokens = r.PromptTokens
	}
	if b = journal.IntIfAny(b, `,"prompt_tokens":`, tokens); r.Usage.HasCached {
		b = journal.Int(b, `,"cached_tokens":`, r.Usage.CachedTokens)
	}
	return journal.IntIfAny(b, `,"output_tokens":`, r.Usage.OutputTokens)
}
