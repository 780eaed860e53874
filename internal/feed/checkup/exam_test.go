package checkup_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/feed/checkup"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func TestAnEngineIsDescribedAndEachWeaknessGetsItsOwnFix(t *testing.T) {
	noDetails := []string{`{"cached_tokens":64}`, "null"}
	twoRanks := func(p pages, label string) pages {
		page := strings.ReplaceAll(p["/metrics"].(string), "tp_rank", "dp_rank")
		return p.with("/metrics", page+strings.ReplaceAll(page, label+`="0"`, label+`="1"`))
	}
	late := func(p pages, path string, by time.Duration) pages {
		return p.with(path, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(by)
			_, _ = io.WriteString(w, p[path].(string))
		})
	}
	for name, c := range map[string]struct {
		pages           pages
		replica, config string
		want            []string
	}{
		"vLLM": {pages: vllm(), want: []string{
			"engine          vLLM 0.32.0\n  auth            no key needed\n  probe time      /health ", "/v1/models ", "/metrics ", `(1 KB)
  models          "m"
  weights         "/weights/m"
  context         4096 tokens
  metrics         vllm, 1 rank, 2 running, 1 waiting, 50% of KV in use
  block size      16 tokens
  KV capacity     1024 tokens
  prefix caching  on, a repeated prompt hit
  generation      one token after a prompt of 80 in `, `
  usage details   reported, 64 of 80 prompt tokens cached
  KV events       not published`, "tokenizer       not on this machine", "!warning",
		}},
		"SGLang": {pages: sglang(), want: []string{"SGLang 1.0.1", `weights         "/weights/m"`, "not published", "!warning"}},
		"older SGLang": {
			pages: sglang().with("/server_info", 404, "/get_server_info", `{"version":"0.4.9","kv_events_config":"{}"}`),
			want:  []string{"SGLang 0.4.9", "does not say", "!warning"},
		},
		"older vLLM": {pages: vllm().with("/kv_event_sources", 404, "/version", "[]"), want: []string{"version unknown", "does not say", "!warning"}},
		"another engine": {
			pages: vllm().edit("/v1/models", "vllm", "other").with("/metrics", 404).edit(chatPath, noDetails...),
			want:  []string{"neither vLLM nor SGLang", "--enable-metrics", "--enable-prompt-tokens-details (vLLM) or --enable-cache-report (SGLang)"},
		},
		"adapters": {pages: vllm().edit("/v1/models", "}]", `},{"id":"sql","parent":"m"}]`), want: []string{"models          \"m\"\n  adapters        \"sql\"\n"}},

		"vLLM without a cache": {
			pages: vllm().edit("/metrics", "True", "False"),
			want:  []string{"prefix caching  off", "start it with --enable-prefix-caching", "!radix"},
		},
		"SGLang without a cache": {
			pages: sglang().edit("/server_info", `radix_cache":false`, `radix_cache":true`),
			want:  []string{"prefix caching  off", "start it without --disable-radix-cache", "!--enable-prefix"},
		},
		"a cache that never hits": {pages: vllm().edit(chatPath, "64", "0"), want: []string{"did not hit its cache", "load balancer"}},
		"a miss that ranks explain": {
			pages: twoRanks(vllm(), "engine").edit(chatPath, "64", "0"),
			want:  []string{"2 ranks", "!warning"},
		},
		"a miss that large blocks explain": {pages: vllm().edit(chatPath, "64", "0").edit("/metrics", "16", "64"), want: []string{"!warning"}},
		"SGLang's ranks":                   {pages: twoRanks(sglang(), "dp_rank"), want: []string{"2 ranks", "!warning"}},
		"ranks that the config hides":      {pages: twoRanks(vllm(), "engine"), replica: "data_parallel_size: 1", want: []string{"2 data-parallel ranks, and the config says 1"}},
		"a part of the ranks":              {pages: twoRanks(vllm(), "engine").edit("/metrics", `engine="0"`, `engine="2"`), want: []string{"not numbered from 0"}},
		"vLLM without details":             {pages: vllm().edit(chatPath, noDetails...), want: []string{"not reported", "--enable-prompt-tokens-details", "!cache-report"}},
		"SGLang without details": {
			pages: sglang().edit(chatPath, noDetails...).edit("/server_info", `report":true`, `report":false`),
			want:  []string{"not reported", "--enable-cache-report", "!tokens-details"},
		},
		"SGLang with details and no hit": {pages: sglang().edit(chatPath, noDetails...), want: []string{"whenever there is a hit", "!warning"}},

		"vLLM without metrics":   {pages: vllm().with("/metrics", "python_info 1\n"), want: []string{"without --disable-log-stats", "!--enable-metrics"}},
		"vLLM's metrics blocked": {pages: vllm().with("/metrics", 404), want: []string{"404 Not Found", "let that path through", "!--enable-metrics"}},
		"SGLang without metrics": {pages: sglang().with("/metrics", 404), want: []string{"start it with --enable-metrics", "!vLLM"}},
		"metrics that hang":      {pages: vllm().with("/metrics", hang), config: "load: {scrape_timeout: 10ms}", want: []string{"raise load.scrape_timeout"}},
		"slow metrics": {
			pages: late(vllm(), "/metrics", 5*time.Millisecond), config: "load: {scrape_timeout: 1m, max_age: 2ms}",
			want: []string{"longer than load.max_age (2ms)"},
		},
		"no sizes": {
			pages: sglang().edit("/metrics", "page_size", "x", "max_total", "y"),
			want:  []string{"block_size to its --page-size", "kv_capacity_blocks", "!--block-size"},
		},
		"no sizes, but configured": {
			pages: sglang().edit("/metrics", "page_size", "x", "max_total", "y"), replica: "kv_capacity_blocks: 9",
			config: "models: [{name: m, block_size: 16}]", want: []string{"!warning"},
		},
		"wrong sizes": {
			pages: vllm(), replica: "kv_capacity_blocks: 640", config: "models: [{name: m, block_size: 32}]",
			want: []string{"remove its block_size", "10240 tokens: remove its kv_capacity_blocks"},
		},
		"a model too many": {pages: vllm(), replica: "models: [m, other]", want: []string{`does not serve "other"`}},
		"a needless key":   {pages: vllm(), replica: "api_key_file: key", want: []string{"no key needed", "start it with --api-key"}},

		"asleep":           {pages: vllm().edit("/metrics", `"awake"} 1`, `"awake"} 0`).with(chatPath, hang), want: []string{"not tried", "/wake_up"}},
		"a prefill half":   {pages: sglang().edit("/server_info", `"null"`, `"prefill"`).with(chatPath, hang), want: []string{"not tried", "--disaggregation-mode"}},
		"embeddings":       {pages: vllm().with(chatPath, 404), want: []string{"refuses chats and completions", "!warning", "!usage details"}},
		"no chat template": {pages: vllm().with(chatPath, 400, "/v1/completions", vllm()[chatPath]), want: []string{"one token", "it refuses chats", "!warning"}},
		"strict": {pages: vllm().with(chatPath, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "return_token_ids") {
				w.WriteHeader(http.StatusBadRequest)
			}
			_, _ = io.WriteString(w, vllm()[chatPath].(string))
		}), want: []string{"one token", "!refuses"}},
		"failing":      {pages: vllm().with(chatPath, 500), want: []string{"did not generate: /v1/chat/completions answered 500"}},
		"a login page": {pages: vllm().with(chatPath, "<html>"), want: []string{"is not a completion"}},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := examine(t, load(t, "replicas: [{url: %q, %s}]\n%s", start(t, c.pages).URL, c.replica, c.config))
			if err != nil {
				t.Errorf("advice failed the check: %v", err)
			}
			want(t, out, append(c.want, "\n1 of 1 engine can be used\n")...)
		})
	}
}

