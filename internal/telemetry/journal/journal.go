// Package journal writes JSON lines to a file without ever making the writer of a line wait. It imports config and wire.
package journal

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxPendingBytes is how much may wait for the disk, besides as much that is being written.
	MaxPendingBytes = 16 << 20
	// Lines gather for gatherTime, or until there are batchBytes of them, so that one wake-up and write serves many.
	gatherTime = 100 * time.Millisecond
	batchBytes = 256 << 10
	// drainTime is how long a stop waits for a disk or a pipe that takes nothing.
	drainTime = 2 * time.Second
)

// Writer appends lines to one file. Write and Dropped may be called from any goroutine.
type Writer struct {
	file    *file
	log     *slog.Logger
	dropped atomic.Uint64
	wake    chan struct{} // there is a first line
	hurry   chan struct{} // there is a batch

	mu      sync.Mutex // guards the rest
	pending []byte
	closed  bool
}

// Open returns a writer that appends to a file, which it creates for its owner alone, or to config.Stdout.
// Nothing is written until Run is called.
func Open(path string, log *slog.Logger) (*Writer, error) {
	f, err := openFile(path)
	if err != nil {
		return nil, err
	}
	return newWriter(f, log), nil
}

func newWriter(f *file, log *slog.Logger) *Writer {
	return &Writer{file: f, log: log.With("file", f.path), wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
}

// Write takes a copy of one line, with or without its newline. It returns false if the line was dropped, because too
// much is waiting or Run has ended. A line that was taken is still dropped if the disk refuses it.
func (w *Writer) Write(line []byte) bool {
	line = bytes.TrimSuffix(line, newline())
	w.mu.Lock()
	before := len(w.pending)
	if w.closed || before+len(line) >= MaxPendingBytes {
		w.mu.Unlock()
		w.dropped.Add(1)
		return false
	}
	w.pending = append(append(w.pending, line...), '\n')
	w.mu.Unlock()
	if before == 0 {
		notify(w.wake)
	}
	if before < batchBytes && before+len(line)+1 >= batchBytes {
		notify(w.hurry)
	}
	return true
}

// Dropped returns how many lines were lost.
func (w *Writer) Dropped() uint64 { return w.dropped.Load() }

// Run writes until ctx is done, then writes what is left and closes the file. A write that the system will not let go
// of is left behind after two seconds.
func (w *Writer) Run(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.keepWriting(ctx)
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(drainTime):
		w.dropped.Add(countLines(w.take(nil, true)))
		w.log.Warn("stopping without the last records, because the file is not taking them", "waited", drainTime)
	}
}

// RunFor is Run for as long as work takes, which is given ctx. So the lines that work writes as it stops are kept.
func (w *Writer) RunFor(ctx context.Context, work func(context.Context)) {
	var writer sync.WaitGroup
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer writer.Wait()
	defer stop()
	writer.Go(func() { w.Run(writing) })
	work(ctx)
}

func (w *Writer) keepWriting(ctx context.Context) {
	var batch []byte
	var trouble trouble
	for last := false; !last; {
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
		select {
		case <-w.hurry:
		case <-time.After(gatherTime):
		case <-ctx.Done():
		}
		last = ctx.Err() != nil
		if cap(batch) > 4*batchBytes {
			batch = nil
		}
		if batch = w.take(batch[:0], last); len(batch) > 0 {
			written, err := w.file.append(batch)
			trouble.note(w.log, w.dropped.Add(countLines(batch[written:])), err)
		}
	}
	if err := w.file.close(); err != nil {
		w.log.Warn("the last records may be lost", "error", err)
	}
}

// take swaps the pending lines for an empty buffer.
func (w *Writer) take(empty []byte, last bool) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := w.pending
	w.pending, w.closed = empty, w.closed || last
	return lines
}

// trouble logs the start and the end of a spell of losses, and nothing in between.
type trouble struct {
	dropped uint64
	last    time.Time // of the latest loss, or zero outside a spell
}

// calmTime ends a spell. A disk that is nearly full takes some writes and refuses others.
const calmTime = time.Minute

func (t *trouble) note(log *slog.Logger, dropped uint64, err error) {
	switch {
	case dropped == t.dropped:
		if !t.last.IsZero() && time.Since(t.last) > calmTime {
			log.Info("records are being written again", "dropped_in_all", dropped)
			t.last = time.Time{}
		}
		return
	case !t.last.IsZero():
	case err != nil:
		log.Warn("dropping records until the file takes them again", "error", err)
	default:
		log.Warn("dropping records, because they come faster than the file takes them")
	}
	t.dropped, t.last = dropped, time.Now()
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func newline() []byte { return []byte{'\n'} }

func countLines(lines []byte) uint64 { return uint64(bytes.Count(lines, newline())) }
