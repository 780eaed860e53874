package loadgen

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/bench/workload"
)

const ms = time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pipes is a listener whose connections are in memory, so that synctest's clock can run past them.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.conns <- server:
		return client, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// serve returns options that reach handler.
func serve(t *testing.T, handler http.HandlerFunc) Options {
	l, server := newPipes(), &http.Server{Handler: handler}
	go func() { _ = server.Serve(l) }() // It ends with ErrServerClosed.
	t.Cleanup(func() { server.Close() })
	return Options{BaseURL: "http://127.0.0.1", Model: "m", Dial: l.dial}
}

func mustRun(t *testing.T, requests []workload.Request, o Options) *Result {
	t.Helper()
	result, err := Run(t.Context(), requests, o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// evenly returns n small requests, a gap apart.
func evenly(n int, gap time.Duration) []workload.Request {
	requests := make([]workload.Request, n)
	for i := range requests {
		requests[i] = workload.Request{
			At:     time.Duration(i) * gap,
			Prompt: []workload.Segment{{ID: uint64(2 * i), Tokens: 20}}, Output: workload.Segment{ID: uint64(2*i + 1), Tokens: 4},
		}
	}
	return requests
}

func event(w http.ResponseWriter, data string) {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	fmt.Fprintf(w, "data: %s\n\n", data)
	w.(http.Flusher).Flush()
}

const wordChunk = `{"choices":[{"delta":{"content":" real"}}]}`

// answerAfter streams one word after a delay, unless the client leaves.
func answerAfter(w http.ResponseWriter, r *http.Request, delay time.Duration) {
	_, _ = io.Copy(io.Discard, r.Body) // A server notices that its client has left only once it has read the body.
	select {
	case <-time.After(delay):
		event(w, wordChunk)
		event(w, "[DONE]")
	case <-r.Context().Done():
	}
}
