package server_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// mock is an engine that lists models and passes probes, has no metrics, and answers inference as the test says.
type mock struct {
	*httptest.Server
	models   atomic.Value // a string of JSON cards
	health   atomic.Value // an http.HandlerFunc
	requests atomic.Int64
	conns    atomic.Int64
}

func newMock(t *testing.T, infer http.HandlerFunc) *mock {
	m := &mock{}
	m.models.Store(`{"id":"m","object":"model","max_model_len":4096}`)
	m.health.Store(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	var seen sync.Map
	m.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/health"):
			m.health.Load().(http.HandlerFunc)(w, r)
		case strings.HasSuffix(r.URL.Path, "/v1/models"):
			fmt.Fprintf(w, `{"object":"list","data":[%s]}`, m.models.Load())
		case strings.HasSuffix(r.URL.Path, "/metrics"):
			http.NotFound(w, r)
		default:
			m.requests.Add(1)
			if _, known := seen.LoadOrStore(r.RemoteAddr, true); !known {
				m.conns.Add(1)
			}
			body, _ := io.ReadAll(r.Body) // a server notices a hang-up only after this
			r.Body = io.NopCloser(bytes.NewReader(body))
			infer(w, r)
		}
	}))
	m.Config.Protocols = new(http.Protocols)
	m.Config.Protocols.SetHTTP1(true)
	m.Config.Protocols.SetUnencryptedHTTP2(true)
	m.Start()
	t.Cleanup(func() {
		m.CloseClientConnections()
		m.Close()
	})
	return m
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// send writes the next bytes of an event stream, its head first.
func send(w http.ResponseWriter, chunk string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, chunk)
	w.(http.Flusher).Flush()
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Engine-Saw", r.Proto+" "+r.URL.RequestURI())
	_, _ = io.Copy(w, r.Body)
}

func die(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func sendThen(chunk string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		send(w, chunk)
		next(w, r)
	}
}

func good(w http.ResponseWriter, _ *http.Request) { send(w, "data: good\n\n") }
