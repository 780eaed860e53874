package metrics

import (
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// bed is metrics over one model and the replicas in members.
type bed struct {
	*Metrics
	model   *catalog.Model
	served  atomic.Bool
	members atomic.Pointer[[]Replica]
}

func member(id string) Replica { return Replica{Replica: &fleet.Replica{Spec: fleet.Spec{ID: id}}} }

func newBed(model string, members ...Replica) *bed {
	b := &bed{model: &catalog.Model{Name: model, Keyer: prompt.NewKeyer(model, "", nil, nil)}}
	b.served.Store(true)
	b.members.Store(&members)
	b.Metrics = New(Source{
		Models: func() (models []*catalog.Model) {
			if b.served.Load() {
				models = append(models, b.model)
			}
			return models
		},
		ReplicaIDs: func() (ids []string) {
			for _, r := range *b.members.Load() {
				ids = append(ids, r.Replica.ID)
			}
			return ids
		},
		Replicas:         func() []Replica { return *b.members.Load() },
		SharedIndexBytes: func() int { return 0 },
		Reloads:          func() Reloads { return Reloads{} },
	}, slog.Default())
	return b
}

// decision is a successful stream on the first of eight candidates.
func (b *bed) decision(replica string) *telemetry.Decision {
	at := time.UnixMilli
	return &telemetry.Decision{Offer: &router.Offer{Candidates: make([]policy.Candidate, 8)}, Request: &telemetry.Request{
		Model: b.model, Policy: policy.FleetCost, Stream: true, PromptTokens: 1000, Status: http.StatusOK,
		Arrived: at(0), FirstOutput: at(250), Ended: at(2000),
		Attempts: []telemetry.Attempt{{Replica: member(replica).Replica, Asked: at(1), Leased: at(126), Waited: 124 * time.Millisecond, CachedTokens: 800}},
		Usage:    openai.Usage{PromptTokens: 1000, CachedTokens: 640, HasCached: true},
	}}
}

func (b *bed) record(d *telemetry.Decision) {
	b.Decided(d)
	b.Finished(d.Request)
}

type failer interface{ Fatalf(string, ...any) }

func (b *bed) page(t failer) string {
	if _, err := b.registry.Gather(); err != nil { // the handler would leave a bad series out
		t.Fatalf("%v", err)
	}
	w := httptest.NewRecorder()
	b.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func (b *bed) shows(t failer, lines ...string) {
	page := b.page(t)
	for _, line := range lines {
		if !strings.Contains(page, "\ninferrail_"+line+"\n") {
			t.Fatalf("the page lacks %s:\n%s", line, page)
		}
	}
}

func TestRequestAddsToItsFamilies(t *testing.T) {
	b := newBed("m", member("r"))
	d := b.decision("r")
	d.Offer.Candidates[0].Prefill, d.Offer.Choice.Steer = time.Second/2, policy.Session
	d.Offer.Candidates[1].Guard, d.Offer.Candidates[2].Guard = policy.KVPressure, policy.KVPressure
	d.Untokenized = fmt.Errorf("in a template: %w", prompt.ErrTemplate)
	b.record(d)
	d.OnGap.Observe(0.02)
	const route = `{model="m",policy="fleet_cost",replica="r"} `
	b.shows(t, `requests_total{model="m",replica="r",status="2xx"} 1`, `routing_decisions_total`+route+`1`,
		`ttft_seconds_sum`+route+`0.25`, `request_duration_seconds_sum`+route+`2`, `inter_token_seconds_sum`+route+`0.02`,
		`routing_decision_seconds_sum{policy="fleet_cost"} 0.001`, `queue_wait_seconds_sum{model="m",policy="fleet_cost"} 0.124`,
		`estimated_ttft_seconds_sum{model="m",policy="fleet_cost"} 0.5`, `upstream_retries_total{model="m"} 0`,
		`routing_guards_total{guard="kv_pressure",model="m"} 1`, `routing_guards_total{guard="bounded_load",model="m"} 0`,
		`routing_steered_total{model="m",reason="session"} 1`, `tokenized_requests_total{model="m",result="template"} 1`,
		`prompt_tokens_total{model="m"} 1000`, `predicted_cached_tokens_total{model="m"} 800`,
		`prediction_error_tokens_total{direction="over",model="m"} 160`)
}

func TestUsageWithoutCachedTokensIsAMissOnlyFromAnEngineThatReportsThem(t *testing.T) {
	var r UsageReader
	for i, c := range []struct {
		openai.Usage
		ok bool
	}{
		{openai.Usage{PromptTokens: 10}, false},
		{openai.Usage{PromptTokens: 10, CachedTokens: 5, HasCached: true}, true},
		{openai.Usage{PromptTokens: 10}, true},
		{openai.Usage{}, false},
		{openai.Usage{PromptTokens: 10, CachedTokens: 11, HasCached: true}, false},
		{openai.Usage{PromptTokens: math.MaxInt32, HasCached: true}, false},
	} {
		if _, _, ok := r.Cached(c.Usage); ok != c.ok {
			t.Errorf("answer %d: got %v", i, ok)
		}
	}
}

func TestEveryRequestHasOneOutcome(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, requests := newBed("m", member("r0"), member("r1")), rapid.IntRange(0, 30).Draw(t, "requests")
		for range requests {
			d := b.decision("")
			d.Attempts, d.Status = nil, rapid.IntRange(0, 999).Draw(t, "status")
			d.Ending = rapid.SampledFrom([]telemetry.Ending{telemetry.Answered, telemetry.Aborted, telemetry.Cancelled}).Draw(t, "ending")
			for _, id := range rapid.SliceOfN(rapid.SampledFrom([]string{"r0", "r1"}), 0, 3).Draw(t, "attempts") {
				d.Attempts = append(d.Attempts, telemetry.Attempt{Replica: member(id).Replica})
				b.Decided(d)
			}
			if len(d.Attempts) == 0 && rapid.Bool().Draw(t, "nameless") {
				d.Model = nil
			}
			b.Finished(d.Request)
		}
		families, err := b.registry.Gather()
		counted := 0.0
		for _, family := range families {
			for _, m := range family.Metric {
				if family.GetName() == "inferrail_requests_total" {
					counted += m.Counter.GetValue()
				}
			}
		}
		if err != nil || counted != float64(requests) {
			t.Fatalf("counted %v of %d: %v", counted, requests, err)
		}
	})
}

