package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	baseCard    = `{"id": "org/m", "owned_by": "vllm", "root": "/w/m", "parent": null, "max_model_len": 4096, "permission": []}`
	adapterCard = `{"id":"lora","parent":"org/m","max_model_len":null,"owned_by":7}`
	modelList   = `{"object":"list","data":[` + baseCard + `, ` + adapterCard + `]}`
)

func engine(w http.ResponseWriter, r *http.Request) {
	body, ok := map[string]string{healthPath: "", modelsPath: modelList, metricsPath: vllmPage}[r.URL.Path]
	if !ok {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = io.WriteString(w, body)
}

func newServer(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func clientOf(t *testing.T, url string, h2c bool) *Client {
	c := &Client{URL: url, HTTP: NewHTTPClient(Options{H2C: h2c})}
	t.Cleanup(c.HTTP.CloseIdleConnections)
	return c
}

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := newServer(t, handler)
	server.Start()
	return clientOf(t, server.URL, false)
}

func wantAdvice(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
}

func TestQuestionsShareAConnectionAndCarryTheKey(t *testing.T) {
	for _, h2c := range []bool{false, true} {
		var connections atomic.Int32
		server := newServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer k" || (r.ProtoMajor == 2) != h2c || r.Header.Get("Accept-Encoding") != "" {
				t.Errorf("got %s with %v", r.Proto, r.Header)
			}
			http.StripPrefix("/prefix", http.HandlerFunc(engine)).ServeHTTP(w, r)
		})
		server.Config.Protocols = new(http.Protocols)
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.Start()
		c := clientOf(t, server.URL+"/prefix", h2c)
		c.APIKey = "k"

		cards, modelsErr := c.Models(t.Context())
		load, loadErr := c.Load(t.Context()) // This reuses the buffer that the cards came from.
		if err := errors.Join(modelsErr, loadErr, c.Health(t.Context())); err != nil {
			t.Fatal(err)
		}
		want := []Card{
			{ID: "org/m", Root: "/w/m", OwnedBy: "vllm", MaxModelLen: 4096, Raw: []byte(baseCard)},
			{ID: "lora", Parent: "org/m", Raw: []byte(adapterCard)},
		}
		if !reflect.DeepEqual(cards, want) || load.Running != 3 {
			t.Errorf("h2c %v: got %+v and %+v", h2c, cards, load)
		}
		for range 20 {
			if err := c.Health(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		// net/http uses a new HTTP/2 connection before it pools it, so the next questions may dial again.
		if n := connections.Load(); n > 1 && !h2c || n > 5 {
			t.Errorf("h2c %v: 23 questions took %d connections", h2c, n)
		}
	}
}

func TestStatusesSayWhatToDo(t *testing.T) {
	var status atomic.Int32
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("a redirect was followed")
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(status.Load()))
	})
	for code, want := range map[int32]string{
		307: "redirects are not followed",
		401: "/health answered 401 Unauthorized: set api_key_file",
		404: "base URL",
		500: "see the engine's log",
		503: "starting",
	} {
		status.Store(code)
		err := c.Health(t.Context())
		wantAdvice(t, err, want)
		if Refused(err) {
			t.Errorf("%v counts as a closed port", err)
		}
	}
	status.Store(404)
	_, err := c.Load(t.Context())
	wantAdvice(t, err, "--enable-metrics")
	status.Store(401)
	c.APIKey = "wrong"
	_, err = c.Models(t.Context())
	wantAdvice(t, err, "the engine's own --api-key")
}

func TestAClosedPortIsRefused(t *testing.T) {
	server := newServer(t, engine)
	server.Start()
	server.Close()
	err := clientOf(t, server.URL, false).Health(t.Context())
	wantAdvice(t, err, "connection refused by "+server.Listener.Addr().String())
	if !Refused(err) {
		t.Error("Refused is false")
	}
}

func TestASilentEngineTimesOut(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == metricsPath {
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	})
	for _, ask := range []func(context.Context) error{
		c.Health,
		func(ctx context.Context) error { _, err := c.Load(ctx); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		err := ask(ctx)
		cancel()
		wantAdvice(t, err, "in time")
		if !errors.Is(err, context.DeadlineExceeded) || Refused(err) {
			t.Errorf("the cause of %v is lost", err)
		}
	}
}

