package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// question asks about a trace of one request every 200 ms, in which request i has the blocks of 512 tokens that ids names.
func question(t testing.TB, count int, ids func(i int) []int) Question {
	t.Helper()
	var text strings.Builder
	for i := range count {
		blocks, _ := json.Marshal(ids(i))
		fmt.Fprintf(&text, `{"timestamp":%d,"input_length":%d,"output_length":2,"hash_ids":%s}`+"\n", 200*i, 512*len(ids(i)), blocks)
	}
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	source, err := workload.Load(workload.Spec{Trace: path})
	if err != nil {
		t.Fatal(err)
	}
	p, _ := profile.Load(profile.Small)
	p.Engine.BlockSize, p.Engine.NumBlocks = 512, 129
	p.SLO.TPOT = time.Minute
	return Question{Source: source, Profile: p, Policies: []string{Baseline, policy.FleetCost}, Seed: 1}
}

func span(first, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = first + i
	}
	return ids
}

// cold shares nothing, and takes the small preset 0.857 s.
func cold(i int) []int { return span(15*i, 15) }

// shared draws on 13 prefixes, which two engines can hold between them and one cannot.
func shared(i int) []int { return append(span(100*(i*i*i/7%13), 14), 10_000+i) }

func mustRun(t testing.TB, q Question) *Report {
	t.Helper()
	r, err := Run(t.Context(), q, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// textOf undoes the wrapping and the padding.
func textOf(t *testing.T, r *Report) string {
	t.Helper()
	var b strings.Builder
	if err := r.WriteText(&b); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(b.String()), " ")
}

func rowsOf(t *testing.T, r *Report) []map[string]any {
	t.Helper()
	var b strings.Builder
	var d struct{ Results []map[string]any }
	if err := errors.Join(r.WriteJSON(&b), json.Unmarshal([]byte(b.String()), &d)); err != nil {
		t.Fatal(err)
	}
	return d.Results
}

func says(t *testing.T, r *Report, wants ...string) {
	t.Helper()
	text := textOf(t, r)
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in: %s", want, text)
		}
	}
}

func hasFields(t *testing.T, row, want map[string]any) {
	t.Helper()
	for key, value := range want {
		if got, present := row[key]; !present || got != value {
			t.Errorf("%s is %v, want %v, in %v", key, got, value, row)
		}
	}
}

// With nothing to cache, the answers follow from the time that one prompt takes.
func TestAnswersAgreeWithArithmetic(t *testing.T) {
	q := question(t, 1000, cold)
	perReplica := 1 / q.Profile.Engine.Latency.Prefill(15*512, 0).Seconds()
	for _, x := range mustRun(t, q).Results {
		if least := 5 / perReplica; !x.Met || float64(x.Replicas) < least || float64(x.Replicas) > 1.5*least {
			t.Errorf("%s needs %d replicas for work that fills %.1f", x.Policy, x.Replicas, least)
		}
	}
	q.Replicas = 4
	for _, x := range mustRun(t, q).Results {
		if most := 4 * perReplica; !x.Met || x.Rate > most || x.Rate < 0.6*most {
			t.Errorf("%s sustains %.2f a second on engines that finish %.2f", x.Policy, x.Rate, most)
		}
	}
}

func TestSharedPrefixesSaveReplicasTheSameWayEachTime(t *testing.T) {
	q := question(t, 1000, shared)
	q.Rate = 20
	r := mustRun(t, q)
	if blind, aware := r.Results[0], r.Results[1]; !aware.Met || aware.Replicas >= blind.Replicas || aware.Summary.HitRate <= blind.Summary.HitRate {
		t.Errorf("got %+v", r.Results)
	}
	if first, second := textOf(t, r), textOf(t, mustRun(t, q)); first != second {
		t.Errorf("two runs differ:\n%s\n%s", first, second)
	}
	says(t, r, "Simulated:", "at 20 requests a second", "The trace is short", "not your hardware")
}

func TestAnSLOThatNoFleetMeetsIsSaidInWords(t *testing.T) {
	for want, change := range map[string]func(*Question){
		"For 100% of requests an idle engine needs more than 20ms": func(q *Question) { q.Profile.SLO.TTFT = 20 * time.Millisecond },
		"takes 20 ms for each output token, and the limit is 10ms": func(q *Question) { q.Profile.SLO.TPOT = 10 * time.Millisecond },
		"100% of requests exceed the engine's context of 4,096 tokens (the longest has 7,682)": func(q *Question) {
			q.Profile.Engine.MaxModelLen = 4096
		},
		"and some its whole KV cache of 4,096": func(q *Question) { q.Profile.Engine.MaxModelLen, q.Profile.Engine.NumBlocks = 4096, 9 },
		"this engine caches nothing": func(q *Question) {
			q.Profile.SLO.TTFT, q.Profile.Engine.PrefixCaching = 500*time.Millisecond, false
		},
	} {
		q := question(t, 100, shared)
		change(&q)
		r := mustRun(t, q)
		says(t, r, "No fleet meets this SLO", want)
		row := rowsOf(t, r)[1]
		hasFields(t, row, map[string]any{"policy": "fleet_cost", "met": false, "replicas": nil, "capacity_rps": nil, "hit_rate": nil})
		if reason, _ := row["reason"].(string); !strings.Contains(reason, want) {
			t.Errorf("the reason is %q, want %q", reason, want)
		}
	}
}

