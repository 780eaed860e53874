package checkup_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/checkup"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	key      = "sk-do-not-print"
	chatPath = "/v1/chat/completions"
)

// pages are an engine's answers by path. A value is a body, a status, or a handler; any other path is a 404.
type pages map[string]any

// with returns a copy in which each path has the answer that follows it.
func (p pages) with(pairs ...any) pages {
	p = maps.Clone(p)
	for i := 0; i < len(pairs); i += 2 {
		p[pairs[i].(string)] = pairs[i+1]
	}
	return p
}

// edit returns a copy with text replaced in one page.
func (p pages) edit(path string, pairs ...string) pages {
	return p.with(path, strings.NewReplacer(pairs...).Replace(p[path].(string)))
}

// vllm has the shapes of vLLM 0.32's answers.
func vllm() pages {
	return pages{
		"/health":           "",
		"/version":          `{"version":"0.32.0"}`,
		"/kv_event_sources": `{}`,
		"/v1/models":        `{"data":[{"id":"m","owned_by":"vllm","root":"/weights/m","parent":null,"max_model_len":4096}]}`,
		"/metrics": `vllm:num_requests_running{engine="0"} 2
vllm:num_requests_waiting{engine="0"} 1
vllm:kv_cache_usage_perc{engine="0"} 0.5
vllm:engine_sleep_state{engine="0",sleep_state="awake"} 1
vllm:cache_config_info{block_size="16",num_gpu_blocks="65",enable_prefix_caching="True"} 1
`,
		"/tokenize": `{"count":3,"tokens":[1,2,3]}`,
		chatPath:    `{"choices":[{}],"usage":{"prompt_tokens":80,"prompt_tokens_details":{"cached_tokens":64}}}`,
	}
}

// sglang has the shapes that SGLang 1.0's source gives its answers, and the key that older releases included.
func sglang() pages {
	return pages{
		"/health":    "",
		"/v1/models": `{"data":[{"id":"m","owned_by":"sglang","root":"m","parent":null,"max_model_len":4096}]}`,
		"/server_info": `{"model_path":"/weights/m","api_key":"` + key + `","disable_radix_cache":false,"enable_cache_report":true,` +
			`"disaggregation_mode":"null","kv_events_config":null,"kv_events":null,"version":"1.0.1"}`,
		"/metrics": `sglang:num_running_reqs{tp_rank="0"} 0
sglang:num_queue_reqs{tp_rank="0"} 0
sglang:token_usage{tp_rank="0"} 0
sglang:max_total_num_tokens{tp_rank="0"} 1024
sglang:page_size{tp_rank="0"} 16
`,
		"/tokenize": vllm()["/tokenize"],
		chatPath:    vllm()[chatPath],
	}
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // A server notices a hang-up only after the body.
	<-r.Context().Done()
}

type engine struct {
	*httptest.Server
	mu    sync.Mutex // guards asked
	asked map[string]int
}

func (e *engine) times(path string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.asked[path]
}

func newEngine(t *testing.T, p pages) *engine {
	e := &engine{asked: map[string]int{}}
	e.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.mu.Lock()
		e.asked[r.URL.Path]++
		e.mu.Unlock()
		switch answer := cmp.Or(p[r.URL.Path], any(http.StatusNotFound)).(type) {
		case string:
			_, _ = io.WriteString(w, answer)
		case int:
			w.WriteHeader(answer)
		case func(http.ResponseWriter, *http.Request):
			answer(w, r)
		}
	}))
	t.Cleanup(e.Close)
	return e
}

func start(t *testing.T, p pages) *engine {
	e := newEngine(t, p)
	e.Start()
	return e
}

// load reads a config that has a file named key beside it. Its limits are generous unless it sets them.
func load(t *testing.T, format string, args ...any) *config.Config {
	t.Helper()
	text := fmt.Sprintf(format, args...)
	for section, generous := range map[string]string{"load:": "{scrape_timeout: 1m, max_age: 1m}", "health:": "{timeout: 1m}"} {
		if !strings.Contains(text, section) {
			text += "\n" + section + " " + generous
		}
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "c.yaml")
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.WriteFile(filepath.Join(dir, "key"), []byte(key), 0o600)); err != nil {
		t.Fatal(err)
	}
	cfg, _, err := config.Load(path, config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// examine returns what is printed, and the verdict.
func examine(t *testing.T, cfg *config.Config) (string, error) {
	t.Helper()
	return examineWithin(t, cfg, time.Minute)
}

func examineWithin(t *testing.T, cfg *config.Config, trialTimeout time.Duration) (string, error) {
	t.Helper()
	report, err := checkup.New(cfg).Engines(t.Context(), trialTimeout)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = report.Print(&out)
	if strings.Contains(out.String(), key[3:]) {
		t.Errorf("the key is in the output:\n%s", &out)
	}
	return out.String(), err
}

// want expects pieces of output in order, and none that starts with "!" anywhere.
func want(t *testing.T, out string, pieces ...string) {
	t.Helper()
	rest := out
	for _, piece := range pieces {
		var found bool
		if absent, ok := strings.CutPrefix(piece, "!"); ok {
			if strings.Contains(out, absent) {
				t.Errorf("%q should not be in:\n%s", absent, out)
			}
		} else if _, rest, found = strings.Cut(rest, piece); !found {
			t.Fatalf("%q is missing or out of order:\n%s", piece, out)
		}
	}
}
