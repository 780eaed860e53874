package fleetsim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/workload"
	roles "github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

func pools(prefill, decode int) fleetsim.Config {
	c := fleet(policy.FleetCost, slices.Repeat([]float64{1}, prefill+decode)...)
	c.Roles = append(slices.Repeat([]roles.Role{roles.Prefill}, prefill), slices.Repeat([]roles.Role{roles.Decode}, decode)...)
	return c
}

func TestASplitRequestPaysForBothTripsAndTheTransfer(t *testing.T) {
	t.Parallel()
	request := func(minutes, tokens, output int) workload.Request {
		return workload.Request{At: time.Duration(minutes) * time.Minute, Prompt: []workload.Segment{{ID: 1, Tokens: tokens}}, Output: workload.Segment{ID: 2, Tokens: output}}
	}
	c := pools(1, 1)
	c.Hop = 7 * time.Millisecond
	result, _ := run(t, c, []workload.Request{
		request(0, 3200, 3), request(1, 3300, 3), request(2, 40_000, 3), request(3, 32_000, 1000), request(4, 32_000, 3), request(5, 8, 3),
	})
	l, link := engine.DefaultLatency(), engine.DefaultTransfer()
	for i, want := range []time.Duration{
		4*c.Hop + l.Prefill(3200, 0) + 3200*link.Token + link.Fixed + l.DecodeToken,
		2*c.Hop + l.Prefill(100, 3200), // the decode engine has all but a little
	} {
		if s := result.Samples[i]; s.TTFT() != want || s.Replica != "sim-1" || s.PredictedCachedTokens != s.CachedTokens {
			t.Errorf("%+v, want a first token after %v", s, want)
		}
	}
	// The third is refused by the prefill engine, and the fourth by the decode engine, which must free what was held for it.
	for i, want := range []string{2: "http_400", 3: "http_400", 5: ""} {
		if got := result.Samples[i].Error; got != want {
			t.Errorf("request %d: error %q", i, got)
		}
	}
	if s := result.Samples[4]; result.Split != 4 || s.CachedTokens < 31_000 {
		t.Errorf("%d were split, and %+v", result.Split, s)
	}
}

func TestSplitPoolsKeepPrefillsOutOfStreams(t *testing.T) {
	t.Parallel()
	requests := traffic(t, "w6", 14, 1000)
	_, whole := run(t, fleet(policy.FleetCost, 1, 1, 1, 1), requests)
	result, split := run(t, pools(3, 1), requests)
	if result.Split != len(requests) || result.Queued == 0 || split.TPOT.P99Secs > whole.TPOT.P99Secs/2 {
		t.Errorf("%d split and %d queued, with TPOT %+v against %+v", result.Split, result.Queued, split.TPOT, whole.TPOT)
	}
}

func TestPrefillReplicasKeepSharedPromptsCached(t *testing.T) {
	t.Parallel()
	for _, exact := range []bool{false, true} {
		c := pools(3, 2)
		for i := range c.Engines {
			c.Engines[i].Events = exact
		}
		if _, s := run(t, c, traffic(t, "w1", 10, 1000)); s.HitRate < 0.85 {
			t.Errorf("exact index %v: hit rate %.2f", exact, s.HitRate)
		}
	}
}