func TestFaultsMakeAnEngineUnusable(t *testing.T) {
	for name, c := range map[string]struct {
		pages   pages
		replica string
		want    []string
	}{
		"starting":          {vllm().with("/health", 503), "", []string{"starting"}},
		"silent":            {vllm().with("/health", hang, "/v1/models", hang), "", []string{"no answer from", "!raise"}},
		"slow health":       {vllm().with("/health", hang), "", []string{"within 1s: raise health.timeout", "!SGLANG"}},
		"slow SGLang":       {sglang().with("/health", hang), "", []string{"SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION=false"}},
		"no key":            {vllm().with("/v1/models", 401), "", []string{"vLLM 0.32.0", "set api_key_file"}},
		"wrong key":         {vllm().with("/v1/models", 401), "api_key_file: key", []string{"the engine's own --api-key"}},
		"no models":         {vllm().with("/v1/models", `{"data":[]}`), "", []string{"lists no model"}},
		"only other models": {vllm(), "models: [x]", []string{"serves none"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := start(t, c.pages)
			out, err := examine(t, load(t, "replicas: [{url: %q, %s}]\nhealth: {timeout: 1s}", engine.URL, c.replica))
			if err == nil || err.Error() != "1 of 1 engine cannot be used" || engine.times(chatPath) > 0 {
				t.Errorf("got %v after %d generations", err, engine.times(chatPath))
			}
			want(t, out, append([]string{"UNUSABLE"}, c.want...)...)
		})
	}
}

