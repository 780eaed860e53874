package calibrate

import (
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

func mustRun(t *testing.T, o Options) *profile.Calibration {
	t.Helper()
	c, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func recovered(t *testing.T, c *profile.Calibration, want engine.Latency) {
	t.Helper()
	within(t, "a", c.CostModel.PrefillTokenSecs, want.PrefillToken.Seconds(), 0.05)
	within(t, "b", c.CostModel.PrefillPairSecs, want.PrefillPairNanos/1e9, 0.05)
	within(t, "d", c.CostModel.PrefillFixedSecs, want.PrefillFixed.Seconds(), 0.05)
	within(t, "the decode step", c.Engine.DecodeTokenSecs, want.DecodeToken.Seconds(), 0.05)
	within(t, "a further sequence", c.Engine.DecodeSeqSecs, want.DecodeSeq.Seconds(), 0.05)
	for _, p := range c.Measurement.Probes {
		if secs := want.Prefill(p.UncachedTokens, p.CachedTokens).Seconds(); math.Abs(p.EngineSecs-secs) > 1e-6 {
			t.Errorf("probe %+v: the engine's model gives %g s", p, secs)
		}
	}
}

func warned(c *profile.Calibration, text string) bool {
	return slices.ContainsFunc(c.Measurement.Warnings, func(w string) bool { return strings.Contains(w, text) })
}

func longestProbe(c *profile.Calibration) (tokens int) {
	for _, p := range c.Measurement.Probes {
		tokens = max(tokens, p.UncachedTokens+p.CachedTokens)
	}
	return tokens
}

func TestRecoversAnEnginesParametersTwiceRunning(t *testing.T) {
	for _, name := range profile.Presets() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				preset, _ := profile.Load(name)
				e := preset.Engine
				o := simulate(t, e)
				for o.Seed = 1; o.Seed <= 2; o.Seed++ {
					c := mustRun(t, o)
					recovered(t, c, e.Latency)
					got := c.Engine
					if got.BlockSize != e.BlockSize || got.KVCacheTokens != (e.NumBlocks-1)*e.BlockSize || got.MaxModelLen != e.MaxModelLen || !got.PrefixCaching {
						t.Errorf("the engine is recorded as %+v, but is %+v", got, e)
					}
					if want := []string{profile.KeyMaxNumSeqs, profile.KeyStepBudget}; !slices.Equal(c.Assumed, want) {
						t.Errorf("assumed %v, want %v", c.Assumed, want)
					}
					if c.Measurement.Seed != o.Seed {
						t.Errorf("recorded seed %d, want %d", c.Measurement.Seed, o.Seed)
					}
				}
			})
		})
	}
}

func TestRecoversAnEngineThatCachesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := engine.DefaultConfig()
		e.PrefixCaching = false
		c := mustRun(t, simulate(t, e))
		recovered(t, c, e.Latency)
		if c.Engine.PrefixCaching || !warned(c, "cached nothing") {
			t.Errorf("prefix_caching is %v, with warnings %q", c.Engine.PrefixCaching, c.Measurement.Warnings)
		}
	})
}

func TestProbesFitAShortContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := engine.DefaultConfig()
		e.MaxModelLen = 1000 // The simulator refuses a longer request, as vLLM does.
		c := mustRun(t, simulate(t, e))
		recovered(t, c, e.Latency)
		if got := longestProbe(c); got < 900 {
			t.Errorf("the longest probe has %d tokens of a context of 1000", got)
		}
	})
}

func TestASlowEngineGetsShortProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := engine.DefaultConfig()
		e.Latency.PrefillToken = 5 * time.Millisecond
		c := mustRun(t, simulate(t, e))
		recovered(t, c, e.Latency)
		if got := longestProbe(c); got != 512 || !warned(c, "extrapolated") {
			t.Errorf("the longest probe has %d tokens, with warnings %q", got, c.Measurement.Warnings)
		}
	})
}

func TestNetworkTimeIsReportedAndNotFitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := simulate(t, engine.DefaultConfig())
		intercept(&o, func(r *http.Request, engine http.RoundTripper) (*http.Response, error) {
			time.Sleep(40 * time.Millisecond)
			return engine.RoundTrip(r)
		})
		c := mustRun(t, o)
		recovered(t, c, engine.DefaultLatency())
		within(t, "network time", c.Measurement.NetworkSecs, 0.04, 0.01)
	})
}

// The page has SGLang's names, its blocks of one token, and no histogram or cache counter until there is something to count.
func TestReadsSGLangsMetrics(t *testing.T) {
	names := strings.NewReplacer(
		"vllm:num_requests_running{", "sglang:num_running_reqs{",
		"vllm:num_requests_waiting{", "sglang:num_queue_reqs{",
		"vllm:kv_cache_usage_perc", "sglang:token_usage",
		"vllm:prompt_tokens_total", "sglang:prompt_tokens_total",
		"vllm:prompt_tokens_cached_total", "sglang:cached_tokens_total",
		"vllm:time_to_first_token_seconds", "sglang:time_to_first_token_seconds",
	)
	absent := regexp.MustCompile(`(?m)^(vllm:.*|sglang:(cached|time_to).* 0(\.0)?)$`)
	synctest.Test(t, func(t *testing.T) {
		e := engine.DefaultConfig()
		e.BlockSize, e.NumBlocks = 1, 1<<16
		o := simulate(t, e)
		rewrite(&o, "/metrics", func(page string) string {
			return absent.ReplaceAllString(names.Replace(page), "") + "sglang:max_total_num_tokens 65535\nsglang:page_size 1\n"
		})
		c := mustRun(t, o)
		recovered(t, c, e.Latency)
		if m := c.Measurement; m.TimedBy != "sglang:time_to_first_token_seconds" || c.Engine.BlockSize != 1 || !c.Engine.PrefixCaching {
			t.Errorf("timed by %s, with engine %+v", m.TimedBy, c.Engine)
		}
	})
}

func TestMeasuresOneRankOfSeveral(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := simulate(t, engine.DefaultConfig())
		rewrite(&o, "/metrics", func(page string) string { return page + "vllm:num_requests_running{engine=\"1\"} 0\n" })
		intercept(&o, func(r *http.Request, engine http.RoundTripper) (*http.Response, error) {
			if r.Method == http.MethodPost && r.Header.Get("X-Data-Parallel-Rank") != "0" {
				t.Error("a probe was not pinned to rank 0")
			}
			return engine.RoundTrip(r)
		})
		if c := mustRun(t, o); c.Engine.KVCacheTokens != 4095*16 || !warned(c, "2 data-parallel ranks") {
			t.Errorf("%d tokens of cache, with warnings %q", c.Engine.KVCacheTokens, c.Measurement.Warnings)
		}
	})
}

func TestWhatAnEngineHidesIsListedAsAssumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := engine.DefaultConfig()
		e.MaxNumSeqs = 4
		o := simulate(t, e)
		rewrite(&o, "/metrics", strings.NewReplacer("vllm:cache_config_info", "other").Replace)
		rewrite(&o, "/v1/models", strings.NewReplacer("max_model_len", "other").Replace)
		c := mustRun(t, o)
		want := []string{"block_size", "max_model_len", "kv_cache_tokens", "max_num_seqs", "max_num_batched_tokens", "decode_seq_secs"}
		if !slices.Equal(c.Assumed, want) || !warned(c, "a batch of 8 did not decode together") {
			t.Errorf("assumed %v, want %v; warnings %q", c.Assumed, want, c.Measurement.Warnings)
		}
		within(t, "the decode step", c.Engine.DecodeTokenSecs, 0.02, 0.05)
		if _, err := profile.Parse([]byte(c.YAML())); err != nil {
			t.Errorf("the result cannot be read back: %v", err)
		}
	})
}
