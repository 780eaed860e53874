// Package admission_test holds the gateway to its claims about overload and fairness. The tests are short runs, and the
// benchmarks, under the tag bench, print the tables of docs/admission.md.
package admission_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

// The SLO of the small preset, by which capacity is defined.
var (
	bothLimits = measure.SLO{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond}
	ttftAlone  = measure.SLO{TTFT: bothLimits.TTFT, TPOT: time.Hour}
)

// objectives returns the terms that ask for an SLO.
func objectives(slo measure.SLO) router.Terms {
	if slo.TPOT == ttftAlone.TPOT {
		return router.Terms{Objective: slo.TTFT}
	}
	return router.Terms{Objective: slo.TTFT, TPOT: slo.TPOT}
}

func smallEngine(tb testing.TB) engine.Config {
	p, err := profile.Load(profile.Small)
	if err != nil {
		tb.Fatal(err)
	}
	return p.Engine
}

func source(tb testing.TB, name string) *workload.Source {
	s, err := workload.Load(workload.Spec{Workload: name})
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

// client is one tenant's traffic. Clients share no prompt.
type client struct {
	workload string
	rate     float64
	terms    router.Terms
}

// trial is a fleet of the small preset, in virtual time.
type trial struct {
	replicas    int
	length      time.Duration
	seed        uint64
	policy      string // "" is the default
	nonStreamed float64
	adjust      func(engine.Config) engine.Config
}

// outcome is what became of one client's requests after the warm-up.
type outcome struct {
	samples []measure.Sample
	span    time.Duration // over which they arrived
	served  float64       // first tokens a second in that time, which leaves out a backlog that is worked off afterwards
}

// run starts cold. Clients after the first join half way through the warm-up.
func (tr trial) run(tb testing.TB, clients ...client) []outcome {
	tb.Helper()
	type owned struct {
		workload.Request
		client int
	}
	var all []owned
	warm := time.Duration(measure.DefaultWarmup * float64(tr.length))
	for i, c := range clients {
		var from time.Duration
		if i > 0 {
			from = warm / 2
		}
		for _, r := range source(tb, c.workload).Generate(c.rate, int(c.rate*(tr.length-from).Seconds()), tr.seed+1000*uint64(i)) {
			if r.At += from; r.Session != 0 {
				r.Session = r.Session*len(clients) + i
			}
			all = append(all, owned{r, i})
		}
	}
	slices.SortStableFunc(all, func(a, b owned) int { return cmp.Compare(a.At, b.At) })
	requests := make([]workload.Request, len(all))
	for i := range all {
		requests[i] = all[i].Request
	}
	e := smallEngine(tb)
	if tr.adjust != nil {
		e = tr.adjust(e)
	}
	result, err := fleetsim.Run(tb.Context(), fleetsim.Config{
		Engines: slices.Repeat([]engine.Config{e}, tr.replicas), Policy: cmp.Or(tr.policy, policy.FleetCost), Seed: tr.seed,
		NonStreamed: tr.nonStreamed, Terms: func(i int) router.Terms { return clients[all[i].client].terms },
	}, requests)
	if err != nil {
		tb.Fatal(err)
	}
	outcomes := slices.Repeat([]outcome{{span: tr.length - warm}}, len(clients))
	for i, s := range result.Samples {
		o := &outcomes[all[i].client]
		if s.Scheduled >= warm {
			o.samples = append(o.samples, s)
		}
		if s.Error == "" && s.FirstToken >= warm && s.FirstToken < tr.length {
			o.served += 1 / o.span.Seconds()
		}
	}
	return outcomes
}

func (o outcome) count(is func(*measure.Sample) bool) (n float64) {
	for i := range o.samples {
		if is(&o.samples[i]) {
			n++
		}
	}
	return n
}

func (o outcome) admitted() float64 {
	return o.count(func(s *measure.Sample) bool { return s.Error == "" })
}
func (o outcome) refused() float64 { return float64(len(o.samples)) - o.admitted() }

func (o outcome) good(slo measure.SLO) float64 {
	return o.count(func(s *measure.Sample) bool { return s.Meets(slo) })
}

// goodput is the requests a second that met the SLO.
func (o outcome) goodput(slo measure.SLO) float64 { return o.good(slo) / o.span.Seconds() }

// kept is the share of admitted requests that met the SLO.
func (o outcome) kept(slo measure.SLO) float64 { return o.good(slo) / max(o.admitted(), 1) }

// atOnce is the share of refusals that came with no wait.
func (o outcome) atOnce() float64 {
	return o.count(func(s *measure.Sample) bool { return s.Error != "" && s.End == s.Scheduled }) / max(o.refused(), 1)
}

func (o outcome) hitRate() float64 { return measure.Summarize(o.samples, bothLimits).HitRate }
func (o outcome) p99() float64     { return measure.Summarize(o.samples, bothLimits).TTFT.P99Secs }

// fullStep is the time of an engine step that is all prefill.
func fullStep(tb testing.TB) float64 {
	e := smallEngine(tb)
	return e.Latency.Prefill(e.MaxNumBatchedTokens, 0).Seconds()
}
