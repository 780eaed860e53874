package fleetsim_test

import (
	"slices"
	"testing"

	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

// cached is a fleet of three with tiers of these many blocks.
func cached(policyName string, exact bool, cpu, disk int) fleetsim.Config {
	c := fleet(policyName, 1, 1, 1)
	for i := range c.Engines {
		e := &c.Engines[i]
		e.Events, e.Offload.CPUBlocks, e.Offload.DiskBlocks = exact, cpu, disk
	}
	return c
}

// The load is moderate: a fleet at its limit also evicts blocks between a prediction and the request's turn.
func TestEventsMakePredictionsRightThroughGaps(t *testing.T) {
	requests := traffic(t, "w2", 6, 2000)
	_, approximate := run(t, cached(policy.FleetCost, false, 0, 0), requests)
	result, exact := run(t, cached(policy.FleetCost, true, 0, 0), requests)
	if exact.Prediction.Exact < 0.99 || approximate.Prediction.Exact >= exact.Prediction.Exact || result.Replays == 0 {
		t.Errorf("with events and %d replays %+v, and without %+v", result.Replays, exact.Prediction, approximate.Prediction)
	}
	if again, _ := run(t, cached(policy.FleetCost, true, 0, 0), requests); !slices.Equal(result.Samples, again.Samples) {
		t.Error("equal seeds gave other runs")
	}
}

func TestOnlyEventsShowTheLowerTiers(t *testing.T) {
	requests := traffic(t, "w3", 2, 1200)
	_, bare := run(t, cached(policy.RoundRobin, true, 0, 0), requests)
	for name, tiers := range map[string][2]int{"CPU": {40_000, 0}, "disk": {2000, 40_000}} {
		_, blind := run(t, cached(policy.RoundRobin, false, tiers[0], tiers[1]), requests)
		_, told := run(t, cached(policy.RoundRobin, true, tiers[0], tiers[1]), requests)
		if told.HitRate != blind.HitRate || told.HitRate < bare.HitRate+0.1 {
			t.Errorf("%s: hit rates of %.3f with events, %.3f without and %.3f with no tier", name, told.HitRate, blind.HitRate, bare.HitRate)
		}
		if told.Prediction.Exact < 0.97 || blind.Prediction.Under < 0.3 {
			t.Errorf("%s: with events %+v, and without %+v", name, told.Prediction, blind.Prediction)
		}
	}
}

func TestOnlyBaselinesAreToldTheLoadTimes(t *testing.T) {
	slow := fleetsim.Faster(engine.DefaultConfig(), 0.5)
	for name, factor := range map[string]float64{policy.FleetCost: 1, policy.CostModel: 2} {
		m := fleetsim.GatewayConfig(name, slow).Routing.CostModel
		if got := [2]float64{m.CPULoadTokenSecs, m.DiskLoadTokenSecs}; got != [2]float64{factor * 5e-6, factor * 4e-5} {
			t.Errorf("%s is told %v", name, got)
		}
	}
}
