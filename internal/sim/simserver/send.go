package simserver

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

const maxWriteBytes = 16 << 10 // what a stream renders before it writes, and so holds for a reader that has stalled

// format renders one generation in one API's shapes.
type format interface {
	whole() []byte
	// appendPreamble appends the events that go out with a stream's head, before any work is done.
	appendPreamble(b []byte) []byte
	// appendEvents appends the events that token i brings.
	appendEvents(b []byte, i int) []byte
	// appendFailure appends the events that end a stream with an error in place of token i.
	appendFailure(b []byte, i int, err *openai.Error) []byte
}

// generate is the job of a generation that lasts as long as its client stays.
func (s *Server) generate(g *generation, f format) job {
	return func(ctx context.Context, w http.ResponseWriter) *openai.Error {
		if !g.streamed {
			return s.sendWhole(ctx, w, f.whole, g)
		}
		if s.Faults().has(StreamError) {
			w.Header().Set("Content-Type", eventStream)
			_ = http.NewResponseController(w).Flush() // the write below fails too
			_, _ = w.Write(f.appendFailure(f.appendPreamble(nil), 0, engineFailure()))
			return nil
		}
		if err := s.start(ctx, g); err != nil {
			return err
		}
		defer g.driver.withdraw(g)
		s.sendStream(ctx, w, g, g.changed, f)
		return nil
	}
}

// sendWhole writes nothing, not even a head, until every generation has its last token.
func (s *Server) sendWhole(ctx context.Context, w http.ResponseWriter, render func() []byte, batch ...*generation) *openai.Error {
	if s.Faults().has(StreamError) {
		return engineFailure()
	}
	for _, g := range batch {
		if err := s.start(ctx, g); err != nil {
			return err
		}
		defer g.driver.withdraw(g)
	}
	for _, g := range batch {
		for !g.finished() {
			faults := s.faults.Load()
			if faults.on.has(Dead) {
				return engineFailure()
			}
			if err := g.failure.Load(); err != nil {
				return err
			}
			await(ctx, g.changed, faults, nil)
		}
	}
	body := render()
	if s.Faults().has(CutMidEvent) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		cut(w, body[:len(body)/2])
	}
	openai.WriteJSON(w, http.StatusOK, body)
	return nil
}

const eventStream = "text/event-stream; charset=utf-8"

// sendStream sends g's events as its tokens come. vLLM's head goes out at once, and so says nothing about the queue;
// SGLang's waits for the first event.
func (s *Server) sendStream(ctx context.Context, w http.ResponseWriter, g *generation, news <-chan struct{}, f format) {
	w.Header().Set("Content-Type", eventStream)
	events := f.appendPreamble(nil)
	if s.config.Manner == VLLM || len(events) > 0 {
		send(w, events)
	}
	total := g.output.tokens
	for sent := 0; ; {
		faults, generated := s.faults.Load(), int(g.generated.Load())
		if faults.on.has(Dead) {
			send(w, f.appendFailure(events[:0], sent, engineFailure()))
			return
		}
		if sent == generated {
			if g.withdrawn.Load() {
				if err := g.failure.Load(); err != nil {
					send(w, f.appendFailure(events[:0], sent, err))
				}
				return
			}
			if idle := await(ctx, news, faults, s.commentTimer(faults.on)); idle {
				send(w, []byte(": keep-alive\n\n"))
			}
			continue
		}
		for events = events[:0]; sent < generated && len(events) < maxWriteBytes; sent++ {
			late := sent > 0 || total == 1
			if late && faults.on.has(LateStreamError) {
				send(w, f.appendFailure(events, sent, engineFailure()))
				return
			}
			before := len(events)
			if events = f.appendEvents(events, sent); late && faults.on.has(CutMidEvent) && len(events) > before {
				const withinAnyEvent = 20
				cut(w, events[:before+withinAnyEvent])
			}
		}
		if sent == total {
			_, _ = w.Write(events) // returning flushes it, and a client that has left misses nothing more
			return
		}
		send(w, events)
	}
}

// commentTimer fires when a silent stream is due a comment, if one ever is.
func (s *Server) commentTimer(faults Fault) <-chan time.Time {
	switch {
	case faults.has(KeepAliveOnly):
		return time.After(s.config.FaultSizes.CommentInterval)
	case s.config.KeepAliveInterval > 0:
		return time.After(s.config.KeepAliveInterval)
	}
	return nil
}

// await returns when there is news or the faults have changed, or true when the timer has fired. Like send and cut, it
// aborts the handler if the answer cannot go on: one that was cut short must not look complete.
func await(ctx context.Context, news <-chan struct{}, faults *faultState, timer <-chan time.Time) (idle bool) {
	select {
	case <-news:
	case <-faults.changed:
	case <-timer:
		return true
	case <-ctx.Done():
		panic(http.ErrAbortHandler)
	}
	return false
}

func send(w http.ResponseWriter, b []byte) {
	if _, err := w.Write(b); err != nil || http.NewResponseController(w).Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}

func cut(w http.ResponseWriter, last []byte) {
	send(w, last)
	panic(http.ErrAbortHandler)
}
