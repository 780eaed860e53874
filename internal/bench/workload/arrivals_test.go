package workload

import (
	"math"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"
)

func TestGapsHaveTheirMeanAndVariation(t *testing.T) {
	for _, c := range []struct {
		spec Spec
		name string
		cv   float64
	}{
		{Spec{Workload: "w6"}, "w6", 1},
		{Spec{Workload: "w6", Arrivals: "gamma"}, "w6 (gamma, cv 4)", 4},
		{Spec{Workload: "w6", CV: 0.5}, "w6 (gamma, cv 0.5)", 0.5},
		{Spec{Workload: "w8", Ramp: "none"}, "w8 (gamma, cv 4)", 4},
		{Spec{Workload: "w8", Arrivals: "poisson", Ramp: "none"}, "w8 (poisson)", 1},
	} {
		source := mustLoad(t, c.spec)
		if source.String() != c.name {
			t.Errorf("%q, want %q", source, c.name)
		}
		requests := source.Generate(50, 60000, 1)
		gaps := make([]float64, len(requests)-1)
		for i := range gaps {
			gaps[i] = (requests[i+1].At - requests[i].At).Seconds()
		}
		mean, deviation := stat.MeanStdDev(gaps, nil)
		wantNear(t, c.name+"'s rate", 1/mean, 50, 0.1)
		wantNear(t, c.name+"'s cv", deviation/mean, c.cv, 0.04*c.cv)
	}
}

func TestDiurnalRateIsOnePeriodOfASine(t *testing.T) {
	const count, rate, parts = 60000, 10, 10
	for _, spec := range []Spec{{Workload: "w1", Ramp: "diurnal", CV: 0.5}, {Workload: "w8"}, {Workload: "w3", Ramp: "diurnal", CV: 0.5}} {
		requests := mustLoad(t, spec).Generate(rate, count, 1)
		var counts [parts]float64
		for _, r := range requests {
			counts[r.At/(count/rate/parts*time.Second)]++
		}
		tolerance := map[string]float64{"w1": 0.03, "w8": 0.15, "w3": 0.1}[spec.Workload]
		for i, n := range counts {
			want := 1 + 0.5*math.Sin(2*math.Pi*((float64(i)+0.5)/parts-0.1))
			wantNear(t, spec.Workload+"'s relative rate in a tenth of the run", n*parts/count, want, tolerance)
		}
		measured := requests[count/5:]
		after := float64(len(measured)) / (measured[len(measured)-1].At - measured[0].At).Seconds()
		wantNear(t, spec.Workload+"'s rate after the warm-up", after, rate, 0.02*rate)
	}
}
