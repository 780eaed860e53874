package field_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestNoPolicyRoutesToAnUnhealthyReplicaOrAnotherModel(t *testing.T) {
	policies := []string{"fleet_cost", "cost_model", "kv_aware", "prefix_hash", "least_request", "p2c", "round_robin", "random"}
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		f := newFleet(t, 3)
		g := start(t, f, protocol, func(c *config.Config) {
			c.Health.Interval = 4 * time.Millisecond
			for _, policy := range policies { // each has a model of its name
				c.Models = append(c.Models, config.Model{Name: policy, Policy: policy})
			}
		})
		sent := 0
		rapid.Check(t, func(rt *rapid.T) {
			healthy, models := map[*engine]bool{}, map[*engine][]string{}
			for _, e := range f {
				healthy[e] = rapid.IntRange(0, 2).Draw(rt, "health") < 2
				models[e] = rapid.SliceOfDistinct(rapid.SampledFrom(policies), rapid.ID).Draw(rt, "models")
				slices.Sort(models[e])
				if e.set(serving(models[e]...), probed(failing)); healthy[e] {
					e.set(probed(passing))
				}
			}
			rig.Eventually(t, "the gateway has heard", func() bool {
				replicas := g.Replicas()
				return !slices.ContainsFunc(f, func(e *engine) bool {
					r := replicas[slices.Index(f, e)]
					return r.Healthy != healthy[e] || r.Healthy && !slices.Equal(slices.Sorted(slices.Values(r.Models)), models[e])
				})
			})
			for _, model := range policies {
				sent++
				fit := func(e *engine) bool { return healthy[e] && slices.Contains(models[e], model) }
				// Few prompts, so that the engine which holds one is often the one that has fallen ill.
				prompt := rig.Message("user", text(rapid.IntRange(0, 2).Draw(rt, "prompt"), 100))
				got := g.do(request{name: named(sent), body: rig.ChatBody(model, rapid.Bool().Draw(rt, "stream"), prompt)})
				for _, v := range f.attempts(named(sent)) {
					if !fit(v.engine) {
						rt.Fatalf("%s chose %s", model, v.engine.id)
					}
				}
				if possible := slices.ContainsFunc(f, fit); served(got) != possible || !possible && got.Status != http.StatusServiceUnavailable {
					rt.Fatalf("%s: got %v", model, got)
				}
			}
		})
	})
}

// cut splits s at random places.
func cut(rt *rapid.T, s string) (pieces []string) {
	places := rapid.SliceOfN(rapid.IntRange(0, len(s)), 0, 12).Draw(rt, "cuts")
	slices.Sort(places)
	from := 0
	for _, to := range append(places, len(s)) {
		pieces, from = append(pieces, s[from:to]), to
	}
	return pieces
}

func anyBytes() *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 40), func(b []byte) string { return string(b) })
}

func TestAnEnginesBytesReachTheClientUnderAnyChunking(t *testing.T) {
	fragment := rapid.OneOf(anyBytes(), rapid.SampledFrom([]string{
		tokenEvent, doneEvent, comment, "\n", "\r", "\r\n", ":", "data", "data:", "data: ", "event: error\n", `{"error":{`, `{"type":"error"`,
		"data: " + engineError(400) + "\n\n", `"usage":{"prompt_tokens":`, `data: {"type":"response.created","response":{"id":"r"}}` + "\n\n",
		strings.Repeat("x", 9<<10), ":" + strings.Repeat("y", 70<<10) + "\n",
	}))
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		f := newFleet(t, 1)
		g := start(t, f, protocol)
		rapid.Check(t, func(rt *rapid.T) {
			fragments := rapid.SliceOfN(fragment, 0, 8).Draw(rt, "fragments")
			status := rapid.SampledFrom([]int{200, 200, 200, 200, 202, 400, 404, 429, 500, 503}).Draw(rt, "status")
			kind := rapid.SampledFrom([]string{"text/event-stream", "text/event-stream", "application/json"}).Draw(rt, "type")
			if kind == "text/event-stream" { // a stream with no event at all is a failure
				fragments = slices.Insert(fragments, rapid.IntRange(0, len(fragments)).Draw(rt, "place"), "\n"+tokenEvent)
			}
			want := strings.Join(fragments, "")
			pieces := cut(rt, want)
			f.set(doing(func(c *call) {
				c.w.Header().Set("Content-Type", kind)
				c.w.Header()["X-Engine"] = []string{"one", "two"}
				c.w.WriteHeader(status)
				for _, piece := range pieces {
					fmt.Fprint(c.w, piece)
					c.w.(http.Flusher).Flush()
					time.Sleep(100 * time.Microsecond) // or the pieces would be read as one
				}
			}))
			path := rapid.SampledFrom([]string{rig.ChatPath, "/v1/messages", "/v1/responses"}).Draw(rt, "path")
			got := g.do(chat("any", rapid.Bool().Draw(rt, "stream")).to(path))
			if got.Status != status || got.Body != want || got.Err != nil || got.Header.Get("Content-Type") != kind || len(got.Header["X-Engine"]) != 2 {
				rt.Fatalf("got %v with %v, want %d %.300q", got, got.Header, status, want)
			}
		})
		g.AwaitIdle()
	})
}

