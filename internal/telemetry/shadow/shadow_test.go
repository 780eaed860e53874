package shadow

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

func picksOf(t interface{ Fatal(...any) }, line []byte) map[string]int {
	var e struct{ Picks map[string]int }
	if err := json.Unmarshal(line, &e); err != nil {
		t.Fatal(err)
	}
	return e.Picks
}

// The model gives each policy the whole prompt and fresh candidates, and makes it anew when its own settings change.
func TestShadowsPickAsThePoliciesThemselvesWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := new(memoryLog)
		r := newRig(rapid.Uint64().Draw(t, "seed"), log)
		settings, policies := someSettings(), map[string]policy.Policy{}
		for range 3 {
			old := settings
			settings.PrefixBlocks, settings.HotPrefix.Blocks = rapid.IntRange(1, 50).Draw(t, "prefix"), rapid.SampledFrom([]int{1, 4}).Draw(t, "hot")
			r.serve(settings, policy.Names(), "m")
			for _, name := range policy.Names() {
				if policies[name] == nil || old.ReadBy(name) != settings.ReadBy(name) {
					policies[name], _ = policy.New(name, settings)
				}
			}
			for range 15 {
				d := r.decision(r.served[0], 4, 40)
				r.Decided(d)
				r.catchUp()
				got := picksOf(t, log.lines[len(log.lines)-1])
				for _, name := range policy.Names() {
					candidates := slices.Clone(d.Offer.Candidates)
					for i := range candidates {
						candidates[i].Guard, candidates[i].Score = "", 0
					}
					want := policies[name].Pick(&d.Offer.View, candidates).Winner
					if policies[name].Commit(&d.Offer.View, &candidates[want]); got[name] != want {
						t.Fatalf("%s picked %d, want %d", name, got[name], want)
					}
				}
			}
		}
	})
}

func TestPicksArePricedBesideTheRoutingPolicys(t *testing.T) {
	r, settings := newRig(1, nil), someSettings()
	settings.Cost.DecodeInterferenceSecs = 0.25
	r.serve(settings, []string{policy.LeastRequest}, "m")
	// least_request takes the first. The others are priced 2 s, 0.5 s and 1 s against its 1 s.
	for active := range 4 {
		d := r.decision(r.served[0], 4, 0)
		d.Offer.Choice.Winner, d.Offer.Candidates = active, []policy.Candidate{
			{Prefill: time.Second},
			{InFlight: 1, Prefill: time.Second / 2, Load: time.Second / 2, Backlog: time.Second / 2, Running: 2},
			{InFlight: 1, Prefill: time.Second / 2},
			{InFlight: 1, Backlog: time.Second},
		}
		r.Decided(d)
		d.Attempts = make([]telemetry.Attempt, 2) // a retry is not a request
		r.Decided(d)
	}
	r.catchUp()
	want := Standing{Model: "m", Policy: "least_request", Decisions: 4, Agreement: 0.25, Faster: 0.25, Slower: 0.25, MeanGainSecs: 0.125}
	if got := r.Report(); !slices.Equal(got.Shadows, []Standing{want}) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	page := metricsPage(t, r)
	for _, series := range []string{
		`decisions_total{agreed="true",model="m",policy="least_request"} 1`,
		`decisions_total{agreed="false",model="m",policy="least_request"} 3`,
		`estimated_ttft_seconds_total{model="m",pick="active",policy="least_request"} 4.5`,
		`estimated_ttft_seconds_total{model="m",pick="shadow",policy="least_request"} 4`,
	} {
		if !strings.Contains(page, "inferrail_shadow_"+series+"\n") {
			t.Errorf("%s is not in:\n%s", series, page)
		}
	}
}

