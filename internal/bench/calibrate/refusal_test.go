package calibrate

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/sim/engine"
)

// intrude sends another client's request, and returns once its answer has begun.
func intrude(t *testing.T, engine http.RoundTripper, fields string) io.ReadCloser {
	body := `{"model":"inferrail/sim-8b","prompt":"hello there","ignore_eos":true,` + fields + `}`
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1/v1/completions", strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	resp, err := engine.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("the other client's request failed: %v, %v", resp, err)
	}
	return resp.Body
}

// intrudeOn sends another client's request just before the chosen probes, counted from 1.
func intrudeOn(t *testing.T, o *Options, chosen func(int) bool) {
	probes := 0
	intercept(o, func(r *http.Request, engine http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPost && probes < 40 { // Later ones may be concurrent.
			if probes++; chosen(probes) {
				intrude(t, engine, `"max_tokens":2`).Close()
			}
		}
		return engine.RoundTrip(r)
	})
}

func TestRefusals(t *testing.T) {
	fail := func(o *Options, path string, status int, body string) {
		intercept(o, func(r *http.Request, engine http.RoundTripper) (*http.Response, error) {
			if r.URL.Path == path {
				return answer(r, status, body), nil
			}
			return engine.RoundTrip(r)
		})
	}
	for _, tc := range []struct {
		name, want string
		arrange    func(*testing.T, *Options)
	}{
		{"busy from the start", "not idle: it has 1 requests running", func(t *testing.T, o *Options) {
			stream := intrude(t, o.HTTP.Transport, `"max_tokens":5000,"stream":true`)
			t.Cleanup(func() { stream.Close() })
			synctest.Wait()
		}},
		{"traffic between probes", "not idle: other requests overlapped 4 probes", func(t *testing.T, o *Options) {
			intrudeOn(t, o, func(int) bool { return true })
		}},
		{"a seed used before", "already holds the prompts of seed 1", func(t *testing.T, o *Options) { mustRun(t, *o) }},
		{"no histogram", "vllm:request_prefill_time_seconds did not count it", func(_ *testing.T, o *Options) {
			rewrite(o, "/metrics", strings.NewReplacer("request_prefill_time", "other").Replace)
		}},
		{"an impossible histogram", "impossible value", func(_ *testing.T, o *Options) {
			rewrite(o, "/metrics", func(page string) string { return page + "vllm:request_prefill_time_seconds_sum NaN\n" })
		}},
		{"no metrics", "--enable-metrics", func(_ *testing.T, o *Options) { fail(o, "/metrics", 404, "") }},
		{"no key", "--api-key-file", func(_ *testing.T, o *Options) { fail(o, "/v1/models", 401, "") }},
		{"no model", "lists no model", func(_ *testing.T, o *Options) { fail(o, "/v1/models", 200, `{"data":[]}`) }},
		{"a tiny context", "a context of 100 tokens", func(_ *testing.T, o *Options) {
			rewrite(o, "/v1/models", strings.NewReplacer("32768", "100").Replace)
		}},
		{"vLLM's error", `answered 400: "no\x1b[2J"`, func(_ *testing.T, o *Options) {
			fail(o, completionsPath, 400, `{"error":{"message":"no\u001b[2J"}}`)
		}},
		{"SGLang's error", `answered 400: "not that"`, func(_ *testing.T, o *Options) {
			fail(o, completionsPath, 400, `{"object":"error","message":"not that"}`)
		}},
		{"an error in a stream", `batch of 1 failed: the stream reported "out of memory"`, func(_ *testing.T, o *Options) {
			rewrite(o, completionsPath, func(string) string { return `data: {"error":{"message":"out of memory"}}` + "\n\n" })
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := simulate(t, engine.DefaultConfig())
				o.MaxPromptTokens, o.Rounds = 512, 1
				tc.arrange(t, &o)
				if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), tc.want) {
					t.Errorf("got error %v, want one with %q", err, tc.want)
				}
			})
		})
	}
}

func TestAStrayRequestCostsOnlyItsProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := simulate(t, engine.DefaultConfig())
		intrudeOn(t, &o, func(probe int) bool { return probe == 20 })
		c := mustRun(t, o)
		recovered(t, c, engine.DefaultLatency())
		if !warned(c, "overlapped 1 of the probes") {
			t.Errorf("warnings: %q", c.Measurement.Warnings)
		}
	})
}

func TestEveryRequestCarriesTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := simulate(t, engine.DefaultConfig())
		o.APIKey, o.Rounds = "sesame", 1
		intercept(&o, func(r *http.Request, engine http.RoundTripper) (*http.Response, error) {
			if r.Header.Get("Authorization") != "Bearer sesame" {
				return answer(r, http.StatusUnauthorized, ""), nil
			}
			return engine.RoundTrip(r)
		})
		if text := mustRun(t, o).YAML(); strings.Contains(text, "sesame") {
			t.Error("the key is in the result")
		}
	})
}

func TestStopsWhenCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := simulate(t, engine.DefaultConfig())
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Second, cancel)
		if _, err := Run(ctx, o); !errors.Is(err, context.Canceled) {
			t.Errorf("got error %v, want a cancellation", err)
		}
	})
}
