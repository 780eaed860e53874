//go:build bench

package admission_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// The constants of admission were chosen on seeds 1 and 2.
var (
	seeds     = []uint64{101, 102, 103}
	workloads = []string{"w1", "w3", "w6"}
)

type fleetKey struct {
	workload string
	replicas int
	slo      measure.SLO
	seed     uint64
}

// published returns the capacity in the committed report, or 0 if that has none.
func published(b *testing.B, k fleetKey) float64 {
	var report struct {
		Points []struct {
			Label struct{ Sweep, Point string }
			Rows  []struct {
				Policy string
				Seeds  []uint64
				BySeed []float64 `json:"by_seed"`
			}
		} `json:"cases"`
	}
	text, err := os.ReadFile("../../bench/report/summary.json")
	if err = cmp.Or(err, json.Unmarshal(text, &report)); err != nil {
		b.Fatal(err)
	}
	for _, p := range report.Points {
		if k.slo != bothLimits || p.Label.Sweep != "Capacity" || !strings.EqualFold(p.Label.Point, fmt.Sprint(k.workload, " @ ", k.replicas)) {
			continue
		}
		for _, row := range p.Rows {
			if i := slices.Index(row.Seeds, k.seed); i >= 0 && row.Policy == policy.FleetCost {
				return row.BySeed[i]
			}
		}
	}
	return 0
}

// capacityOf is the highest rate at which 90% of requests meet the SLO with no admission.
func capacityOf(b *testing.B, k fleetKey) float64 {
	if rate := published(b, k); rate > 0 {
		return rate
	}
	q := capacity.Question{Source: source(b, k.workload), Engine: smallEngine(b), SLO: k.slo, Policy: policy.FleetCost, Seed: k.seed}
	answer, err := capacity.HighestRate(b.Context(), q, k.replicas)
	if err != nil || !answer.Met {
		b.Fatalf("%+v has no capacity: %v", k, err)
	}
	return answer.Rate
}

func (o *outcome) pool(other outcome) {
	o.samples, o.span = append(o.samples, other.samples...), o.span+other.span
	o.served += other.served / float64(len(seeds))
}

// BenchmarkOverload offers twice a fleet's capacity. The peak is the best goodput at any load tried, with admission or without.
func BenchmarkOverload(b *testing.B) {
	fmt.Println("\n| Workload | Objectives | Capacity | Peak goodput | Goodput, off | Goodput, on | Of the peak | Admitted in time | Refused at once |")
	for _, row := range []fleetKey{{replicas: 8, slo: bothLimits}, {replicas: 3, slo: ttftAlone}, {replicas: 3, slo: bothLimits}} {
		for _, row.workload = range workloads {
			var on, off outcome
			var rates, peaks float64
			ofPeak, kept := math.Inf(1), math.Inf(1)
			for _, row.seed = range seeds {
				rate, tr, peak := capacityOf(b, row), trial{replicas: row.replicas, length: 200 * time.Second, seed: row.seed}, 0.0
				at := func(load float64, terms router.Terms) outcome {
					o := tr.run(b, client{row.workload, load * rate, terms})[0]
					peak = max(peak, o.goodput(row.slo))
					return o
				}
				for _, load := range []float64{0.95, 1} {
					at(load, router.Terms{})
				}
				for _, load := range []float64{1, 1.25, 1.5} {
					at(load, objectives(row.slo))
				}
				off.pool(at(2, router.Terms{}))
				o := at(2, objectives(row.slo))
				on.pool(o)
				rates, peaks = rates+rate, peaks+peak
				ofPeak, kept = min(ofPeak, o.goodput(row.slo)/peak), min(kept, o.kept(row.slo))
			}
			n, names := float64(len(seeds)), map[measure.SLO]string{bothLimits: "TTFT, TPOT", ttftAlone: "TTFT"}
			fmt.Printf("| %s @ %d | %s | %.3g | %.3g | %.1f | %.3g | %.0f%% | %.1f%% | %.0f%% |\n", row.workload, row.replicas, names[row.slo],
				rates/n, peaks/n, off.goodput(row.slo), on.goodput(row.slo), 100*ofPeak, 100*kept, 100*on.atOnce())
		}
	}
}

