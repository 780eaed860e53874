package reuse

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// decision is a prompt of 500 blocks, for which the second of two candidates has won.
func decision(other, winner int) (*Tracker, *telemetry.Decision) {
	model := &catalog.Model{Name: "m"}
	return New(Source{Models: func() []*catalog.Model { return []*catalog.Model{model} }}), &telemetry.Decision{
		Request: &telemetry.Request{Model: model, Attempts: []telemetry.Attempt{{Replica: new(fleet.Replica)}}},
		Prompt:  &kv.Prompt{Tokens: 10_000, BlockTokens: 20, Blocks: extend(rand.New(rand.NewPCG(1, 2)), nil, 500)},
		Offer: &router.Offer{
			Candidates: []policy.Candidate{{Match: kv.Match{kv.CPU: other}}, {Match: kv.Match{winner}}}, Choice: policy.Choice{Winner: 1},
		},
	}
}

func TestStagesAreSharesOfTheWindow(t *testing.T) {
	tracker, d := decision(0, 0)
	tracker.Decided(d)
	for range Window / step {
		if s := tracker.Report().Models[0]; s.PromptTokens != 10_000 || s.Reusable != 0 || s.Served != nil {
			t.Fatalf("within the window: %+v", s)
		}
		tracker.step()
	}
	_, d = decision(6000, 4000)
	tracker.Decided(d)
	d.Attempts = append(d.Attempts, d.Attempts[0])
	tracker.Decided(d)
	d.Usage = openai.Usage{PromptTokens: 10_000, CachedTokens: 3000, HasCached: true}
	tracker.Finished(d.Request)
	if s := tracker.Report().Models[0]; s.PromptTokens != 10_000 || s.Reusable != 0.998 || s.Held != 0.6 || s.Predicted != 0.4 || *s.Served != 0.3 {
		t.Errorf("got %+v", s)
	}
	tracker.source.Models = func() []*catalog.Model { return nil }
	if tracker.step(); len(tracker.models) > 0 {
		t.Error("a departed model is remembered")
	}
}

func TestServedComesFromCountersWhenUsageIsScarce(t *testing.T) {
	for _, c := range []struct {
		usage, engines ratio
		want           float64
	}{{ratio{30, 60}, ratio{10, 100}, 0.5}, {ratio{5, 10}, ratio{10, 100}, 0.1}, {ratio{5, 10}, ratio{}, 0.5}, {ratio{5, 10}, ratio{0, 2}, 0.5}} {
		if got := *served(c.usage, c.engines, 100); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestEngineCountersSurviveRestarts(t *testing.T) {
	var r replica
	for i, c := range []struct{ read, want ratio }{
		{ratio{500, 1000}, ratio{}}, {ratio{520, 1100}, ratio{20, 100}}, {ratio{0, 10}, ratio{}}, {ratio{5, 30}, ratio{5, 20}}, {ratio{5, 1e300}, ratio{}},
	} {
		if got := r.rise([]router.Report{{Load: fleet.Load{PrefixHits: c.read.cached, PrefixQueries: c.read.total}}}); got != c.want {
			t.Errorf("reading %d: got %v, want %v", i, got, c.want)
		}
	}
}

func TestDiagnosisNamesTheLargestLoss(t *testing.T) {
	for want, s := range map[string]Shares{
		"Little reuse: only 10%": {Reusable: .1, Held: .1, Predicted: .08},
		"Healthy: 80%":           {Reusable: .8, Held: .79, Predicted: .78, Served: new(.78)},
		"Eviction: 40%":          {Reusable: .8, Held: .4, Predicted: .2},
		"Routing: 50%":           {Reusable: .8, Held: .7, Predicted: .2, Served: new(.2)},
		"Misprediction: 70%":     {Reusable: .8, Held: .8, Predicted: .7, Served: new(0.)},
		"Unseen cache":           {Served: new(.5)},
	} {
		if s.PromptTokens = 1; !strings.HasPrefix(s.diagnose(), want) {
			t.Errorf("got %q, want %q", s.diagnose(), want)
		}
	}
}

// BenchmarkRequest follows prompts of 500 new blocks, the costliest kind, beside a map of every block. Making the blocks
// is in each figure, and alone in the first.
func BenchmarkRequest(b *testing.B) {
	tracker, d := decision(0, 0)
	d.Usage = openai.Usage{PromptTokens: 10_000, HasCached: true}
	truth, salt := everything{}, uint64(0)
	run := func(name string, observe func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				salt = kv.Mix(salt)
				for i := range d.Prompt.Blocks {
					d.Prompt.Blocks[i].Lo += salt
				}
				observe()
			}
		})
	}
	run("nothing", func() {})
	run("tracker", func() {
		tracker.Decided(d)
		tracker.Finished(d.Request)
	})
	run("map", func() {
		if truth.visit(d.Prompt.Blocks); len(truth) > 1<<20 {
			clear(truth)
		}
	})
}
