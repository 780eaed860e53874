package fleetsim_test

import (
	"errors"
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

var replicas = flag.Int("replicas", 256, "the size of BenchmarkGateways' fleet")

func gateways(n, replicas int, isolated bool) fleetsim.Config {
	c := fleet(policy.FleetCost, slices.Repeat([]float64{1}, replicas)...)
	c.Gateways, c.Isolated = n, isolated
	return c
}

func TestGatewaysThatShareKeepTheHitRateOfOne(t *testing.T) {
	t.Parallel()
	requests := traffic(t, "w3", 8, 800)
	_, one := run(t, gateways(1, 6, false), requests)
	first, shared := run(t, gateways(4, 6, false), requests)
	_, apart := run(t, gateways(4, 6, true), requests)
	if shared.HitRate < one.HitRate-0.02 || apart.HitRate > one.HitRate-0.1 {
		t.Errorf("hit rates: %.3f for one, %.3f for four that share, %.3f for four that do not", one.HitRate, shared.HitRate, apart.HitRate)
	}
	if again, _ := run(t, gateways(4, 6, false), requests); !slices.Equal(first.Samples, again.Samples) {
		t.Error("equal seeds gave different runs")
	}
}

// BenchmarkGateways finds, in virtual time, the capacity of a fleet behind one gateway and behind four. Runs of a large
// fleet are long, so it climbs or descends a ladder of rates from a guess.
func BenchmarkGateways(b *testing.B) {
	const rung, seed = 1.02, 101
	for _, w := range []struct {
		name           string
		guess, runSecs float64 // requests a second for each replica; long enough for an outage, and for conversations to end
	}{{"w6", 4.6, 65}, {"w3", 1.82, 130}, {"w4", 7, 65}, {"w1", 18, 65}} {
		b.Run(w.name, func(b *testing.B) {
			source, err := workload.Load(workload.Spec{Workload: w.name})
			if err != nil {
				b.Fatal(err)
			}
			highest := func(n int, rate float64) float64 {
				sustains := func(rate float64) bool {
					c := gateways(n, *replicas, false)
					c.Seed = seed
					attained := attainment(b, c, source.Generate(rate, int(rate*w.runSecs), seed))
					b.Logf("%d gateways at %.1f requests a second: %.3f", n, rate, attained)
					return attained >= capacity.Attainment
				}
				if sustains(rate) {
					for sustains(rate * rung) {
						rate *= rung
					}
					return rate
				}
				for rate /= rung; !sustains(rate); {
					rate /= rung
				}
				return rate
			}
			for b.Loop() {
				one := highest(1, w.guess*float64(*replicas))
				four := highest(4, one/rung)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(one, "rps-of-1")
				b.ReportMetric(four, "rps-of-4")
				b.ReportMetric(four/one, "ratio")
			}
		})
	}
}

// attainment is the share of requests that meet the SLO. It is 0 for a run that was stopped once that had to be too low.
func attainment(b *testing.B, c fleetsim.Config, requests []workload.Request) float64 {
	slo, warmup := measure.SLO{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond}, measure.WarmupCount(len(requests), measure.DefaultWarmup)
	spare := int(math.Ceil(float64(len(requests)-warmup) * (1 - capacity.Attainment)))
	c.Watch = func(request int, s *measure.Sample) bool {
		if request >= warmup && !s.Meets(slo) {
			spare--
		}
		return spare >= 0
	}
	result, err := fleetsim.Run(b.Context(), c, requests)
	if errors.Is(err, fleetsim.ErrStopped) {
		return 0
	} else if err != nil {
		b.Fatal(err)
	}
	return measure.Summarize(result.Samples[warmup:], slo).Attainment
}
