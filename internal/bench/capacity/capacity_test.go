package capacity_test

import (
	"math"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// question has engines that spend a tenth of a second on any prompt and nothing else, so one carries under 10 a second.
func question(t *testing.T, ttft time.Duration) capacity.Question {
	source, err := workload.Load(workload.Spec{Workload: "w6"})
	if err != nil {
		t.Fatal(err)
	}
	e := engine.DefaultConfig()
	e.BlockSize, e.NumBlocks, e.Latency = 512, 512, engine.Latency{PrefillFixed: 100 * time.Millisecond}
	return capacity.Question{Source: source, Engine: e, SLO: measure.SLO{TTFT: ttft, TPOT: time.Hour}, Policy: "least_request", Seed: 1}
}

func TestSearchesFindWhatArithmeticSays(t *testing.T) {
	q := question(t, 5*time.Second)
	q.Speeds = []float64{1, 2}
	if a, err := capacity.HighestRate(t.Context(), q, 2); err != nil || !a.Met || math.Abs(a.Rate-30) > 1.5 || a.Summary.Attainment < capacity.Attainment {
		t.Errorf("engines of 10 and 20 a second carry %.1f: %v", a.Rate, err)
	}
	q.Speeds = nil
	if a, err := capacity.FewestReplicas(t.Context(), q, 25); err != nil || !a.Met || a.Replicas != 3 {
		t.Errorf("25 a second need %d engines of 10: %v", a.Replicas, err)
	}
}

func TestAnImpossibleSLOIsNotMetAndEndsTheSearch(t *testing.T) {
	q := question(t, 50*time.Millisecond)
	if a, err := capacity.HighestRate(t.Context(), q, 1); err != nil || a.Met || a.Summary.Requests == 0 {
		t.Errorf("%+v, %v", a, err)
	}
	if a, err := capacity.FewestReplicas(t.Context(), q, 25); err != nil || a.Met || a.Replicas > 100 {
		t.Errorf("gave up at %d replicas: %v", a.Replicas, err)
	}
}
