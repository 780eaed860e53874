package decisions

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

const ms = time.Millisecond

// decided returns a first attempt among busy replicas, which the first of them has won.
func decided(id string, replicas int) *telemetry.Decision {
	arrived, offer := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), &router.Offer{}
	for i := range replicas {
		queued := time.Duration(i+1) * 12_345 * time.Microsecond
		offer.Targets = append(offer.Targets, router.Offered{Replica: &fleet.Replica{Spec: fleet.Spec{ID: fmt.Sprint("gpu-", i)}}, Rank: -1})
		offer.Candidates = append(offer.Candidates, policy.Candidate{
			Match: kv.Match{1024, 1024, 1024}, InFlight: 12 + i, Running: 11, KVUsage: 0.4375, Queued: queued, Backlog: 7 * ms,
			Prefill: 85_001 * time.Microsecond, Score: int64(20 * queued),
		})
	}
	return &telemetry.Decision{Offer: offer, Request: &telemetry.Request{
		ID: id, Arrived: arrived, Model: &catalog.Model{Name: "llama"}, Policy: policy.FleetCost, Session: 0x5e55, PromptTokens: 2000,
		Attempts: []telemetry.Attempt{{
			Replica: offer.Targets[0].Replica, Rank: -1, Asked: arrived, Leased: arrived.Add(3020 * time.Microsecond), Waited: 3 * ms, CachedTokens: 1024,
		}},
	}}
}

// retried fails the attempt and makes another, with every optional field.
func retried(d *telemetry.Decision) {
	first := &d.Attempts[0]
	first.Ended, first.Outcome, first.Status, first.Err = first.Leased.Add(ms), router.Busy, 503, errors.New("it answered 503")
	d.Attempts = append(d.Attempts, telemetry.Attempt{Replica: d.Offer.Targets[1].Replica, Rank: 3, Asked: first.Ended, Leased: first.Ended.Add(ms)})
	d.Policy, d.Untokenized = policy.CostModel, errors.New("no tokenizer")
	d.Offer.Choice, d.Offer.Targets[1].Rank = policy.Choice{Winner: 1, Steer: policy.Session, KVWaived: true}, 3
	d.Offer.Candidates[0].Guard = policy.BoundedLoad
	d.Offer.Candidates[1] = policy.Candidate{
		Match: kv.Match{0, 256, 768}, Waiting: 1, EngineWaiting: 2, Outside: 4, Estimate: policy.Estimate{Queue: ms, Prefill: 2 * ms, Tier: 4 * ms},
	}
}

func sameAsSample(t *testing.T, name, got string) {
	t.Helper()
	if want, err := os.ReadFile("testdata/" + name); err != nil || got != string(want) {
		t.Errorf("released fields may not change, and this differs from %s (%v):\n%s", name, err, got)
	}
}

func TestTheLogKeepsItsFormat(t *testing.T) {
	var got strings.Builder
	log, d := NewLog(func(line []byte) bool { got.WriteString(string(line) + "\n"); return json.Valid(line) }, 1), decided(`a/"b"`, 2)
	log.Decided(d)
	retried(d)
	log.Decided(d)
	sameAsSample(t, "decision-1.jsonl", got.String())
}

func TestThePagesKeepTheirFormat(t *testing.T) {
	recent, d := NewRecent(4), decided(`a/"b"`, 2)
	recent.Decided(d)
	running := recent.Find(d.ID)
	retried(d)
	recent.Decided(d)
	d.FirstOutput, d.Ended, d.Status = d.Arrived.Add(90*ms), d.Arrived.Add(time.Second), 200
	d.Attempts[1].Ended, d.Attempts[1].Status, d.Usage.HasCached, d.Usage.CachedTokens = d.Ended, 200, true, 768
	recent.Finished(d.Request)
	recent.Finished(&telemetry.Request{ID: "lost", Arrived: d.Ended, Ended: d.Ended, Status: 404, Reason: telemetry.NotFound})
	sameAsSample(t, "pages.jsonl", fmt.Sprintf("%s\n%s\n%s\n%s\n", running, recent.Find(d.ID), recent.Find("lost"), recent.Latest(9)))
}

func TestOnlyASplitAttemptNamesADecodeReplica(t *testing.T) {
	var line string
	log, recent := NewLog(func(text []byte) bool { line = string(text); return true }, 1), NewRecent(1)
	for _, c := range []struct {
		splits bool
		rank   int
		want   string
	}{
		{true, 2, `"winner":"gpu-0","decode":"d","decode_rank":2,"predicted`},
		{true, -1, `"winner":"gpu-0","decode":"d","predicted`},
		{false, -1, `"winner":"gpu-0","predicted`}, // in the memory that a split one has used
	} {
		d := decided("id", 2)
		if d.Splits = c.splits; c.splits {
			d.Attempts[0].Replica, d.Attempts[0].Rank = &fleet.Replica{Spec: fleet.Spec{ID: "d"}}, c.rank
		}
		log.Decided(d)
		recent.Decided(d)
		for _, got := range []string{line, string(recent.Latest(1)), string(recent.Find("id"))} {
			if !strings.Contains(got, c.want) {
				t.Errorf("want %s in %s", c.want, got)
			}
		}
	}
}