func TestDepartedSeriesNeverShowWhateverRequestsRaceTheRemoval(t *testing.T) {
	b := newBed("model-a", member("stays"), member("leaves"))
	var stop atomic.Bool
	var racers sync.WaitGroup
	defer racers.Wait()
	defer stop.Store(true)
	for _, id := range []string{"stays", "leaves"} {
		b.record(b.decision(id))
		racers.Go(func() {
			for !stop.Load() {
				b.record(b.decision(id))
			}
		})
	}
	check := func(gone, kept string) {
		for range 5 {
			if page := b.page(t); strings.Contains(page, gone) || !strings.Contains(page, kept) {
				t.Fatalf("want %s and not %s:\n%s", kept, gone, page)
			}
		}
	}
	b.members.Store(&[]Replica{member("stays")})
	check(`"leaves"`, `inferrail_ttft_seconds_count{model="model-a",policy="fleet_cost",replica="stays"}`)
	b.served.Store(false)
	check(`"model-a"`, `inferrail_replica_healthy{replica="stays"}`)
}

func TestReplicaAndItsSuccessorShareOneSeries(t *testing.T) {
	old, next := member("r"), member("r")
	old.Leaving, old.InFlight, next.Up, next.InFlight = true, 2, true, 3
	for _, b := range []*bed{newBed("m", old, next), newBed("m", next, old)} {
		b.shows(t, `replica_healthy{replica="r"} 1`, `replica_in_flight_requests{replica="r"} 5`)
	}
}

func TestNamesStayText(t *testing.T) {
	for name, want := range map[string]string{"a\"} 1\n<b>": `a\"} 1\n<b>`, "a\xff": `\"a\\xff\"`} {
		b := newBed(name, member("r"))
		b.record(b.decision("r"))
		b.shows(t, `ttft_seconds_count{model="`+want+`",policy="fleet_cost",replica="r"} 1`, `prompt_tokens_total{model="`+want+`"} 1000`)
	}
}

func TestRecordingAllocatesNothing(t *testing.T) {
	b := newBed("m", member("r"))
	d := b.decision("r")
	if n := testing.AllocsPerRun(100, func() { b.record(d) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkRequest records a streamed request, beside one observation through the library's own vector.
func BenchmarkRequest(b *testing.B) {
	bed := newBed("meta-llama/Llama-3.1-8B-Instruct", member("gpu-0"))
	d := bed.decision("gpu-0")
	b.Run("metrics", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			bed.record(d)
		}
	})
	b.Run("one_vector", func(b *testing.B) {
		vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "h", Buckets: ttftBuckets()}, []string{"model", "policy", "replica"})
		for b.Loop() {
			vector.WithLabelValues(d.Model.Name, d.Policy, "gpu-0").Observe(0.25)
		}
	})
}
