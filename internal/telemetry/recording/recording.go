// Package recording writes the traffic as a Mooncake-format trace: lengths, times and keyed ids, and no text.
// It imports telemetry, journal, config and kv.
package recording

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// What may wait to be turned into lines. A block takes 16 bytes.
	maxQueuedRequests = 8192
	maxQueuedBlocks   = 4 << 20
	// maxTokens is the longest prompt or output that a trace may have.
	maxTokens = 16 << 20
)

// Recorder is an observer. A request's goroutine only copies its hashes; Run does the rest.
type Recorder struct {
	out     *journal.Writer // nil if there was no room from the start
	log     *slog.Logger
	began   time.Time
	queue   chan *request
	blocks  atomic.Int64 // in the queue
	dropped atomic.Uint64
	full    atomic.Bool

	// Only Run uses these.
	lines *lines
	room  int64
}

// request is what is kept of one.
type request struct {
	prompt      kv.Prompt // without its outline
	model       string
	engineBlock int
	session     uint64
	// The times of its arrival and of its first output, from the start of the recording.
	arrived, answered time.Duration

	input, output int
	estimated     bool // one of those two is no true count
	usage         openai.Usage
}

// Open returns a recorder with a file and a key of its own. The files of earlier runs stay as they are.
func Open(settings config.Recording, log *slog.Logger) (*Recorder, error) {
	path, earlierBytes := nextFile(settings.Path)
	r := &Recorder{log: log.With("file", path), began: time.Now(), room: settings.MaxBytes - earlierBytes}
	if r.room <= 0 {
		log.Warn("not recording, because earlier recordings fill observability.recording.max_bytes: move them away, or raise it", "file", settings.Path)
		r.full.Store(true)
		return r, nil
	}
	var err error
	if r.out, err = journal.Open(path, log); err != nil {
		return nil, err
	}
	r.queue, r.lines = make(chan *request, maxQueuedRequests), newLines(settings.BlockSize, r.log)
	return r, nil
}

// Decided copies the prompt's hashes, which are gone by the time that the answer's length is known.
func (r *Recorder) Decided(d *telemetry.Decision) {
	if len(d.Attempts) == 1 && d.Kind.Generates() && !r.full.Load() {
		p := d.Prompt
		d.Notes[telemetry.RecordingNote] = &request{prompt: kv.Prompt{Exact: p.Exact, Tokens: p.Tokens, BlockTokens: p.BlockTokens, Blocks: slices.Clone(p.Blocks)}}
	}
}

// Finished records a request that an engine began to answer. One that failed has no length of output, and its client
// is likely to send it again.
func (r *Recorder) Finished(story *telemetry.Request) {
	req, noted := story.Notes[telemetry.RecordingNote].(*request)
	if !noted || story.FirstOutput.IsZero() {
		return
	}
	req.model, req.engineBlock, req.session, req.usage = story.Model.Name, story.Model.BlockSize, story.Session, story.Usage
	req.arrived, req.answered = story.Arrived.Sub(r.began), story.FirstOutput.Sub(r.began)
	req.measure(story.Events)
	blocks := int64(len(req.prompt.Blocks))
	if r.blocks.Add(blocks) <= maxQueuedBlocks {
		select {
		case r.queue <- req:
			return
		default:
		}
	}
	r.blocks.Add(-blocks)
	r.dropped.Add(1)
}

func (req *request) measure(events int) {
	req.input, req.output = req.prompt.Tokens, req.usage.OutputTokens
	if !req.prompt.Exact {
		if req.estimated = req.usage.PromptTokens <= 0; !req.estimated {
			req.input = req.usage.PromptTokens
		}
	}
	if req.output <= 0 {
		// An engine sends an event for each token, and two that open and close the stream.
		req.output, req.estimated = events-2, true
	}
	req.input, req.output = min(max(req.input, 1), maxTokens), min(max(req.output, 1), maxTokens)
}

// Dropped returns how many requests were lost. Those that come after max_bytes are not among them.
func (r *Recorder) Dropped() uint64 {
	if r.out == nil {
		return 0
	}
	return r.dropped.Load() + r.out.Dropped()
}

// Run writes until ctx is done, and then what is left.
func (r *Recorder) Run(ctx context.Context) {
	if r.out == nil {
		return
	}
	r.log.Info("recording the traffic's lengths and times", "max_bytes", r.room)
	r.out.RunFor(ctx, r.keepWriting)
}

func (r *Recorder) keepWriting(ctx context.Context) {
	for {
		select {
		case req := <-r.queue:
			r.write(req)
		case <-ctx.Done():
			for range len(r.queue) {
				r.write(<-r.queue)
			}
			return
		}
	}
}

func (r *Recorder) write(req *request) {
	if r.blocks.Add(-int64(len(req.prompt.Blocks))); r.full.Load() {
		return
	}
	line := r.lines.make(req)
	if int64(len(line)) > r.room {
		r.log.Info("the recording has reached observability.recording.max_bytes, and ends here")
		r.full.Store(true)
		r.lines = nil
	} else if r.out.Write(line) {
		r.room -= int64(len(line))
	}
}