func TestSamplingKeepsARequestsAttemptsTogether(t *testing.T) {
	lines, sampled := 0, 0
	log := NewLog(func([]byte) bool { lines++; return true }, 0.25)
	for n := range 4000 {
		d := decided(strconv.Itoa(n), 2)
		log.Decided(d)
		retried(d)
		if log.Decided(d); lines%2 != 0 {
			t.Fatalf("only one attempt of request %d was logged", n)
		}
		sampled = lines / 2
	}
	if sampled < 900 || sampled > 1100 {
		t.Errorf("%d of 4000 requests were sampled, want about 1000", sampled)
	}
}

type shown struct {
	ID     string `json:"request_id"`
	Serial int    `json:"prompt_tokens"`
	Status int
}

func read(t rapid.TB, page []byte) []shown {
	var p struct{ Requests []shown }
	if err := json.Unmarshal(page, &p); page != nil && err != nil {
		t.Fatalf("%s: %v", page, err)
	}
	return p.Requests
}

func TestRecentIsTheLastRequestsWhateverTheOrderOfTheirEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, ids := rapid.IntRange(1, 6).Draw(t, "size"), rapid.SampledFrom([]string{"a", "b", "a/b"})
		recent := NewRecent(size)
		var all []shown
		var running []*telemetry.Decision
		t.Repeat(map[string]func(*rapid.T){
			"begin": func(t *rapid.T) {
				d := decided(ids.Draw(t, "id"), 2)
				d.PromptTokens = len(all)
				if recent.Decided(d); rapid.Bool().Draw(t, "retry") {
					retried(d)
					recent.Decided(d)
				}
				all, running = append(all, shown{ID: d.ID, Serial: len(all)}), append(running, d)
			},
			"end": func(t *rapid.T) {
				if len(running) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(running)-1).Draw(t, "which")
				d := running[i]
				d.Status, all[d.PromptTokens].Status = 200+d.PromptTokens, 200+d.PromptTokens
				recent.Finished(d.Request)
				running = slices.Delete(running, i, i+1)
			},
			"": func(t *rapid.T) {
				want, id := slices.Clone(all[max(len(all)-size, 0):]), ids.Draw(t, "id")
				slices.Reverse(want)
				if got := read(t, recent.Latest(99)); !slices.Equal(got, want) {
					t.Fatalf("the latest are %v, want %v", got, want)
				}
				want = slices.DeleteFunc(want, func(s shown) bool { return s.ID != id })
				if got := read(t, recent.Find(id)); !slices.Equal(got, want) {
					t.Fatalf("found %v, want %v", got, want)
				}
			},
		})
	})
}

func TestMemoryIsBoundedWith500Replicas(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	recent, d := NewRecent(1<<20), decided("", 500)
	before := heap()
	for n := range 3000 {
		d.ID, d.Notes[telemetry.RecentNote] = strconv.Itoa(n), nil
		recent.Decided(d)
	}
	if grown := heap() - before; grown > MaxRecentBytes*11/10 {
		t.Errorf("the heap grew by %d MiB", grown>>20)
	}
	if recent.Find("0") != nil || strings.Count(string(recent.Find("2000")), `"replica"`) != 500 {
		t.Error("want the oldest forgotten, and a thousand kept with all of their candidates")
	}
}

// BenchmarkObservers has, as its baseline, the same line written by encoding/json from a value made beforehand.
func BenchmarkObservers(b *testing.B) {
	d := decided("0123456789abcdef0123456789abcdef", 8)
	b.Run("encoding_json", func(b *testing.B) {
		var line struct {
			Format, Time, Model, Policy, Keys, Winner string
			ID                                        string `json:"request_id"`
			Candidates                                []struct {
				Replica          string
				Running, Waiting int
				InFlight         int     `json:"in_flight"`
				Cached           int     `json:"cached_tokens"`
				KV               float64 `json:"kv_usage"`
				Queued           float64 `json:"queued_secs"`
				Cost             float64 `json:"cost_secs"`
				Estimate         struct {
					Queue   float64 `json:"queue_secs"`
					Prefill float64 `json:"prefill_secs"`
					Tier    float64 `json:"tier_secs"`
					TTFT    float64 `json:"ttft_secs"`
				}
			}
		}
		NewLog(func(text []byte) bool { return json.Unmarshal(text, &line) == nil }, 1).Decided(d)
		for b.Loop() {
			if _, err := json.Marshal(&line); err != nil {
				b.Fatal(err)
			}
		}
	})
	for name, o := range map[string]telemetry.Observer{"log": NewLog(func([]byte) bool { return true }, 1), "recent": NewRecent(1024)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				d.Notes[telemetry.RecentNote] = nil
				o.Decided(d)
				o.Finished(d.Request)
			}
		})
	}
}