// BenchmarkFlood has two tenants of equal weight on 8 replicas, so that each one's share is half the capacity. One
// sends a part of its share, and the other ten times its own.
func BenchmarkFlood(b *testing.B) {
	fmt.Println("\n| Workload | Quiet tenant sends | p99 alone | Bound | Alone on half the fleet | No tenants | Tenants | With an objective | " +
		"Hit rate alone | Tenants | With an objective | Quiet refused | Flooder is served |")
	settled := "\n| Workload | Quiet tenant sends | p99 in the second half | With an objective |\n"
	defer func() { fmt.Print(settled) }()
	for _, part := range []float64{0.5, 0.8} {
		for _, name := range workloads {
			var alone, half, off outcome
			var quiet, flooder [2]outcome
			shares := 0.0
			for _, seed := range seeds {
				share := capacityOf(b, fleetKey{name, 8, bothLimits, seed}) / 2
				shares += share / float64(len(seeds))
				tr := trial{replicas: 8, length: 200 * time.Second, seed: seed}
				calm, flood := client{workload: name, rate: part * share}, client{workload: name, rate: 10 * share}
				alone.pool(tr.run(b, calm)[0])
				half.pool(trial{replicas: 4, length: tr.length, seed: seed}.run(b, calm)[0])
				off.pool(trial{replicas: 8, length: tr.length / 4, seed: seed}.run(b, calm, flood)[0]) // its backlog only grows
				for i, objective := range []time.Duration{0, bothLimits.TTFT} {
					calm.terms, flood.terms = router.Terms{Tenant: 1, Objective: objective}, router.Terms{Tenant: 2, Objective: objective}
					o := tr.run(b, calm, flood)
					quiet[i].pool(o[0])
					flooder[i].pool(outcome{served: o[1].served})
				}
			}
			fmt.Printf("| %s | %.0f%% | %.2f | %.2f | %.2f | %.0f | %.2f | %.2f | %.3f | %.3f | %.3f | %.0f, %.0f of %d | %.2f, %.2f |\n",
				name, 100*part, alone.p99(), 1.5*alone.p99()+fullStep(b), half.p99(), off.p99(), quiet[0].p99(), quiet[1].p99(),
				alone.hitRate(), quiet[0].hitRate(), quiet[1].hitRate(), quiet[0].refused(), quiet[1].refused(), len(alone.samples),
				flooder[0].served/shares, flooder[1].served/shares)
			for i := range quiet {
				quiet[i].samples = slices.DeleteFunc(quiet[i].samples, func(s measure.Sample) bool { return s.Scheduled < 100*time.Second })
			}
			settled += fmt.Sprintf("| %s | %.0f%% | %.2f | %.2f |\n", name, 100*part, quiet[0].p99(), quiet[1].p99())
		}
	}
}

// BenchmarkClasses gives each tenant of a mix a multiple of the capacity of 8 replicas, and an objective.
func BenchmarkClasses(b *testing.B) {
	type tenant struct {
		load     float64
		priority router.Priority
		weight   int
	}
	fmt.Println("\n| Tenants | Workload | Offered | Served | Refused |")
	for _, mix := range []struct {
		name    string
		tenants []tenant
	}{
		{"high, normal, low", []tenant{{0.4, router.High, 1}, {0.4, router.Normal, 1}, {1.2, router.Low, 1}}},
		{"normal, low", []tenant{{2, router.Normal, 1}, {0.5, router.Low, 1}}},
		{"weights 3, 1", []tenant{{2, router.Normal, 3}, {2, router.Normal, 1}}},
	} {
		for _, name := range workloads {
			pooled, rates := make([]outcome, len(mix.tenants)), 0.0
			for _, seed := range seeds {
				rate := capacityOf(b, fleetKey{name, 8, bothLimits, seed})
				rates += rate / float64(len(seeds))
				var clients []client
				for i, t := range mix.tenants {
					terms := router.Terms{Tenant: uint64(i + 1), Priority: t.priority, Weight: t.weight, Objective: bothLimits.TTFT}
					clients = append(clients, client{name, t.load * rate, terms})
				}
				for i, o := range (trial{replicas: 8, length: 100 * time.Second, seed: seed}).run(b, clients...) {
					pooled[i].pool(o)
				}
			}
			var offered, served, refused string
			for i, o := range pooled {
				offered += fmt.Sprintf(", %.1f", mix.tenants[i].load)
				served += fmt.Sprintf(", %.2f", o.served/rates)
				refused += fmt.Sprintf(", %.1f%%", 100*o.refused()/float64(len(o.samples)))
			}
			fmt.Printf("| %s | %s | %s | %s | %s |\n", mix.name, name, offered[2:], served[2:], refused[2:])
		}
	}
}
