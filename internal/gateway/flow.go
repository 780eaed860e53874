package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// headHold is how long a stream's head is kept back for want of an event: half of the minute after which load
	// balancers commonly drop a silent connection.
	headHold = 30 * time.Second
	// maxHeldBytes is how much of a body may wait with it: comments, or an error that is kept in case of a retry.
	maxHeldBytes = 64 << 10
	// errorWait is how long the rest of an error is waited for.
	errorWait = 2 * time.Second
)

var (
	errClientGone = errors.New("the client has gone")
	errNoEvent    = errors.New("its stream ended without an event")
	errMidEvent   = errors.New("its connection closed in the middle of an event")
)

// A buffer is held for as long as a stream lasts, so it is small.
var relayBuffers = sync.Pool{New: func() any { return new([8 << 10]byte) }}

// flow is one engine's response on its way to the client. Engines send a stream's head before they have done any work,
// so it is held back until the first event: until then the request can still move to another replica.
type flow struct {
	head
	watchdog
	reply  *reply
	body   io.Reader
	buffer *[8 << 10]byte
	scan   openai.Events
	// unframed says that only the end of the connection marks the end of the body, as it would the engine's death.
	unframed    bool
	failsWithin bool // the stream opens with an error

	readErr error // what came with the last bytes read; io.EOF at the end
	data    bool  // pending holds some of an event

	// holding guards reply and the fields below, for as long as open's timer may run.
	holding sync.Mutex
	opened  bool
	pending []byte // read, and not yet sent
}

func newFlow(resp *http.Response, l label, to *reply) *flow {
	events := resp.StatusCode == http.StatusOK && resp.Header.Get("Content-Encoding") == "" &&
		strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	return &flow{
		head:  head{status: resp.StatusCode, header: resp.Header, label: l, events: events},
		reply: to, body: resp.Body, buffer: relayBuffers.Get().(*[8 << 10]byte),
		unframed: resp.ProtoMajor == 1 && resp.ContentLength < 0 && len(resp.TransferEncoding) == 0,
	}
}

func (f *flow) close() { relayBuffers.Put(f.buffer) }

// read returns the body's next bytes, which last until the next call, and whether they are more than comments.
func (f *flow) read() (chunk []byte, data bool) {
	var n int
	n, f.readErr = f.body.Read(f.buffer[:])
	if chunk = f.buffer[:n]; !f.events {
		return chunk, n > 0
	}
	if data = f.scan.Scan(chunk); f.ended() && f.unframed && !f.scan.Between() {
		f.readErr = errMidEvent
	}
	return chunk, data
}

func (f *flow) ended() bool { return f.readErr == io.EOF } //nolint:errorlint // a wrapped one is a failure

func (f *flow) brokeOff() error { return fmt.Errorf("its answer broke off: %w", f.readErr) }

// open reads up to the first output, and returns the answer's status.
func (f *flow) open() (status int, err error) {
	switch {
	case f.events:
		return f.status, f.awaitEvent()
	case f.status >= http.StatusMultipleChoices:
		return f.status, nil
	}
	for !f.data && f.readErr == nil {
		f.pending, f.data = f.read()
	}
	if !f.data && !f.ended() {
		return 0, f.brokeOff()
	}
	return f.status, nil
}

// awaitEvent reads until a stream's first event has begun, and it is clear whether that is an error. If that takes long,
// the head is sent after all, lest the client or a proxy give up on a silent connection.
func (f *flow) awaitEvent() error {
	timer := time.AfterFunc(headHold, func() {
		f.holding.Lock()
		defer f.holding.Unlock()
		if !f.opened {
			_ = f.sendComments() // a client that has gone ends the request's context
		}
	})
	defer timer.Stop()
	for {
		chunk, data := f.read()
		if opened, err := f.hold(chunk, data); opened {
			return err
		}
	}
}

func (f *flow) hold(chunk []byte, data bool) (opened bool, err error) {
	f.holding.Lock()
	defer f.holding.Unlock()
	defer func() { f.opened = opened }()
	if len(f.pending) > 0 {
		chunk = append(f.pending, chunk...)
	}
	if f.data = f.data || data; f.data {
		var known bool
		if f.failsWithin, known = openai.OpensWithError(chunk); known || f.ended() {
			f.pending = chunk
			return true, nil
		}
	}
	if f.ended() {
		return true, errNoEvent
	} else if f.readErr != nil {
		return true, f.brokeOff()
	}
	if len(f.pending) == 0 {
		chunk = slices.Clone(chunk) // out of the buffer
	}
	if f.pending = chunk; (f.reply.sent || len(f.pending) > maxHeldBytes) && f.sendComments() != nil {
		return true, errClientGone
	}
	return len(f.pending) > maxHeldBytes, nil
}

// sendComments sends the head and whole comments, which another replica's stream could follow.
func (f *flow) sendComments() error {
	n := openai.Comments(f.pending)
	comments := f.pending[:n]
	f.pending = f.pending[n:]
	return f.reply.send(&f.head, comments, false)
}

// collect reads the rest of an error. It returns nil if that is too large to keep, and leaves it to be relayed.
func (f *flow) collect(cancel context.CancelCauseFunc) *answer {
	timer := time.AfterFunc(errorWait, func() { cancel(errIdle) })
	defer timer.Stop()
	f.pending = slices.Clone(f.pending) // out of the buffer
	for f.readErr == nil && len(f.pending) <= maxHeldBytes {
		chunk, _ := f.read()
		f.pending = append(f.pending, chunk...)
	}
	if f.readErr == nil {
		return nil
	}
	a := &answer{head: f.head, meaning: f.status, body: f.pending, broken: !f.ended()}
	if f.failsWithin {
		a.meaning = openai.ErrorStatus(f.pending)
	}
	return a
}

// relay copies the answer to the client as it arrives. observe sees each chunk first, and says whether it is output.
func (f *flow) relay(limits *config.Server, cancel context.CancelCauseFunc, observe func(chunk []byte, data bool) bool) error {
	f.watch(limits, f.reply.w, cancel)
	defer f.unwatch()
	chunk, data := f.pending, f.data
	for f.pending = nil; ; chunk, data = f.read() {
		if observe(chunk, data) {
			f.outputs.Add(1)
		}
		ended := f.ended()
		if len(chunk) > 0 || ended || !f.reply.sent {
			f.writes.Add(1)
			err := f.reply.send(&f.head, chunk, ended)
			if f.writes.Add(1); err != nil {
				return errClientGone
			}
			f.reply.midEvent = !f.scan.Between()
		}
		if ended {
			return nil
		} else if f.readErr != nil {
			return f.brokeOff()
		}
	}
}
