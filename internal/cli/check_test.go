package cli_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/cli"
)

const checkedMetrics = `vllm:num_requests_running 2
vllm:num_requests_waiting 1
vllm:kv_cache_usage_perc 0.5
vllm:prefix_cache_queries_total 200
vllm:prefix_cache_hits_total 150
vllm:cache_config_info{block_size="16",num_gpu_blocks="65",enable_prefix_caching="True"} 1
`

// checkedEngine serves the model m, behind a key if one is given. With no metrics, that page is a 404.
func checkedEngine(t *testing.T, key, metrics string) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/health":
		case path == "/v1/models" && key != "" && r.Header.Get("Authorization") != "Bearer "+key:
			w.WriteHeader(http.StatusUnauthorized)
		case path == "/v1/models":
			_, _ = io.WriteString(w, `{"data":[{"id":"m"},{"id":"two\nlines"}]}`)
		case path == "/metrics" && metrics == "":
			w.WriteHeader(http.StatusNotFound)
		case path == "/metrics":
			_, _ = io.WriteString(w, metrics)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func checkedConfig(t *testing.T, format string, args ...any) string {
	dir := t.TempDir()
	path := filepath.Join(dir, "c.yaml")
	text := "load: {scrape_timeout: 1m, max_age: 1m}\nhealth: {timeout: 1m}\n" + fmt.Sprintf(format, args...)
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.WriteFile(filepath.Join(dir, "key"), []byte("k\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantCheck runs check, and expects an exit status and some pieces of output in order.
func wantCheck(t *testing.T, args []string, status int, pieces ...string) {
	t.Helper()
	var out strings.Builder
	if got := cli.Run(t.Context(), append([]string{"check"}, args...), nil, &out, &out); got != status {
		t.Errorf("exit status %d, want %d:\n%s", got, status, &out)
	}
	rest := out.String()
	for _, piece := range pieces {
		var found bool
		if _, rest, found = strings.Cut(rest, piece); !found {
			t.Fatalf("%q is missing or out of order:\n%s", piece, &out)
		}
	}
}

func TestCheckDescribesAnEngine(t *testing.T) {
	engine := checkedEngine(t, "", checkedMetrics)
	wantCheck(t, []string{engine.Listener.Addr().String() + "/v1"}, 0, "("+engine.URL+"): usable\n", `
  models          "m", "two\nlines"
  metrics         vllm, 1 rank, 2 running, 1 waiting, 50% of KV in use
  block size      16 tokens
  KV capacity     1024 tokens
  prefix caching  on, 75% of prompt tokens hit so far
`, "\n1 of 1 engine can be used\n")
}

func TestCheckNamesTheFixForWhatWeakensRouting(t *testing.T) {
	file := checkedConfig(t, `models: [{name: m, block_size: 32}, {name: absent}]
replicas: [{url: %q}, {url: %q}, {url: %q, api_key_file: key, models: [m, other]}]`,
		checkedEngine(t, "", strings.Replace(checkedMetrics, "True", "False", 1)).URL,
		checkedEngine(t, "", "").URL,
		checkedEngine(t, "k", "sglang:num_running_reqs 0\nsglang:num_queue_reqs 0\nsglang:token_usage 0\n").URL)
	wantCheck(t, []string{"--config", file, "--live"}, 0,
		"remove its block_size", "--enable-prefix-caching",
		"--enable-metrics",
		"--disable-radix-cache", `does not serve "other"`, "kv_capacity_blocks",
		`no engine serves the model "absent"`, "3 of 3 engines can be used")
}

func TestCheckFailsOnUnusableEnginesAndReportsThemAll(t *testing.T) {
	locked, other, fine := checkedEngine(t, "k", checkedMetrics), checkedEngine(t, "", checkedMetrics), checkedEngine(t, "", checkedMetrics)
	gone := checkedEngine(t, "", "")
	gone.Close()
	file := checkedConfig(t, "replicas: [{url: %q}, {url: %q}, {url: %q, models: [x]}]", gone.URL, locked.URL, other.URL)
	wantCheck(t, []string{"--config", file, fine.URL}, 1,
		"UNUSABLE", "connection refused", "UNUSABLE", "set api_key_file", "UNUSABLE", "serves none", ": usable",
		"3 of 4 engines cannot be used")
}

func TestCheckOpensNoConnectionUnlessAsked(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("check asked for %s", r.URL)
	}))
	defer engine.Close()
	wantCheck(t, []string{"--config", checkedConfig(t, "replicas: [{url: %q}]", engine.URL)}, 0, "is valid")
}

func TestCheckTellsBadUsageFromABadFile(t *testing.T) {
	wantCheck(t, []string{"--live"}, 2, "nothing to check")
	wantCheck(t, []string{"ftp://127.0.0.1"}, 2, "engine URL 1")
	wantCheck(t, []string{"--config", checkedConfig(t, "replicas: [{url: 'ftp://127.0.0.1'}]")}, 1, "c.yaml:3: replicas[0].url")
}