var inferencePaths = []string{
	rig.ChatPath, "/v1/completions", "/v1/messages", "/v1/messages/count_tokens", "/v1/responses", "/v1/embeddings", "/v1/rerank",
	"/v1/score", "/classify", "/tokenize", "/detokenize",
}

// anyMembers writes the inside of a JSON object, mostly with the names that the gateway looks for.
func anyMembers(rt *rapid.T, depth int) (members []string) {
	names := []string{
		"messages", "content", "role", "type", "text", "tools", "prompt", "input", "system", "stream", "user", "max_tokens", "query",
		"documents", "image_url", "tool_calls", "function", "store", "cache_salt", "Model", `\u00e9`, "",
	}
	if depth > 0 {
		names = append(names, "model")
	}
	for range rapid.IntRange(0, 4).Draw(rt, "members") {
		space := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(rt, "space")
		members = append(members, space+`"`+rapid.SampledFrom(names).Draw(rt, "name")+`"`+space+":"+anyValue(rt, depth+1)+space)
	}
	return members
}

func anyValue(rt *rapid.T, depth int) string {
	switch kind := rapid.IntRange(0, 4).Draw(rt, "kind"); {
	case kind == 0 && depth < 5:
		return "{" + strings.Join(anyMembers(rt, depth), ",") + "}"
	case kind == 1 && depth < 5:
		items := make([]string, rapid.IntRange(0, 3).Draw(rt, "items"))
		for i := range items {
			items[i] = anyValue(rt, depth+1)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case kind == 2:
		quoted, err := json.Marshal(rapid.String().Draw(rt, "string"))
		must(err)
		return string(quoted)
	}
	return rapid.SampledFrom([]string{
		"null", "true", "0", "-1", "1.50", "1E400", "18446744073709551616", `"user"`, `"text"`, `"image_url"`, `"chat"`, `"<&>\/"`,
		`"x-anthropic-billing-header"`, `"` + text("long", 400) + `"`,
	}).Draw(rt, "scalar")
}

// inPieces makes a request whose body has no announced length, and arrives as it is cut.
func (g *gateway) inPieces(r request, pieces []string) rig.Response {
	readers := make([]io.Reader, len(pieces))
	for i, piece := range pieces {
		readers[i] = strings.NewReader(piece)
	}
	req, err := http.NewRequestWithContext(g.clients, http.MethodPost, g.URL+r.path, io.MultiReader(readers...))
	must(err)
	req.Header.Set("X-Test-Name", r.name)
	return rig.Read(g.HTTP.Do(req))
}

func TestRequestBodiesReachTheEngineByteForByte(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		f := newFleet(t, 2)
		g := start(t, f, protocol, aliased, tokenizer("builtin:sim"))
		sent := 0
		rapid.Check(t, func(rt *rapid.T) {
			members := anyMembers(rt, 0)
			place := rapid.IntRange(0, len(members)).Draw(rt, "place")
			key := rapid.SampledFrom([]string{`"model":`, ` "mod\u0065l" : `}).Draw(rt, "key")
			with := func(model string) string {
				return "{" + strings.Join(slices.Insert(slices.Clone(members), place, key+`"`+model+`"`), ",") + "}"
			}
			sent++
			r := request{name: named(sent), path: rapid.SampledFrom(inferencePaths).Draw(rt, "path")}
			r.body = with(rapid.SampledFrom([]string{"m", "chat"}).Draw(rt, "model"))
			var got rig.Response
			if rapid.Bool().Draw(rt, "chunked") {
				got = g.inPieces(r, cut(rt, r.body))
			} else {
				got = g.do(r)
			}
			visits := f.attempts(r.name)
			if !served(got) || len(visits) != 1 {
				rt.Fatalf("%s: got %v after %d attempts", r.body, got, len(visits))
			}
			if want := with("m"); visits[0].size != len(want) || len(want) <= keptBytes && visits[0].body != want {
				rt.Fatalf("the engine got %s, want %s", visits[0].body, want)
			}
		})
	})
}