func metricsPage(t *testing.T, r *rig) string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.Collector())
	families, err := registry.Gather()
	var page strings.Builder
	for i := 0; err == nil && i < len(families); i++ {
		_, err = expfmt.MetricFamilyToText(&page, families[i])
	}
	if err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestALateRequestDoesNotBringBackWhatHasDeparted(t *testing.T) {
	r := newRig(1, nil)
	r.serve(someSettings(), []string{policy.P2C, policy.Random}, "stays", "goes", "not UTF-8: \xff")
	old := r.served
	r.serve(someSettings(), []string{policy.P2C}, "stays", "not UTF-8: \xff")
	for _, m := range old {
		r.Decided(r.decision(m, 2, 4))
	}
	r.catchUp()
	if page := metricsPage(t, r); strings.Contains(page, "goes") || strings.Contains(page, "random") || r.Report().Shadows[0].Decisions != 1 {
		t.Errorf("got %+v and\n%s", r.Report(), page)
	}
}

func TestRequestsAreDroppedAndCountedWhileTheWorkerIsBehind(t *testing.T) {
	for targets, room := range map[int]int{2: maxRequests, 512: maxCandidates / 512} {
		r := newRig(1, nil)
		r.serve(someSettings(), []string{policy.Random}, "m")
		d := r.decision(r.served[0], targets, 4)
		for range room + 5 {
			r.Decided(d)
		}
		r.catchUp()
		r.send(1)
		if got := r.Report(); got.Shadows[0].Decisions != uint64(room+1) || !strings.Contains(metricsPage(t, r), "inferrail_shadow_dropped_total 5\n") {
			t.Errorf("with %d targets: %+v", targets, got)
		}
	}
}

func TestTheWorkerWakesOnceForManyRequestsAndFinishesThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(1, nil)
		r.serve(someSettings(), []string{policy.Random}, "m")
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go r.Run(ctx)
		d := r.decision(r.served[0], 2, 4)
		step := func(requests int, pause time.Duration, want uint64) {
			t.Helper()
			for range requests {
				r.Decided(d)
			}
			time.Sleep(pause)
			synctest.Wait()
			if got := r.Report().Shadows[0].Decisions; got != want {
				t.Fatalf("%d decisions, want %d", got, want)
			}
		}
		step(1, gatherTime/2, 0)
		step(9, gatherTime/2, 10)
		step(maxRequests/4, 0, 10+maxRequests/4)
		step(1, 0, 10+maxRequests/4)
		stop()
		step(0, 0, 11+maxRequests/4)
	})
}

func TestTheLogHoldsNoPlainDigestOfASession(t *testing.T) {
	var sessions []string
	for range 2 {
		log := new(memoryLog)
		r := newRig(1, log)
		r.serve(someSettings(), []string{policy.CostModel}, "m")
		d := r.decision(r.served[0], 2, 4)
		d.Offer.View.Session = 0x123456789abcdef1
		r.Decided(d)
		r.catchUp()
		_, rest, _ := strings.Cut(string(log.lines[1]), `"session":"`)
		sessions = append(sessions, rest[:16])
	}
	if sessions[0] == sessions[1] || slices.Contains(sessions, "123456789abcdef1") {
		t.Errorf("two gateways logged the session as %q", sessions)
	}
}

type discard struct{}

func (discard) Write([]byte) bool { return true }
func (discard) Dropped() uint64   { return 0 }

func sixShadows() []string {
	return []string{policy.CostModel, policy.KVAware, policy.PrefixHash, policy.LeastRequest, policy.P2C, policy.RoundRobin}
}

func TestShadowingAllocatesNothingPerRequest(t *testing.T) {
	r := newRig(1, discard{})
	r.serve(someSettings(), sixShadows(), "m")
	d := r.decision(r.served[0], 8, 500)
	batch := func() {
		for range 100 {
			r.Decided(d)
		}
		r.catchUp()
	}
	batch()
	if allocations := testing.AllocsPerRun(5, batch); allocations > 30 {
		t.Errorf("%v allocations for 100 requests", allocations)
	}
}
