package gateway

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

func TestAHeadIsHeldForABoundedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := httptest.NewRecorder()
		resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}}
		r := newReply(w, resp, label{replica: "r0"})
		comment := func(text, wantSent string) {
			t.Helper()
			_, begun, err := r.hold([]byte(text), false)
			r.mu.Lock()
			defer r.mu.Unlock()
			if begun || err != nil || w.Body.String() != wantSent || w.Flushed != (wantSent != "") {
				t.Fatalf("begun %v, error %v, sent %q", begun, err, w.Body)
			}
		}
		time.Sleep(headHold - time.Second)
		comment(": 1\n", "")
		time.Sleep(2 * time.Second)
		comment(": 2\n", ": 1\n: 2\n")
		r.stopHolding()

		defer func() {
			if recover() != http.ErrAbortHandler || !strings.Contains(w.Body.String(), "\ndata: {\"error\":{\"message\":\"Late.\"") { //nolint:errorlint // net/http compares it so
				t.Errorf("a stream that is given up on should say why and break: %q", w.Body)
			}
		}()
		r.abort(openai.Errorf(http.StatusGatewayTimeout, "Late."))
	})
}