func TestNoRequestHoweverMalformedGetsAGatewayFailure(t *testing.T) {
	paths := slices.Concat(inferencePaths, []string{
		"/v1/audio/transcriptions", "/v1/audio/transcriptions", "/v1/models", "/ready", "/", "//v1/completions", "/v1/%2e%2e/x", "/%00%ff",
		"/v1/responses/", "/v1/responses/x", "/v1/responses/x/cancel", "/v1/responses/%0d%0a", "/v1/completions?a=%zz&é",
	})
	headers := [][]string{
		nil, {"Content-Type", "multipart/form-data; boundary=cut"}, {"Content-Type", "multipart/form-data"}, {"Content-Type", "\xff;="},
		{"Content-Encoding", "gzip"}, {"X-Request-Id", strings.Repeat("é", 200)}, {"X-Session-Id", "\xff"}, {"Expect", "100-continue"},
	}
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		g := start(t, newFleet(t, 2), protocol, aliased, tokenizer("builtin:sim"))
		rapid.Check(t, func(rt *rapid.T) {
			for range 3 {
				body := []byte(rapid.SampledFrom([]string{
					"{" + strings.Join(anyMembers(rt, 1), ",") + "}", anyValue(rt, 1), strings.Replace(audioForm, "MODEL", "chat", 1),
					responseAfter("x", "y", streamed).body, chat("x", streamed).body, strings.Repeat("[", 20_000), "",
				}).Draw(rt, "body"))
				for range rapid.IntRange(0, 2).Draw(rt, "edits") {
					from := rapid.IntRange(0, len(body)).Draw(rt, "from")
					to := rapid.IntRange(from, min(from+8, len(body))).Draw(rt, "to")
					body = slices.Replace(body, from, to, []byte(anyBytes().Draw(rt, "insert"))...)
				}
				got := g.do(request{
					method: rapid.SampledFrom([]string{"POST", "POST", "POST", "POST", "GET", "PUT", "BREW"}).Draw(rt, "method"),
					path:   rapid.SampledFrom(paths).Draw(rt, "path"), header: rapid.SampledFrom(headers).Draw(rt, "header"), body: string(body),
				})
				if got.Err != nil || got.Status >= 500 || got.Header.Get("X-Request-Id") == "" ||
					got.Status >= 400 && (!json.Valid([]byte(got.Body)) || !strings.Contains(got.Body, `"message"`)) {
					rt.Fatalf("got %v", got)
				}
			}
		})
		g.AwaitIdle()
		g.ejectedNobody()
	})
}

func TestARequestSucceedsIfAHealthyReplicaIsWithinItsAttempts(t *testing.T) {
	faults := map[string]func(*engine){
		"closed port": (*engine).kill,
		"429":         func(e *engine) { e.set(doing(refusing(429))) },
		"502":         func(e *engine) { e.set(doing(refusing(502))) },
		"503":         func(e *engine) { e.set(doing(refusing(503))) },
		"504":         func(e *engine) { e.set(doing(refusing(504))) },
		"reset":       func(e *engine) { e.set(doing((*call).reset)) },
		"only a head": func(e *engine) { e.set(doing(func(c *call) { c.send(""); c.drop() })) },
		"a comment":   func(e *engine) { e.set(doing(func(c *call) { c.send(comment) })) },
		"503 within":  func(e *engine) { e.set(doing(func(c *call) { c.failWithin(503) })) },
		"500 within":  func(e *engine) { e.set(doing(func(c *call) { c.failWithin(500) })) },
		"model gone":  func(e *engine) { e.set(serving("other")) },
	}
	fault := rapid.SampledFrom(slices.Sorted(maps.Keys(faults)))
	overBothProtocols(t, func(t *testing.T, protocol option) {
		rapid.Check(t, func(rt *rapid.T) {
			f := newFleet(rt, 3)
			g := start(rt, f, protocol)
			g.serveMany("before", rapid.IntRange(0, 3).Draw(rt, "before")) // so that some connections are reused
			well := rapid.IntRange(0, len(f)-1).Draw(rt, "well")
			for i, e := range f {
				if i != well {
					faults[fault.Draw(rt, "fault")](e)
				}
			}
			for i := range 2 {
				r := chat(named("request", i), rapid.Bool().Draw(rt, "stream"))
				if got := g.serve(r); strings.Contains(got.Body, "error") || len(f[well:well+1].attempts(r.name)) != 1 {
					rt.Fatalf("got %v after attempts on %v", got, f.counts(r.name))
				}
			}
			g.AwaitIdle()
		})
	})
}
