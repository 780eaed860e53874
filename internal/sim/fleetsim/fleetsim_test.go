package fleetsim_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

func traffic(t testing.TB, name string, rate float64, count int) []workload.Request {
	source, err := workload.Load(workload.Spec{Workload: name})
	if err != nil {
		t.Fatal(err)
	}
	return source.Generate(rate, count, 1)
}

// fleet has one default engine for each speed.
func fleet(policyName string, speeds ...float64) fleetsim.Config {
	c := fleetsim.Config{Policy: policyName, Seed: 1}
	for _, speed := range speeds {
		c.Engines = append(c.Engines, fleetsim.Faster(engine.DefaultConfig(), speed))
	}
	return c
}

func run(t testing.TB, c fleetsim.Config, requests []workload.Request) (*fleetsim.Result, measure.Summary) {
	t.Helper()
	result, err := fleetsim.Run(t.Context(), c, requests)
	if err != nil {
		t.Fatal(err)
	}
	return result, measure.Summarize(measure.Warm(result.Samples, measure.DefaultWarmup), measure.SLO{})
}

func TestEqualSeedsGiveEqualRuns(t *testing.T) {
	requests := traffic(t, "w3", 6, 300)
	for _, name := range policy.AllNames() {
		c := fleet(name, 1, 2, 1)
		c.NonStreamed, c.WaitForAnswers, c.Curve = 0.3, true, true
		first, _ := run(t, c, requests)
		again, _ := run(t, c, requests)
		c.Seed++
		if other, _ := run(t, c, requests); !slices.Equal(first.Samples, again.Samples) || slices.Equal(first.Samples, other.Samples) {
			t.Errorf("%s does not follow its seed", name)
		}
	}
}

func TestARequestOnAnIdleFleetTakesWhatTheEngineNeeds(t *testing.T) {
	request := func(at time.Duration, tokens int) workload.Request {
		return workload.Request{At: at, Prompt: []workload.Segment{{ID: 1, Tokens: tokens}}, Output: workload.Segment{ID: 2, Tokens: 3}}
	}
	c := fleet(policy.FleetCost, 1, 1)
	c.Hop = 7 * time.Millisecond
	result, _ := run(t, c, []workload.Request{request(0, 3200), request(time.Minute, 3300), request(2*time.Minute, 40_000)})
	l := engine.DefaultLatency()
	for i, want := range []time.Duration{l.Prefill(3200, 0), l.Prefill(100, 3200)} {
		if s := result.Samples[i]; s.TTFT() != want+2*c.Hop || s.TPOT() != l.DecodeToken || s.PredictedCachedTokens != s.CachedTokens {
			t.Errorf("%+v, want a prefill of %v", s, want)
		}
	}
	if s := result.Samples[2]; s.Error != "http_400" {
		t.Errorf("a prompt longer than the context: %+v", s)
	}
}

func TestAConversationCanWaitForItsAnswers(t *testing.T) {
	requests, c := traffic(t, "w3", 8, 200), fleet(policy.LeastRequest, 1)
	c.WaitForAnswers = true
	result, _ := run(t, c, requests)
	ends, waited := map[int]time.Duration{}, 0
	for i, r := range requests {
		want := r.At
		if end, ok := ends[r.Session]; ok {
			want, waited = end+r.Think, waited+1
		}
		if ends[r.Session] = result.Samples[i].End; result.Samples[i].Scheduled != want {
			t.Fatalf("request %d was due at %v, not %v", i, result.Samples[i].Scheduled, want)
		}
	}
	if waited < 100 {
		t.Errorf("only %d later turns", waited)
	}
}

func TestARunCanBeStopped(t *testing.T) {
	c, requests := fleet(policy.Random, 1), traffic(t, "w6", 1, 10)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := fleetsim.Run(ctx, c, requests); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	c.Watch = func(request int, _ *measure.Sample) bool { return request < 3 }
	if _, err := fleetsim.Run(t.Context(), c, requests); !errors.Is(err, fleetsim.ErrStopped) {
		t.Error(err)
	}
}

