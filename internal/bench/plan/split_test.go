package plan

import (
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// With two tokens to an answer, a decode replica does next to nothing: it is one more than the prompts need.
func TestASplitIsNotAdvisedWherePrefillIsAllTheWork(t *testing.T) {
	t.Parallel()
	q := question(t, 400, cold)
	q.Policies, q.Split, q.Profile.Engine.Transfer = []string{Baseline}, true, engine.DefaultTransfer()
	r := mustRun(t, q)
	says(t, r, "least_request. Do not split: at best 5 prefill and 1 decode replicas make 6, against 5 unsplit.", "at 5µs a token")
	hasFields(t, rowsOf(t, r)[0]["split"].(map[string]any), map[string]any{"better": false, "prefill_replicas": 5.0, "decode_replicas": 1.0})

	q.Replicas = 8
	r = mustRun(t, q)
	if x := r.Results[0]; x.Split.Prefill != 7 || x.Split.Rate < 0.8*x.Rate || r.splitIsBetter(&x) {
		t.Errorf("%d prefill replicas carry %.1f, and 8 unsplit %.1f", x.Split.Prefill, x.Split.Rate, x.Rate)
	}

	q.Replicas, q.Profile.Engine.Transfer.Token = 0, time.Millisecond // a prompt takes 7.7 s to move
	says(t, mustRun(t, q), "Do not split: no pools that were tried meet the SLO.")

	q.Split = false
	if _, present := rowsOf(t, mustRun(t, q))[0]["split"]; present {
		t.Error("a split is reported though none was asked for")
	}
}

// One prefill in the course of an answer takes it past this TPOT, so an unsplit fleet must be nearly idle.
func TestASplitIsAdvisedWherePrefillStallsTheStreams(t *testing.T) {
	t.Parallel()
	source, err := workload.Load(workload.Spec{Workload: "w6"})
	if err != nil {
		t.Fatal(err)
	}
	p, _ := profile.Load(profile.Small)
	p.Engine.BlockSize, p.Engine.NumBlocks, p.Engine.Transfer, p.SLO.TPOT = 512, 129, engine.DefaultTransfer(), 23*time.Millisecond
	r := mustRun(t, Question{Source: source, Profile: p, Policies: []string{policy.FleetCost}, Rate: 8, Seed: 1, Split: true})
	says(t, r, "fleet_cost. Split: 2 prefill and 1 decode replicas make 3") // 8 prompts take 1.3 s
	if x := r.Results[0]; x.Replicas <= 3 || x.Split.Summary.Attainment < capacity.Attainment {
		t.Errorf("%d replicas unsplit, and %.2f within the SLO split", x.Replicas, x.Split.Summary.Attainment)
	}
}
