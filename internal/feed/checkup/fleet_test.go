package checkup_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func fleetOf(t *testing.T, all ...pages) string {
	text := "replicas:\n"
	for i, p := range all {
		text += fmt.Sprintf("- {id: e%d, url: %q}\n", i, start(t, p).URL)
	}
	return text
}

func TestEnginesOfOneModelAreCompared(t *testing.T) {
	adapter := func(p pages, root string) pages {
		return p.edit("/v1/models", "}]", `},{"id":"sql","parent":"m","root":"`+root+`"}]`)
	}
	snapshot := func(cache, digit string) pages {
		return vllm().edit("/v1/models", "/weights/m", cache+"/hub/models--org--m/snapshots/"+strings.Repeat(digit, 40))
	}
	alias := vllm().edit("/v1/models", "}]", `},{"id":"alias","root":"/weights/m","max_model_len":4096}]`)
	for name, c := range map[string]struct {
		fleet []pages
		want  string
	}{
		"alike":           {[]pages{vllm(), vllm()}, ""},
		"two models":      {[]pages{vllm(), sglang().edit("/v1/models", `"m"`, `"n"`, "4096", "8192")}, ""},
		"one that is shy": {[]pages{sglang(), sglang().with("/server_info", 404, "/tokenize", 404)}, ""},
		"weights": {
			[]pages{vllm(), vllm().edit("/v1/models", "/weights/m", "/weights/m2"), vllm()},
			`"m" has different weights ("/weights/m" on e0, e2; "/weights/m2" on e1)`,
		},
		"one commit in two caches": {[]pages{snapshot("/a", "1"), snapshot("/b", "1")}, ""},
		"two commits":              {[]pages{snapshot("/a", "1"), snapshot("/a", "2")}, `"org/m@11111111" on e0; "org/m@22222222" on e1`},
		"SGLang's weights":         {[]pages{sglang(), sglang().edit("/server_info", "/weights/m", "/m2")}, `"/m2" on e1`},
		"adapters":                 {[]pages{adapter(vllm(), "/a"), adapter(vllm(), "/b")}, `"sql" has different weights ("/a" on e0; "/b" on e1)`},
		"blocks":                   {[]pages{alias, alias.edit("/metrics", "16", "32")}, "(16 tokens on e0; 32 tokens on e1)"},
		"pages":                    {[]pages{sglang(), sglang().edit("/metrics", "16", "1")}, "one --page-size\n"},
		"context":                  {[]pages{vllm(), vllm().edit("/v1/models", "4096", "2048")}, "one --max-model-len\n"},
		"SGLang's context":         {[]pages{sglang(), sglang().edit("/v1/models", "4096", "2048")}, "one --context-length\n"},
		"templates":                {[]pages{vllm(), vllm().edit("/tokenize", "2,3", "2,4")}, "one --chat-template"},
		"kinds":                    {[]pages{vllm(), sglang()}, "two kinds of engine (vLLM on e0; SGLang on e1)"},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := examine(t, load(t, "%s", fleetOf(t, c.fleet...)))
			if err != nil || strings.Count(out, "warning") != min(len(c.want), 1) || !strings.Contains(out, c.want) {
				t.Errorf("got %v, want only %q in:\n%s", err, c.want, out)
			}
		})
	}
}

func TestAConfiguredModelMustBeServed(t *testing.T) {
	const models = "models: [{name: m}, {name: absent}]\n"
	out, _ := examine(t, load(t, "%s", models+fleetOf(t, vllm())))
	want(t, out, `no engine serves the model "absent"`, `!the model "m"`)
	out, _ = examine(t, load(t, "%s", models+fleetOf(t, vllm(), vllm().with("/health", 503))))
	want(t, out, "!no engine serves")
}

func TestALargeFleetIsExaminedAtOnceAndSummedUp(t *testing.T) {
	const size = 20
	var arrived atomic.Int32
	everyone := make(chan struct{})
	weak := vllm().edit("/metrics", "True", "False").with("/health", func(_ http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == size {
			close(everyone)
		}
		select {
		case <-everyone:
		case <-r.Context().Done():
		}
	})
	fleet := []pages{vllm().with("/health", 503)}
	for range size {
		fleet = append(fleet, weak)
	}
	out, err := examine(t, load(t, "%s", fleetOf(t, fleet...)))
	if err == nil || err.Error() != "1 of 21 engines cannot be used" {
		t.Errorf("got %v", err)
	}
	want(t, out, "e0 (", "e1 (", "e20 (", "\nwarning on e1, e2, e3, e4, e5, e6, e7, e8, and 12 more: prefix caching is off",
		"\nerror on e0: /health answered 503")
}
