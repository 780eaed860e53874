package field_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
)

func aliased(c *config.Config) { c.Models = []config.Model{{Name: "m", Aliases: []string{"chat"}}} }

func TestBodiesReachTheEngineAsTheyWereWritten(t *testing.T) {
	const hello = `"messages":[{"role":"user","content":"hello"}]`
	// MODEL stands for the top-level field with its comma.
	bodies := map[string]request{
		"unknown fields and values": {body: `{MODEL` + hello + `,"reasoning_effort":"cosmic","x_new":{"a":[1.50,1e3,-0]}}`},
		"an unknown role and part":  {body: `{MODEL"messages":[{"role":"critic","content":[{"type":"hologram","depth":3}]}]}`},
		"a tool without parameters": {body: `{"tools":[{"type":"function","function":{"name":"now"}}],MODEL` + hello + `}`},
		"null content": {body: `{MODEL"messages":[{"role":"assistant","content":null,` +
			`"tool_calls":[{"id":"1","type":"function","function":{"name":"now","arguments":"{}"}}]}]}`},
		"unsorted schema keys": {body: `{MODEL` + hello + `,"response_format":{"type":"json_schema",` +
			`"json_schema":{"schema":{"properties":{"z":{},"a":{},"m":{}}}}}}`},
		"64-bit seeds":            {body: `{"seed":9223372036854775807,MODEL"other":18446744073709551615,` + hello + `}`},
		"markup and escapes":      {body: `{MODEL"messages":[{"role":"user","content":"<a>&\u003c\/ é \ud83d\ude00 \u2028"}]}`},
		"a nested model":          {body: `{"metadata":{"model":"chat"},"note":"\"model\":\"chat\"",MODEL"Model":"chat",` + hello + `}`},
		"white space":             {body: " \r\n{\t MODEL\n  " + hello + "\n}\n"},
		"a prompt of tokens":      {path: "/v1/completions", body: `{MODEL"prompt":[1,2, 3,151643]}`},
		"a batch of tokens":       {path: "/v1/completions", body: `{MODEL"prompt":[[1,2],[3]]}`},
		"impossible tokens":       {path: "/v1/completions", body: `{MODEL"prompt":[-1,1e99,"x"]}`},
		"messages of no shape":    {body: `{MODEL"messages":17,"tools":"many","stream":{},"max_tokens":"lots"}`},
		"no messages":             {body: `{MODEL"x":0}`},
		"half a surrogate pair":   {body: `{MODEL"messages":[{"role":"user","content":"cut \ud83d"}]}`},
		"a repeated field":        {body: `{MODEL` + hello + `,` + hello + `}`},
		"deep nesting":            {body: `{MODEL` + hello + `,"x":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`},
		"Python's numbers":        {body: `{MODEL` + hello + `,"logit_bias":{"1":-Infinity},"x":NaN}`},
		"Messages, with a query":  {path: "/v1/messages?beta=true", body: `{MODEL"max_tokens":8,"thinking":{"type":"new"},` + hello + `}`},
		"Responses with new item": {path: "/v1/responses", body: `{MODEL"input":[{"type":"teleport_call","to":"<b>"}]}`},
	}
	each(t, map[string]string{"content": "", "tokens": "builtin:sim"}, func(t *testing.T, spec string) {
		takeTurn(t)
		f := newFleet(t, 1)
		g := start(t, f, aliased, tokenizer(spec))
		for name, r := range bodies {
			with := func(field string) string { return strings.Replace(r.body, "MODEL", field, 1) }
			for how, c := range map[string]struct{ sent, want string }{
				"plain":   {with(`"model" : "m",`), with(`"model" : "m",`)},
				"aliased": {with(`"model" : "ch\u0061t",`), with(`"model" : "m",`)},
				"added":   {with(""), strings.Replace(with(""), "{", `{"model":"m",`, 1)},
			} {
				sent := request{name: named(name, how), path: r.path, body: c.sent}
				if !served(g.serve(sent)) {
					continue
				}
				if v := f.only(sent.name); v.body != c.want || r.path != "" && v.path != r.path {
					t.Errorf("%s: the engine got %s %s, want %s", sent.name, v.path, v.body, c.want)
				}
			}
		}
	})
}

func TestEnginesErrorsComeBackUnchanged(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		for _, status := range []int{400, 401, 404, 413, 422, 429, 500, 501, 502, 503, 504} {
			flat := fmt.Sprintf(`{"object":"error", "message":"<no> & never","code":%d}`+"\n", status)
			f := newFleet(t, 2, doing(func(c *call) {
				c.w.Header().Set("Retry-After", "17")
				c.reply(status, flat)
			}))
			g := start(t, f, protocol)
			for _, stream := range []bool{whole, streamed} {
				if got := g.do(chat("refused", stream)); got.Status != status || got.Body != flat || got.Header.Get("Retry-After") != "17" {
					t.Errorf("a %d came back as %v with %v", status, got, got.Header)
				}
			}
			f.set(doing(func(c *call) { c.failWithin(status) }))
			want := "data: " + engineError(status) + "\n\n" + doneEvent
			if got := g.do(chat("within", streamed)); got.Status != http.StatusOK || got.Body != want || got.Err != nil {
				t.Errorf("a %d within a stream came back as %v", status, got)
			}
			g.Stop()
		}
	})
}
