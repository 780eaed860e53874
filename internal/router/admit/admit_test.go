package admit_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/router/admit"
)

const low, normal, high = 0, 1, 2

func join(s *admit.Shares, now time.Duration, id uint64, class, weight int) *admit.Tenant {
	t := s.Find(id, class)
	t.Visit(now, weight)
	return t
}

// Tenants that always have a request waiting get work in the ratio of their shares, whatever their requests cost.
func TestServingTheFirstDividesWorkByClassAndWeight(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var (
			shares       admit.Shares
			tenants      []*admit.Tenant
			prices       []time.Duration
			weights      []float64
			classWeights [admit.Classes]float64
		)
		now := time.Duration(rapid.Int64Range(0, int64(1000*24*time.Hour)).Draw(t, "uptime"))
		for id := range rapid.IntRange(2, 5).Draw(t, "tenants") {
			class, weight := rapid.IntRange(low, high).Draw(t, "class"), rapid.IntRange(1, 4).Draw(t, "weight")
			tenants, weights = append(tenants, join(&shares, now, uint64(id), class, weight)), append(weights, float64(weight))
			prices = append(prices, time.Duration(rapid.IntRange(5, 40).Draw(t, "ms"))*time.Millisecond)
			classWeights[class] += float64(weight)
		}
		got, total := make([]time.Duration, len(tenants)), time.Duration(0)
		for total < 30*time.Second {
			first := 0
			for i := range tenants {
				if tenants[i].Before(tenants[first]) {
					first = i
				}
			}
			tenants[first].Charge(now+total/8, prices[first], 1) // eight targets' worth
			got[first], total = got[first]+prices[first], total+prices[first]
		}
		classes := 0.0
		for class, weight := range classWeights {
			classes += min(weight, 1) * math.Pow(8, float64(class))
		}
		for i, tenant := range tenants {
			want := math.Pow(8, float64(tenant.Class())) / classes * weights[i] / classWeights[tenant.Class()]
			if share := float64(got[i]) / float64(total); share == 0 || math.Abs(share-want) > 0.01 {
				t.Fatalf("tenant %d got %.3f of the work, not %.3f", i, share, want)
			}
		}
	})
}

func TestPastUseIsForgotten(t *testing.T) {
	var shares admit.Shares
	old, young := join(&shares, 0, 1, normal, 1), join(&shares, 0, 2, normal, 1)
	old.Charge(0, time.Hour, 1)
	if young.Charge(time.Second, time.Second, 1); !young.Before(old) {
		t.Error("an hour's work was forgotten in a second")
	}
	if young.Charge(time.Minute, time.Second, 1); !old.Before(young) {
		t.Error("it still counts after a minute")
	}
	young.Visit(11*time.Minute, 1)
	if young.Ask(11*time.Minute, time.Second); !young.Alone() || shares.Find(1, normal) == old {
		t.Error("an idle tenant is kept for ever")
	}
}

func TestWhatIsSetAsideFromAFlood(t *testing.T) {
	type traffic struct{ class, weight, asks, gets int } // percent of the pool
	for name, c := range map[string]struct {
		big, small traffic
		aside      int // of 20
	}{
		"all is served":          {traffic{normal, 1, 90, 90}, traffic{normal, 1, 10, 10}, 0},
		"a mild overload":        {traffic{normal, 1, 120, 90}, traffic{normal, 1, 10, 10}, 0},
		"three times their use":  {traffic{normal, 1, 500, 70}, traffic{normal, 1, 10, 10}, 6},
		"up to their share":      {traffic{normal, 3, 500, 75}, traffic{normal, 1, 20, 20}, 5},
		"never over half":        {traffic{low, 1, 500, 50}, traffic{high, 1, 40, 40}, 10},
		"nothing for the lowest": {traffic{high, 1, 500, 99}, traffic{low, 1, 1, 1}, 0},
		"both flood":             {traffic{normal, 1, 500, 50}, traffic{normal, 1, 200, 50}, 0},
	} {
		var shares admit.Shares
		now := time.Duration(0)
		send := func(big traffic) {
			for end := now + time.Minute; now < end; now += 100 * time.Millisecond {
				for id, tr := range []traffic{big, c.small} {
					tenant := join(&shares, now, uint64(id), tr.class, tr.weight)
					tenant.Ask(now, time.Duration(tr.asks)*time.Millisecond)
					tenant.Charge(now, time.Duration(tr.gets)*time.Millisecond, tr.gets)
				}
			}
		}
		if send(c.big); shares.Aside(20) != c.aside || shares.Aside(1) != 0 {
			t.Errorf("%s: %d of 20 and %d of 1 are set aside, not %d and 0", name, shares.Aside(20), shares.Aside(1), c.aside)
		}
		if send(traffic{c.big.class, c.big.weight, c.big.gets, c.big.gets}); shares.Find(0, c.big.class).Floods() {
			t.Errorf("%s: a tenant that gets all it asks for still floods", name)
		}
	}
}

func TestMarginIsTheThirdWorstOfTheLatestErrors(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var m admit.Margin
		seen := make([]time.Duration, 64)
		for _, e := range rapid.SliceOfN(rapid.Int64Range(-20, 50), 1, 150).Draw(t, "errors") {
			m.Observe(time.Duration(e))
			seen = append(seen[1:], time.Duration(e))
		}
		if want := max(slices.Sorted(slices.Values(seen))[61], 0); m.Value() != want {
			t.Fatalf("%v, not %v", m.Value(), want)
		}
	})
}

func TestCrowdingLimitsOnlyWhereThatHelps(t *testing.T) {
	const objective = 100 * time.Millisecond
	for name, c := range map[string]struct {
		alone, each time.Duration
		after       time.Duration
		full        bool
	}{
		"slow when crowded":    {20 * time.Millisecond, 5 * time.Millisecond, 0, true},
		"that was long ago":    {20 * time.Millisecond, 5 * time.Millisecond, time.Minute, false},
		"never too slow":       {20 * time.Millisecond, time.Millisecond, 0, false},
		"too slow even if not": {200 * time.Millisecond, 5 * time.Millisecond, 0, false},
	} {
		var crowding admit.Crowding
		for crowd := 1; crowd <= 40; crowd++ {
			crowding.Observe(0, c.alone+time.Duration(crowd)*c.each, objective, float64(crowd))
		}
		if crowding.Full(c.after, objective, 40) != c.full || crowding.Full(c.after, objective, 5) {
			t.Errorf("%s: full with 40 should be %v, and never with 5", name, c.full)
		}
	}
}
