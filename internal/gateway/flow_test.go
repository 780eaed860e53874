package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// opening starts to open a stream for the reply, and returns the engine's end of it and the result.
func opening(r *reply) (*flow, *io.PipeWriter, <-chan error) {
	body, engine := io.Pipe()
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}
	f, opened := newFlow(resp, label{replica: "r0"}, r), make(chan error, 1)
	go func() {
		_, err := f.open()
		opened <- err
	}()
	return f, engine, opened
}

func TestAHeadIsHeldForABoundedTimeAndTheRequestCanStillMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := httptest.NewRecorder()
		r := &reply{w: w, kind: openai.Messages}
		f, engine, opened := opening(r)
		say := func(text, wantSent string) {
			t.Helper()
			_, _ = io.WriteString(engine, text)
			synctest.Wait()
			f.holding.Lock()
			defer f.holding.Unlock()
			if w.Body.String() != wantSent || w.Flushed != (wantSent != "") {
				t.Fatalf("sent %q, want %q", w.Body, wantSent)
			}
		}
		time.Sleep(headHold - time.Second)
		say(": 1\n", "")
		time.Sleep(2 * time.Second)
		say(": 2\nevent: half\nda", ": 1\n: 2\n")
		if engine.Close(); <-opened == nil {
			t.Fatal("a stream without an event was taken for an answer")
		}

		f, engine, opened = opening(r)
		say(": 3\n", ": 1\n: 2\n: 3\n")
		say(`data: {"e`, ": 1\n: 2\n: 3\n")
		say(`vent":1}`, ": 1\n: 2\n: 3\n")
		if err := <-opened; err != nil || f.failsWithin || string(f.pending) != `data: {"event":1}` {
			t.Fatalf("%q, %v", f.pending, err)
		}

		defer func() {
			const want = "\nevent: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"timeout_error\",\"message\":\"Late.\"}}\n\n"
			if recover() != http.ErrAbortHandler || !strings.HasSuffix(w.Body.String(), want) { //nolint:errorlint // net/http compares it so
				t.Errorf("a stream that is given up on should say why and break: %q", w.Body)
			}
		}()
		r.abort(openai.Errorf(http.StatusGatewayTimeout, "Late."))
	})
}
