//go:build bench && linux

package rivals

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// longAnswers returns streamed requests with short prompts.
func longAnswers(w *writer, n, tokens int) (requests []request) {
	for range n {
		requests = append(requests, request{[]string{w.prose(50), w.prose(50)}, 0, tokens, true})
	}
	return requests
}

// openStreams are answers that are being read.
type openStreams struct {
	b       *testing.B
	ctx     context.Context
	cancel  context.CancelCauseFunc // with the reason why one of them ended
	readers sync.WaitGroup
	events  atomic.Int64
}

// holdOpen opens up to 1,000 streams a second, and returns once each has had a few events. It slows down with the machine,
// since a flood of connections would overflow the listeners' queues.
func holdOpen(b *testing.B, to entrant, requests []request) *openStreams {
	s, c, began := &openStreams{b: b}, newClient(b), time.Now()
	s.ctx, s.cancel = context.WithCancelCause(b.Context())
	const patience = 90 * time.Second
	defer time.AfterFunc(patience, func() { s.cancel(fmt.Errorf("%s did not get every stream flowing in %v", to.program, patience)) }).Stop()
	var opening sync.WaitGroup
	starting := make(chan struct{}, 2000)
	for i, r := range requests {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Millisecond)))
		starting <- struct{}{}
		opening.Add(1)
		flowing := sync.OnceFunc(func() { <-starting; opening.Done() })
		s.readers.Go(func() {
			defer flowing()
			s.cancel(fmt.Errorf("a stream through %s ended: %w", to.program, s.read(c, to, r, flowing)))
		})
	}
	opening.Wait()
	must(b, context.Cause(s.ctx))
	return s
}

func (s *openStreams) read(c *client, to entrant, r request, flowing func()) error {
	const few = 3
	body, err := c.open(s.ctx, to, r)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for seen := 0; lines.Scan(); {
		if bytes.HasPrefix(lines.Bytes(), []byte("data:")) {
			s.events.Add(1)
			if seen++; seen == few {
				flowing()
			}
		}
	}
	return cmp.Or(lines.Err(), io.EOF)
}

// hangUp fails the benchmark unless every stream has lasted until now.
func (s *openStreams) hangUp() {
	must(s.b, context.Cause(s.ctx))
	s.cancel(nil)
	s.readers.Wait()
}