func TestCacheAwarePoliciesKeepSharedPromptsCached(t *testing.T) {
	requests := traffic(t, "w1", 6, 1500)
	_, blind := run(t, fleet(policy.RoundRobin, 1, 1, 1), requests)
	for name, least := range map[string]float64{policy.FleetCost: 0.9, policy.CostModel: 0.8, policy.KVAware: 0.8} {
		if _, s := run(t, fleet(name, 1, 1, 1), requests); s.HitRate < least || blind.HitRate > 0.45 || s.TTFT.P99Secs > 0.6*blind.TTFT.P99Secs {
			t.Errorf("%s: hit rate %.2f and p99 %.2f s, against round robin's %.2f and %.2f s", name, s.HitRate, s.TTFT.P99Secs, blind.HitRate, blind.TTFT.P99Secs)
		}
	}
}

// Clients that send again as soon as they have an answer keep the engines saturated, so any time that the router's
// queue leaves one idle shows as lost throughput.
func TestTheQueueThrottlesNoEngine(t *testing.T) {
	const clients = 96
	requests := traffic(t, "w6", 1, 3000)
	for i := range requests {
		requests[i].At, requests[i].Session = 0, 1+i%clients
	}
	for name, adjust := range map[string]func(*fleetsim.Config){
		"default speed":       func(*fleetsim.Config) {},
		"ten times as fast":   func(c *fleetsim.Config) { c.Engines = fleet("", 10, 10).Engines },
		"a third as fast":     func(c *fleetsim.Config) { c.Engines = fleet("", 1.0/3, 1.0/3).Engines },
		"fast and far away":   func(c *fleetsim.Config) { c.Engines, c.Hop = fleet("", 10, 10).Engines, 100*time.Millisecond },
		"fast, not streamed":  func(c *fleetsim.Config) { c.Engines, c.NonStreamed = fleet("", 10, 10).Engines, 1 },
		"fast, half streamed": func(c *fleetsim.Config) { c.Engines, c.NonStreamed = fleet("", 10, 10).Engines, 0.5 },
		"far, not streamed": func(c *fleetsim.Config) {
			c.Engines, c.Hop, c.NonStreamed = fleet("", 10, 10).Engines, 100*time.Millisecond, 1
		},
		"curved step times": func(c *fleetsim.Config) { c.Curve = true },
	} {
		var tokensPerSec [2]float64
		for i, policyName := range []string{policy.FleetCost, policy.LeastRequest} {
			c := fleet(policyName, 1, 1)
			c.WaitForAnswers = true
			adjust(&c)
			result, _ := run(t, c, requests)
			// Only the time until the first client runs out of requests is saturated.
			until := slices.MinFunc(result.Samples[len(requests)-clients:], func(a, b measure.Sample) int { return cmp.Compare(a.End, b.End) }).End
			for _, s := range result.Samples {
				if s.End <= until {
					tokensPerSec[i] += float64(s.PromptTokens) / until.Seconds()
				}
			}
			if name == "default speed" && (result.Queued > 0) != (i == 0) {
				t.Errorf("%s queued %d requests", policyName, result.Queued)
			}
		}
		if ratio := tokensPerSec[0] / tokensPerSec[1]; ratio < 0.97 {
			t.Errorf("%s: %.3f of least_request's throughput", name, ratio)
		}
	}
}

func TestEqualReplicasShareLightColdTrafficAndFasterOnesTakeMore(t *testing.T) {
	_, s := run(t, fleet(policy.FleetCost, 10, 10, 10, 10), traffic(t, "w6", 2, 2000))
	if s.BusiestShare > 0.3 {
		t.Errorf("equal replicas: %v", s.Replicas)
	}
	_, s = run(t, fleet(policy.FleetCost, 1, 3), traffic(t, "w6", 12, 2000))
	if share := float64(s.Replicas["sim-1"]) / float64(s.Requests); share < 0.7 || share > 0.98 {
		t.Errorf("speeds 1 and 3: %v", s.Replicas)
	}
}
