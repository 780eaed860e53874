package server_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestBodiesReachTheEngineByteForByte(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		g := start(func(c *config.Config) {
			c.Models = []config.Model{{Name: "m", Aliases: []string{"short"}, Tokenizer: "builtin:sim"}}
		}, newMock(t, echo).URL+"/prefix")
		rest := ` "seed":18446744073709551615,"t":1.0,"x":{"model":"short"},"messages":[{"content":null,"role":"<&>\u00e9"},7]} `
		big := `,"messages":[{"role":"user","content":"` + strings.Repeat("long ", 1<<20) + `"}]}`
		for sent, want := range map[string]string{
			`{"model" : "m",` + rest:     `{"model" : "m",` + rest,
			`{"model" : "short",` + rest: `{"model" : "m",` + rest,
			`{` + rest:                   `{"model":"m",` + rest,
			`{"model":"short"` + big:     `{"model":"m"` + big,
			`{"model":"m","prompt":[[1,2],[3]],"messages":"not a list"}`: `{"model":"m","prompt":[[1,2],[3]],"messages":"not a list"}`,
		} {
			for _, path := range []string{rig.ChatPath, "/v1/completions?a=b%20c"} {
				r := g.Post(g.URL+path, sent)
				proto := map[bool]string{true: "HTTP/2.0", false: "HTTP/1.1"}[strings.HasSuffix(t.Name(), "h2c")]
				if r.Body != want || r.Header.Get("Engine-Saw") != proto+" /prefix"+path {
					t.Errorf("the engine got %.200s as %s (%v), want %.200s", r.Body, r.Header.Get("Engine-Saw"), r.Err, want)
				}
			}
		}
	})
}

func TestStreamsReachTheClientUnchangedUnderAnyChunking(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		var chunks atomic.Pointer[[]string]
		g := start(nil, newMock(t, func(w http.ResponseWriter, _ *http.Request) {
			for _, chunk := range *chunks.Load() {
				send(w, chunk)
			}
		}).URL)
		lines := rapid.SampledFrom([]string{": keep-alive\n\n", "event: x\r\n", "data: {\"a\":\"é\"}\r\n\r\n", "\n", ":" + strings.Repeat("c", 40_000) + "\n"})
		rapid.Check(t, func(t *rapid.T) {
			whole := strings.Join(rapid.SliceOfN(lines, 0, 6).Draw(t, "lines"), "") + "data: [DONE]\n\n"
			var cut []string
			for rest := whole; rest != ""; {
				n := min(len(rest), rapid.SampledFrom([]int{1, 3, 10, 9000}).Draw(t, "size"))
				cut, rest = append(cut, rest[:n]), rest[n:]
			}
			chunks.Store(&cut)
			if r := g.Chat(stream); r.Body != whole || r.Err != nil {
				t.Fatalf("got %.200q, %v", r.Body, r.Err)
			}
		})
	})
}

func TestEachEventIsFlushedAtOnce(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		seen := make(chan struct{})
		g := start(nil, newMock(t, func(w http.ResponseWriter, _ *http.Request) {
			for i := range 3 {
				send(w, fmt.Sprintf("data: %d\n\n", i))
				<-seen
			}
		}).URL)
		events := g.openStream("")
		for i := range 3 {
			event := make([]byte, len("data: 0\n\n"))
			if _, err := io.ReadFull(events, event); err != nil || string(event) != fmt.Sprintf("data: %d\n\n", i) {
				t.Fatalf("%q, %v", event, err)
			}
			seen <- struct{}{}
		}
	})
}

func TestHeadersPassExceptThoseOfOneHop(t *testing.T) {
	got := make(chan http.Header, 1)
	engine := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		got <- r.Header
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
		w.Header().Set("Connection", "X-Engine-Hop")
		w.Header().Set("X-Engine-Hop", "1")
		w.Header().Set("X-Request-Id", "the engine's")
		w.Header().Set("X-Inferrail-Prompt-Tokens", "99")
	})
	r := start(t, nil, engine.URL).Chat(hello, "Authorization", "Bearer mine", "X-Custom", "kept", "X-Request-Id", "abc-1",
		"Connection", "X-Client-Hop", "X-Client-Hop", "1", "Proxy-Authorization", "secret")
	sent := <-got
	for name, want := range map[string]string{
		"Authorization": "Bearer mine", "X-Custom": "kept", "X-Request-Id": "abc-1",
		"X-Client-Hop": "", "Proxy-Authorization": "", "Accept-Encoding": "",
	} {
		if sent.Get(name) != want {
			t.Errorf("the engine got %s: %q", name, sent.Get(name))
		}
	}
	for name, want := range map[string]string{
		"Set-Cookie": "a=1,b=2", "X-Engine-Hop": "", "X-Request-Id": "abc-1", "Content-Type": "",
		"X-Inferrail-Replica": "r0", "X-Inferrail-Policy": "fleet_cost", "X-Inferrail-Prompt-Tokens": "", "X-Inferrail-Cached-Tokens": "",
	} {
		if value := strings.Join(r.Header.Values(name), ","); value != want {
			t.Errorf("the client got %s: %q", name, value)
		}
	}
}

func TestAnEngineKeyReplacesTheClients(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		engine := newMock(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Authorization"]) })
		g := start(func(c *config.Config) { c.Replicas[0].APIKey = "engine-key" }, engine.URL)
		if r := g.Chat(hello, "Authorization", "Bearer mine"); r.Body != "[Bearer engine-key]" {
			t.Errorf("%+v", r)
		}
	})
}

func TestAnIllFormedRequestIDIsReplaced(t *testing.T) {
	g := start(t, nil, newMock(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Request-Id")) }).URL)
	seen := map[string]bool{}
	for _, id := range []string{"", "two words", "é", strings.Repeat("x", 129)} {
		r := g.Chat(hello, "X-Request-Id", id)
		if !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(r.Body) || r.Header.Get("X-Request-Id") != r.Body || seen[r.Body] {
			t.Errorf("%q became %+v", id, r)
		}
		seen[r.Body] = true
	}
}

func TestPromptsAndKeysAreLoggedOnlyOnRequest(t *testing.T) {
	for _, wanted := range []bool{false, true} {
		g := start(t, func(c *config.Config) {
			c.Logging.LogPrompts, c.Replicas[0].APIKey = wanted, "sesame"
		}, newMock(t, answer(http.StatusBadGateway, "")).URL)
		g.Chat(hello, "Authorization", "Bearer sesame")
		if log := g.Log(); strings.Contains(log, "hello") != wanted || strings.Contains(log, "sesame") {
			t.Errorf("log_prompts is %v", wanted)
		}
	}
}
