package admission_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

// perReplica is roughly the requests a second that one replica carries within bothLimits.
var perReplica = map[string]float64{"w1": 12.2, "w3": 1.55, "w6": 4.07}

func TestGoodputHoldsAtTwiceTheCapacity(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"w1", "w3", "w6"} {
		tr, rate := trial{replicas: 3, length: 80 * time.Second, seed: 7}, 3*perReplica[name]
		on, off := tr.run(t, client{name, 2 * rate, objectives(bothLimits)})[0], tr.run(t, client{workload: name, rate: 2 * rate})[0]
		peak := tr.run(t, client{name, rate, objectives(bothLimits)})[0].goodput(bothLimits)
		if got := on.goodput(bothLimits); got < 0.9*peak || on.kept(bothLimits) < 0.95 || on.atOnce() < 0.7 {
			t.Errorf("%s: goodput %.1f of %.1f, %.3f in time, %.2f of refusals at once", name, got, peak, on.kept(bothLimits), on.atOnce())
		}
		if off.refused() > 0 || off.kept(bothLimits) > 0.5 {
			t.Errorf("%s with no objective: %v refused, %.2f in time", name, off.refused(), off.kept(bothLimits))
		}
	}
}

func TestObjectivesAreKeptWhateverTheFleetIsShortOf(t *testing.T) {
	t.Parallel()
	for name, tr := range map[string]trial{
		"sequences": {adjust: func(e engine.Config) engine.Config { e.MaxNumSeqs = 6; return e }},
		"KV memory": {adjust: func(e engine.Config) engine.Config { e.NumBlocks, e.MaxModelLen = 768, 8192; return e }},
		"a queue":   {policy: policy.LeastRequest},
		"streams":   {nonStreamed: 1},
	} {
		tr.replicas, tr.length, tr.seed = 2, 100*time.Second, 7
		c := client{workload: "w6", rate: 6 * perReplica["w6"]}
		most := tr.run(t, c)[0].served
		c.terms = objectives(ttftAlone)
		if o := tr.run(t, c)[0]; o.kept(ttftAlone) < 0.95 || o.goodput(ttftAlone) < 0.8*most {
			t.Errorf("short of %s: %.3f in time, goodput %.1f where %.1f can be served", name, o.kept(ttftAlone), o.goodput(ttftAlone), most)
		}
	}
}

func TestALightLoadIsNeverRefusedAtAnySpeed(t *testing.T) {
	t.Parallel()
	for _, speed := range []float64{0.1, 1, 10} {
		for _, nonStreamed := range []float64{0, 1} {
			tr := trial{replicas: 4, length: time.Duration(100 / speed * float64(time.Second)), seed: 7, nonStreamed: nonStreamed}
			tr.adjust = func(e engine.Config) engine.Config { return fleetsim.Faster(e, speed) }
			// On the slow engines most of these prompts cannot meet the objective even alone.
			terms, rate := objectives(bothLimits), speed*perReplica["w6"]/2
			other := terms
			other.Tenant, other.Priority = 2, router.Low
			for i, o := range tr.run(t, client{"w6", rate, terms}, client{"w6", rate, other}) {
				if o.refused() > 0 || o.admitted() < 100 {
					t.Errorf("speed %v, not streamed %v: tenant %d had %v refused and %v admitted", speed, nonStreamed, i, o.refused(), o.admitted())
				}
			}
		}
	}
}

func TestOneTenantWithNoObjectiveIsRoutedAsNone(t *testing.T) {
	t.Parallel()
	tr, c := trial{replicas: 2, length: 60 * time.Second, seed: 7}, client{workload: "w3", rate: 3 * perReplica["w3"]}
	plain := tr.run(t, c)[0]
	c.terms = router.Terms{Tenant: 9, Weight: 5, Priority: router.Low}
	if !slices.Equal(tr.run(t, c)[0].samples, plain.samples) || plain.kept(measure.DefaultSLO()) > 0.9 {
		t.Error("the runs differ, or the fleet was not overloaded")
	}
}

func TestAFloodLeavesAnotherTenantItsLatencyAndItsCache(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		quiet, flood      string
		objective, length time.Duration
	}{{"w6", "w6", 0, 50 * time.Second}, {"w1", "w6", 2 * time.Second, 150 * time.Second}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			tr := trial{replicas: 8, length: c.length, seed: 7}
			quiet := client{c.quiet, 2 * perReplica[c.quiet], router.Terms{Tenant: 1, Objective: c.objective}}
			flood := client{c.flood, 40 * perReplica[c.flood], router.Terms{Tenant: 2, Objective: c.objective}}
			alone, o := tr.run(t, quiet)[0], tr.run(t, quiet, flood)
			if bound := 1.5*alone.p99() + fullStep(t); o[0].p99() > bound || o[0].refused() > 0 || o[0].hitRate() < alone.hitRate()-0.05 {
				t.Errorf("p99 %.2f for a bound of %.2f, %v refused, hit rate %.2f from %.2f", o[0].p99(), bound, o[0].refused(), o[0].hitRate(), alone.hitRate())
			}
			if o[1].served < 4*perReplica[c.flood] {
				t.Errorf("the flooder was served %.1f a second, which is under its share", o[1].served)
			}
		})
	}
}

func TestAnOverloadedFleetIsDividedByClassAndWeight(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first, second router.Terms
		ratio         float64
	}{
		"equals":         {ratio: 1},
		"weights":        {router.Terms{Weight: 3}, router.Terms{}, 3},
		"normal and low": {router.Terms{}, router.Terms{Priority: router.Low, Weight: 100}, 8},
	} {
		c.first.Tenant, c.second.Tenant = 1, 2
		c.first.Objective, c.second.Objective = 5*time.Second, 5*time.Second
		rate := 4 * perReplica["w6"]
		o := trial{replicas: 2, length: 100 * time.Second, seed: 7}.run(t, client{"w6", rate, c.first}, client{"w6", rate, c.second})
		work := func(o outcome) float64 { return float64(measure.Summarize(o.samples, ttftAlone).PromptTokens) }
		if got := work(o[0]) / work(o[1]); got < 0.8*c.ratio || got > 1.25*c.ratio {
			t.Errorf("%s: the first got %.2f times the second's work, not %v", name, got, c.ratio)
		}
	}
}

func TestTheLowestPriorityIsRefusedFirst(t *testing.T) {
	t.Parallel()
	// Without a queue in the router nobody can pass, so some of the others are refused too.
	for name, allowed := range map[string]float64{policy.FleetCost: 0.005, policy.LeastRequest: 0.05} {
		tenant := func(p router.Priority, load float64) client {
			return client{"w6", load * 2 * perReplica["w6"], router.Terms{Tenant: uint64(p + 2), Priority: p, Objective: 3 * time.Second}}
		}
		tr := trial{replicas: 2, length: 100 * time.Second, seed: 7, policy: name}
		o := tr.run(t, tenant(router.High, 0.3), tenant(router.Normal, 0.3), tenant(router.Low, 1.4))
		if o[0].refused()+o[1].refused() > allowed*o[2].refused() || o[2].admitted() < o[2].refused()/10 {
			t.Errorf("%s: high, normal and low had %v, %v and %v refused, and low %v admitted", name, o[0].refused(), o[1].refused(), o[2].refused(), o[2].admitted())
		}
	}
}