func TestTheWrongProtocolIsNamed(t *testing.T) {
	plain, secure := newServer(t, engine), newServer(t, engine)
	plain.Start()
	secure.StartTLS()
	health := func(url string, h2c bool) error { return clientOf(t, url, h2c).Health(t.Context()) }
	wantAdvice(t, health("https://"+plain.Listener.Addr().String(), false), "does not speak TLS")
	wantAdvice(t, health("http://"+secure.Listener.Addr().String(), false), "https://")
	wantAdvice(t, health(secure.URL, false), "upstream.ca_file")
	wantAdvice(t, health(plain.URL, true), "upstream.http2")
}

// The errors are built here, so that no name is looked up and no other host is dialled.
func TestFailuresToConnectSayWhatToDo(t *testing.T) {
	u := &url.URL{Host: "gpu:8000"}
	dial := func(err error) error { return transportError(u, healthPath, &net.OpError{Op: "dial", Err: err}) }
	wantAdvice(t, dial(&net.DNSError{IsNotFound: true}), "unknown host gpu: correct the name")
	wantAdvice(t, dial(&net.DNSError{Err: "server misbehaving"}), "this machine's DNS")
	wantAdvice(t, dial(context.DeadlineExceeded), "firewall")
}

func TestBadBodiesAreErrors(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"over the limit of 4 MiB": func(w http.ResponseWriter, _ *http.Request) {
			for range 1024 {
				if _, err := w.Write(make([]byte, 16<<10)); err != nil {
					return
				}
			}
		},
		"names one engine": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "5000000") },
		"closed the connection": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "5000")
			_, _ = io.WriteString(w, vllmPage)
		},
	} {
		_, err := serve(t, handler).Load(t.Context())
		wantAdvice(t, err, want)
	}
	for _, page := range []string{"", "<html>", "[]", "{}", `{"data":null}`, `{"data":[{}]}`, `{"data":["m"]}`, modelList[:50]} {
		_, err := parseModels([]byte(page))
		wantAdvice(t, err, "not an OpenAI model list")
	}
	if cards, err := parseModels([]byte(`{"data":[]}`)); len(cards) != 0 || err != nil {
		t.Errorf("an empty list gave %v, %v", cards, err)
	}
}

func TestTheEnvironmentsProxyIsNotUsed(t *testing.T) {
	if NewHTTPClient(Options{}).Transport.(*getter).general.Proxy != nil {
		t.Error("the transport has a proxy")
	}
}

func TestAnAddressIsDialledUnderTheURLsName(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		server := newServer(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.Host != "example.com:1" || r.TLS.ServerName != "example.com" || (r.ProtoMajor == 2) != http2 {
				t.Errorf("got %s for %s, named %s in TLS", r.Proto, r.Host, r.TLS.ServerName)
			}
		})
		server.EnableHTTP2 = http2
		server.StartTLS()
		roots := x509.NewCertPool()
		roots.AddCert(server.Certificate())
		client := NewHTTPClient(Options{H2C: http2, TLS: func() *tls.Config { return &tls.Config{RootCAs: roots} }, Address: server.Listener.Addr().String()})
		t.Cleanup(client.CloseIdleConnections)
		// The test server's certificate lists example.com. No name is looked up.
		if err := (&Client{URL: "https://example.com:1", HTTP: client}).Health(t.Context()); err != nil {
			t.Error(err)
		}
		wantAdvice(t, (&Client{URL: "https://other.invalid:1", HTTP: client}).Health(t.Context()), "use a name that it lists")
	}
}

func TestPostReturnsTheAnswerAndQuotesNothingInErrors(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Type") != jsonType || r.Header.Get("Authorization") != "Bearer k" || r.Header["Idempotency-Key"] != nil {
			t.Errorf("got %v", r.Header)
		}
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/refuse":
			w.WriteHeader(http.StatusBadRequest)
		case "/large":
			body = make([]byte, maxAnswerBytes)
		case "/huge":
			body = make([]byte, maxAnswerBytes+1)
		}
		_, _ = w.Write(body)
	})
	c.APIKey = "k"
	const body = `{"prompt":"private"}`
	if got, err := c.Post(t.Context(), "/echo", []byte(body)); string(got) != body || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := c.Post(t.Context(), "/refuse", []byte(body))
	if status, ok := errors.AsType[*StatusError](err); !ok || status.Status != 400 || strings.Contains(err.Error(), "private") {
		t.Errorf("got %v", err)
	}
	if got, err := c.Post(t.Context(), "/large", nil); len(got) != maxAnswerBytes || err != nil {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	_, err = c.Post(t.Context(), "/huge", nil)
	wantAdvice(t, err, "over the limit of 32 MiB")
}
