package report_test

import (
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/bench/report"
	"github.com/inferrail/inferrail/internal/bench/sweep"
)

// Capacities that stand for the two ways a search ends without a rate.
const (
	none      = 0
	unbounded = 1000
)

func result(name, tags, policy string, search sweep.Search) sweep.Result {
	return sweep.Result{
		Format: sweep.Format,
		Label:  sweep.Label{Sweep: "test", Point: name, Traffic: "W1", Profile: "small", Tags: strings.Fields(tags)},
		Spec: sweep.Spec{Policy: policy, Case: sweep.Case{
			Mode: sweep.Virtual, Search: search, Traffic: sweep.Traffic{Workload: name}, SLO: sweep.SLO{TTFTSecs: 2, TPOTSecs: 0.1},
		}},
	}
}

// capacities makes one policy's results in a case, a seed for each rate.
func capacities(name, tags, policy string, rates ...float64) []sweep.Result {
	var results []sweep.Result
	for seed, rate := range rates {
		r := result(name, tags, policy, sweep.CapacitySearch)
		r.Spec.Seed, r.Outcome = uint64(seed), sweep.Outcome{Met: rate != none, Unbounded: rate == unbounded, Rate: rate, Replicas: 3}
		results = append(results, r)
	}
	return results
}

// fleets makes one policy's results in a search for replicas, a seed for each size.
func fleets(policy string, sizes ...int) []sweep.Result {
	var results []sweep.Result
	for seed, size := range sizes {
		r := result("chat", "conversation", policy, sweep.ReplicasSearch)
		r.Spec.Seed, r.Spec.Rate, r.Outcome = uint64(seed), 30, sweep.Outcome{Met: size != none, Rate: 30, Replicas: size}
		results = append(results, r)
	}
	return results
}

func atRate(name, tags, policy string, rate float64, f sweep.Figures) []sweep.Result {
	r := result(name, tags, policy, sweep.NoSearch)
	r.Spec.Rate, r.Outcome = rate, sweep.Outcome{Met: f.Attainment >= 0.9, Rate: rate, Replicas: 3, Figures: f}
	return []sweep.Result{r}
}

func live(results []sweep.Result) []sweep.Result {
	results[0].Spec.Mode = sweep.Live
	return results
}

func files(t *testing.T, results []sweep.Result) map[string][]byte {
	t.Helper()
	files, err := report.New(results, nil).Files()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func wantText(t *testing.T, text []byte, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