func TestTheKeyIsTriedBothWays(t *testing.T) {
	engine := start(t, vllm().with("/v1/models", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, vllm()["/v1/models"].(string))
	}))
	out, _ := examine(t, load(t, "replicas: [{url: %q, api_key_file: key}]", engine.URL))
	want(t, out, "a key is needed, and ours is accepted", "!warning")
}

func TestGenerationsAreFewShortAndOptional(t *testing.T) {
	for _, c := range []struct {
		cached string
		limit  time.Duration
		want   int
	}{{"64", time.Minute, 1}, {"0", time.Minute, 2}, {"0", 0, 0}} {
		answer := vllm().edit(chatPath, "64", c.cached)[chatPath].(string)
		engine := start(t, vllm().with(chatPath, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"max_tokens":1,`) {
				t.Errorf("asked for %s", body)
			}
			_, _ = io.WriteString(w, answer)
		}))
		if _, err := examineWithin(t, load(t, "replicas: [{url: %q}]", engine.URL), c.limit); err != nil || engine.times(chatPath) != c.want {
			t.Errorf("%+v: %d generations, %v", c, engine.times(chatPath), err)
		}
	}
}

func TestAnEngineThatMakesNoTokenIsNotWaitedFor(t *testing.T) {
	out, _ := examineWithin(t, load(t, "replicas: [{url: %q}]", start(t, vllm().with(chatPath, hang)).URL), 10*time.Millisecond)
	want(t, out, "usable", "made no token in 10ms")
}

func TestAnInterruptedCheckGivesNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	engine := start(t, vllm().with(chatPath, func(w http.ResponseWriter, r *http.Request) { cancel(); hang(w, r) }))
	if report, err := checkup.New(load(t, "replicas: [{url: %q}]", engine.URL)).Engines(ctx, time.Minute); report != nil || err == nil {
		t.Errorf("got %v, %v", report, err)
	}
}

func TestWhatAnEngineSaysStaysText(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\x1b[2J", "\n", "\r", "\u009b", "\u202e", "\a", "%s", `"`, "é", key, strings.Repeat("x", 60)})
	var text string
	quoting := func(before, after string) any {
		return func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, before+string(openai.AppendString(nil, text))+after)
		}
	}
	engine := start(t, vllm().with("/version", quoting(`{"version":`, "}"), "/v1/models", func(w http.ResponseWriter, _ *http.Request) {
		name := string(openai.AppendString(nil, text))
		_, _ = io.WriteString(w, `{"data":[{"id":`+name+`},{"id":"a","parent":`+name+`,"root":`+name+`}]}`)
	}))
	cfg := load(t, "replicas: [{url: %q, api_key_file: key}]", engine.URL)
	text = "plain"
	plain, _ := examine(t, cfg)
	rapid.Check(t, func(r *rapid.T) {
		text = strings.Join(rapid.SliceOfN(piece, 1, 12).Draw(r, "text"), "")
		out, err := examine(t, cfg)
		if err != nil || strings.Count(out, "\n") != strings.Count(plain, "\n") || strings.Contains(out, key[:5]) ||
			strings.ContainsFunc(out, func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }) {
			r.Fatalf("%v: %q", err, out)
		}
	})
}
