package field_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

const audioForm = "--cut\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\nContent-Type: audio/wav\r\n\r\n" +
	"RIFF\x00\xff\r\n--cu\r\nname=\"model\"\r\n--cut\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nMODEL\r\n--cut--\r\n"

func TestEveryInferenceRoutePassesAndCountsAsLoad(t *testing.T) {
	const messages = `"messages":[{"role":"user","content":"TEXT"}]`
	routes := map[string]string{
		"/v1/completions":           `{"model":"MODEL","prompt":"TEXT"}`,
		"/v1/messages":              `{"model":"MODEL","max_tokens":8,` + messages + `}`,
		"/v1/messages/count_tokens": `{"model":"MODEL",` + messages + `}`,
		"/v1/responses":             `{"model":"MODEL","input":"TEXT"}`,
		"/v1/embeddings":            `{"model":"MODEL","input":["TEXT","b"]}`,
		"/v1/rerank":                `{"model":"MODEL","query":"TEXT","documents":["a","b"]}`,
		"/v1/score":                 `{"model":"MODEL","text_1":"TEXT","text_2":["a"]}`,
		"/classify":                 `{"model":"MODEL","input":"TEXT"}`,
		"/tokenize":                 `{"model":"MODEL","prompt":"TEXT"}`,
		"/detokenize":               `{"model":"MODEL","tokens":[1,2]}`,
		"/v1/audio/transcriptions":  audioForm,
		"/v1/audio/translations":    audioForm,
	}
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		f := newFleet(t, 2)
		g := start(t, f, protocol, aliased)
		for path, template := range routes {
			const n = 10
			body := func(model string, i int) string {
				return strings.NewReplacer("MODEL", model, "TEXT", named(i, path)).Replace(template)
			}
			name, answer := named(path, "call"), newGate()
			f.set(prefillingUntil(answer))
			wait := g.together(n, func(i int) request {
				r := request{name: named(name, i), path: path, body: body([]string{"m", "chat"}[i%2], i)}
				if template == audioForm {
					return r.with("Content-Type", "multipart/form-data; boundary=cut")
				}
				return r
			})
			if f.await(name, n); g.inFlight() != n || slices.Min(f.counts(name)) < n/2-1 {
				t.Errorf("%s: %d are counted in flight, and the engines have %v", path, g.inFlight(), f.counts(name))
			}
			answer.open()
			wait()
			for i := range n {
				if v := f.only(named(name, i)); v.path != path || v.body != body("m", i) {
					t.Errorf("%s: the engine got %s %q", path, v.path, v.body)
				}
			}
			g.AwaitIdle()
		}
		for _, path := range []string{"/invocations", "/reset_prefix_cache", "/v1/load_lora_adapter", "/v1/responses/..%2f..%2fsleep/cancel"} {
			rig.Refused(t, g.do(chat("control", whole).to(path)), http.StatusNotFound, "no route")
		}
		if len(f.seen("control")) > 0 {
			t.Error("a control route reached an engine")
		}
	})
}

// storing keeps responses as an engine does: only the one that made an id knows it. Ids say nothing of their maker.
func storing(c *call) {
	var body struct {
		Previous string `json:"previous_response_id"`
	}
	_ = json.Unmarshal([]byte(c.body), &body) // a fetch has no body
	needs := body.Previous
	if rest, ok := strings.CutPrefix(c.r.URL.Path, "/v1/responses/"); ok {
		needs = strings.TrimSuffix(rest, "/cancel")
	}
	made := fmt.Sprintf(`{"object":"response","output":[{"id":"msg_1"}],"id":"resp_%s","usage":{"input_tokens":9}}`, c.name)
	switch {
	case needs != "" && len(fleet{c.engine}.attempts(strings.TrimPrefix(needs, "resp_"))) == 0:
		c.refuse(http.StatusNotFound)
	case c.stream:
		c.head()
		c.send("event: response.created\ndata: {\"type\":\"response.created\",\"response\":" + made[:50])
		c.send(made[50:] + "}\n\n")
		c.send("event: response.output_text.delta\ndata: {\"type\":\"response.output_text.delta\",\"delta\":\"word\"}\n\n")
	default:
		c.reply(http.StatusOK, made)
	}
}

