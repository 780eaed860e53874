package decisions

import (
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
)

// Format names the version of the log's lines. Fields may be added without a new one.
const Format = "inferrail-decision/1"

// sampleSeed keeps the sample apart from whatever else follows from a request's id, such as its arm in a split.
const sampleSeed = 0xdec1510

// Log is an observer that writes a line for each decision about a sample of the requests.
type Log struct {
	write   func(line []byte) bool
	rate    float64
	scratch sync.Pool
}

type scratch struct {
	decision
	line []byte
}

// NewLog returns a log of the given share of requests. They are chosen by their ids, alike in every gateway.
func NewLog(write func(line []byte) bool, rate float64) *Log {
	return &Log{write: write, rate: rate, scratch: sync.Pool{New: func() any { return new(scratch) }}}
}

// Decided writes the line.
func (l *Log) Decided(d *telemetry.Decision) {
	if float64(xxh3.HashStringSeed(d.ID, sampleSeed)>>11)/(1<<53) >= l.rate {
		return
	}
	s, about := l.scratch.Get().(*scratch), subjectOf(d.Request)
	s.fill(d)
	b := journal.Time(s.line[:0], `{"format":"`+Format+`","time":`, s.at)
	b = journal.Int(about.append(b), `,"attempt":`, s.attempt)
	s.line = append(s.appendReasons(s.appendChoice(b)), '}')
	l.write(s.line)
	l.scratch.Put(s)
}

// Finished does nothing.
func (*Log) Finished(*telemetry.Request) {}