func TestAnSLOThatNeedsTheCacheFailsOnlyThePolicyThatIgnoresIt(t *testing.T) {
	q := question(t, 300, shared)
	q.Replicas, q.Profile.SLO.TTFT, q.Policies = 4, 500*time.Millisecond, []string{policy.Random, policy.FleetCost}
	r := mustRun(t, q)
	says(t, r, "random SLO not met", "random does not meet the SLO at any rate", "unless it has them cached")
	rows := rowsOf(t, r)
	hasFields(t, rows[0], map[string]any{"met": false, "replicas": 4.0, "capacity_rps": nil})
	hasFields(t, rows[1], map[string]any{"met": true, "reason": nil})
}

func TestAFewRequestsOverTheContextAreNotedAndMiss(t *testing.T) {
	q := question(t, 500, func(i int) []int {
		if i%20 == 0 {
			return span(0, 70)
		}
		return []int{100 + i}
	})
	r := mustRun(t, q)
	says(t, r, "Note: 5% of requests exceed the engine's context of 32,768 tokens")
	if x := r.Results[1]; !x.Met || x.Summary.Attainment > 0.96 {
		t.Errorf("got %+v", x)
	}
}

func TestComparisonsWithTheBaseline(t *testing.T) {
	met := func(replicas int, rate float64) capacity.Answer {
		return capacity.Answer{Met: true, Replicas: replicas, Rate: rate}
	}
	for _, tc := range []struct {
		replicas    int
		base, other capacity.Answer
		text        string
		fields      map[string]any
	}{
		{0, met(20, 5), met(15, 5), "fleet_cost 15 5 (25%)", map[string]any{"replicas_saved": 5.0, "capacity_ratio": nil, "capacity_is_lower_bound": true}},
		{0, met(3, 5), met(3, 5), "fleet_cost 3 none 0%", map[string]any{"replicas_saved": 0.0}},
		{0, met(3, 5), met(4, 5), "fleet_cost 4 none: needs 1 more", map[string]any{"replicas_saved": -1.0}},
		{0, capacity.Answer{Replicas: 1024}, met(4, 5), "fleet_cost 4 - 0%", map[string]any{"replicas_saved": nil}},
		{8, met(8, 4), met(8, 6), "least_request 4 - no 0% 0 ms 0% fleet_cost 6 1.50 times yes", map[string]any{"capacity_rps": 6.0, "capacity_ratio": 1.5, "capacity_is_lower_bound": false}},
		{8, capacity.Answer{Replicas: 8, Rate: 0.1}, met(8, 6), "fleet_cost 6 - yes", map[string]any{"capacity_ratio": nil}},
		{8, met(8, 4), capacity.Answer{Met: true, Unbounded: true, Replicas: 8, Rate: 1234}, "fleet_cost over 1,234 - yes", map[string]any{"capacity_ratio": nil, "capacity_is_lower_bound": true}},
	} {
		r := &Report{Question: question(t, 1, cold), Results: []Result{{Policy: Baseline, Answer: tc.base}, {Policy: policy.FleetCost, Answer: tc.other}}}
		r.Replicas, r.Rate = tc.replicas, 5
		says(t, r, tc.text)
		hasFields(t, rowsOf(t, r)[1], tc.fields)
	}
}

func TestAShareJustShortOfTheSLOIsNotRoundedUpToIt(t *testing.T) {
	for share, want := range map[float64]string{0: "0%", 0.0004: "under 0.1%", 0.004: "0.4%", 0.8999: "89.9%", 0.9: "90%"} {
		if got := percent(share); got != want {
			t.Errorf("percent(%v) = %s, want %s", share, got, want)
		}
	}
}

type cancelOnWrite context.CancelFunc

func (c cancelOnWrite) Write(p []byte) (int, error) { c(); return len(p), nil }

func TestCancellingGivesNoAnswer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	q := question(t, 1000, cold)
	q.Policies = policy.AllNames()
	if r, err := Run(ctx, q, cancelOnWrite(cancel)); r != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %+v, %v", r, err)
	}
}