func responseAfter(previous, name string, stream bool) request {
	if previous != "" {
		previous = `,"previous_response_id":"resp_` + previous + `"`
	}
	return request{name: name, path: "/v1/responses", body: fmt.Sprintf(`{"model":"m","stream":%t,"input":%q%s}`, stream, name, previous)}
}

func TestAResponsesChainReachesItsOwnerOrFailsClearly(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		f := newFleet(t, 4, doing(storing))
		g, other := start(t, f, protocol), start(t, f, protocol)
		for i, e := range f {
			g.through(e.id, func() { g.serve(responseAfter("", named("link", i, 0), i%2 == 0)) })
		}
		g.cordon("e3", "cordon")
		for i, e := range f {
			for link := 1; link < 4; link++ {
				previous, name := named("link", i, link-1), named("link", i, link)
				for _, r := range []request{
					responseAfter(previous, name, (i+link)%2 == 0),
					{name: named("fetch", name), method: http.MethodGet, path: "/v1/responses/resp_" + name},
					{name: named("cancel", name), path: "/v1/responses/resp_" + name + "/cancel"},
				} {
					if g.serve(r); f.only(r.name).engine != e {
						t.Errorf("%s went to %s, want %s", r.name, f.only(r.name).engine.id, e.id)
					}
				}
			}
		}
		if len(f.attempts("")) > 0 {
			t.Error("the gateway asked engines for responses that it had seen made")
		}
		for i := range f {
			other.serve(responseAfter(named("link", i, 3), named("elsewhere", i), whole))
		}

		rig.Refused(t, g.do(responseAfter("never", "unknown", whole)), http.StatusNotFound, "resp_never")
		rig.Refused(t, g.get("/v1/responses/resp_never"), http.StatusNotFound, "resp_never")
		f[0].kill()
		rig.Eventually(t, "the owner is missed", func() bool { return !g.replica(f[0]).Healthy })
		rig.Refused(t, g.do(responseAfter("link-0-3", "orphan", whole)), http.StatusServiceUnavailable, "previous response")
		rig.Refused(t, g.get("/v1/responses/resp_link-0-3"), http.StatusServiceUnavailable, "e0")
		if len(f.seen("orphan"))+len(f.seen("unknown")) > 0 {
			t.Error("a chain went to an engine that does not hold it")
		}
	})
}

func TestOurOwnErrorsUseTheCallersDialect(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	f := newFleet(t, 1)
	g := start(t, f)
	check := func(r request, status int, anthropicType string) {
		t.Helper()
		for _, path := range []string{rig.ChatPath, "/v1/responses", "/v1/embeddings"} {
			rig.Refused(t, g.do(r.to(path)), status, "")
		}
		for _, path := range []string{"/v1/messages", "/v1/messages/count_tokens"} {
			var body struct {
				Type  string
				Error struct{ Type, Message string }
			}
			got := g.do(r.to(path))
			if json.Unmarshal([]byte(got.Body), &body) != nil || got.Status != status || body.Type != "error" ||
				body.Error.Type != anthropicType || body.Error.Message == "" {
				t.Errorf("%s: got %v, want Anthropic's %s", path, got, anthropicType)
			}
		}
	}
	check(request{body: `{"model":`}, http.StatusBadRequest, "invalid_request_error")
	check(chatWith("unknown", "x"), http.StatusNotFound, "not_found_error")
	check(request{method: http.MethodPut}, http.StatusMethodNotAllowed, "invalid_request_error")
	f.set(doing((*call).drop))
	check(chat("dropped", whole), http.StatusBadGateway, "api_error")
	g.cordon("e0", "cordon")
	check(chat("nowhere", whole), http.StatusServiceUnavailable, "overloaded_error")
}
