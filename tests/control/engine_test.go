package control_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

// engine serves the models m and n. A request that starts with "hold" is announced on held, and waits for a word on release.
type engine struct {
	*httptest.Server
	held, release    chan struct{}
	requests, probes atomic.Int64
	failing, sick    atomic.Bool // inference, and probes
	full             atomic.Bool // it has a metrics page, which says that its KV memory is
	key              atomic.Value
}

func newEngine(t *testing.T) *engine {
	e := &engine{held: make(chan struct{}, 1), release: make(chan struct{}, 1)}
	e.Server = httptest.NewServer(e)
	t.Cleanup(func() {
		e.CloseClientConnections()
		e.Close()
	})
	return e
}

func (e *engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/health":
		if e.probes.Add(1); e.sick.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	case "/v1/models":
		fmt.Fprint(w, `{"object":"list","data":[{"id":"m","root":"m-weights"},{"id":"n","root":"n-weights"}]}`)
	case "/metrics":
		if e.full.Load() {
			fmt.Fprint(w, "vllm:num_requests_running 0\nvllm:num_requests_waiting 0\nvllm:kv_cache_usage_perc 1\n")
		} else {
			http.NotFound(w, r)
		}
	case rig.ChatPath:
		e.infer(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (e *engine) infer(w http.ResponseWriter, r *http.Request) {
	e.requests.Add(1)
	e.key.Store(r.Header.Get("Authorization"))
	body, _ := io.ReadAll(r.Body)
	if bytes.Contains(body, []byte(`"hold`)) {
		e.held <- struct{}{}
		select {
		case <-e.release:
		case <-r.Context().Done():
		}
	}
	switch {
	case e.failing.Load():
		w.WriteHeader(http.StatusBadGateway)
	case bytes.Contains(body, []byte(`"stream":true`)):
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, events)
	default:
		fmt.Fprint(w, answer)
	}
}
