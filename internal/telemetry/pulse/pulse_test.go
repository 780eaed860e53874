package pulse

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

var epoch = time.Unix(1_800_000_000, 0)

// answered is a stream of 1,000 prompt tokens at a millisecond each, of which 600 were predicted to be cached.
func answered(model string, at, ttft time.Duration) *telemetry.Request {
	ended := epoch.Add(at)
	return &telemetry.Request{
		Kind: openai.Chat, Policy: policy.FleetCost, Stream: true, Status: 200, PromptTokens: 1000,
		Model:   &catalog.Model{Name: model, Settings: policy.Settings{Cost: cost.Model{PrefillTokenSecs: 0.001, PrefillFixedSecs: 5}}},
		Arrived: ended.Add(-ttft), FirstOutput: ended, Ended: ended, Attempts: []telemetry.Attempt{{CachedTokens: 600}},
	}
}

func decision(r *telemetry.Request, pace float64) *telemetry.Decision {
	return &telemetry.Decision{Request: r, Offer: &router.Offer{Candidates: []policy.Candidate{{Pace: 9}, {Pace: pace}}, Choice: policy.Choice{Winner: 1}}}
}

func show(x *float64) string {
	if x == nil {
		return "none"
	}
	return fmt.Sprintf("%.2g", *x)
}

func TestWhatARequestCountsFor(t *testing.T) {
	type request = telemetry.Request
	for name, c := range map[string]struct {
		change func(*request)
		want   string
	}{
		"predicted":    {func(*request) {}, "0 failed, hit 0.6, reported 0, ttft 0.1, saved 0.6"},
		"reported":     {func(r *request) { r.Usage = openai.Usage{PromptTokens: 2000, CachedTokens: 500, HasCached: true} }, "0 failed, hit 0.25, reported 1, ttft 0.1, saved 0.5"},
		"overreported": {func(r *request) { r.Usage = openai.Usage{PromptTokens: 100, CachedTokens: 500, HasCached: true} }, "0 failed, hit 1, reported 1, ttft 0.1, saved 0.1"},
		"slow replica": {func(r *request) { new(Pulse).Decided(decision(r, 2)) }, "0 failed, hit 0.6, reported 0, ttft 0.1, saved 1.2"},
		"retried":      {func(r *request) { r.Attempts = append(r.Attempts, telemetry.Attempt{}) }, "0 failed, hit 0, reported 0, ttft 0.1, saved 0"},
		"not streamed": {func(r *request) { r.Stream = false }, "0 failed, hit 0.6, reported 0, ttft none, saved 0.6"},
		"broken off":   {func(r *request) { r.Ending = telemetry.Aborted }, "1 failed, hit 0.6, reported 0, ttft 0.1, saved 0.6"},
		"tokenize":     {func(r *request) { r.Kind = openai.Tokenize }, "0 failed, hit none, reported none, ttft none, saved 0"},
		"bad request":  {func(r *request) { *r = request{Ended: r.Ended, Status: 400} }, "0 failed, hit none, reported none, ttft none, saved 0"},
		"no replica":   {func(r *request) { r.Status, r.Attempts, r.FirstOutput = 503, nil, time.Time{} }, "1 failed, hit none, reported none, ttft none, saved 0"},
	} {
		p, r := New(epoch), answered("m", time.Second, 102*time.Millisecond)
		c.change(r)
		p.Finished(r)
		f := p.Report(r.Ended).Recent
		got := fmt.Sprintf("%d failed, hit %s, reported %s, ttft %s, saved %.2g", f.Failed, show(f.HitRate), show(f.Reported), show(f.TTFTP50Secs), f.PrefillSavedSecs)
		if got != c.want || f.Requests != 1 {
			t.Errorf("%s: %d requests, %s; want %s", name, f.Requests, got, c.want)
		}
	}
}

func TestEveryStretchMatchesAListOfAllRequests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pause := rapid.Map(rapid.OneOf(rapid.IntRange(0, 3000), rapid.IntRange(0, 3000), rapid.IntRange(0, 400_000)),
			func(ms int) time.Duration { return time.Duration(ms) * time.Millisecond })
		p, now := New(epoch), time.Duration(0)
		var all []*telemetry.Request
		for range rapid.IntRange(0, 60).Draw(t, "requests") {
			now += pause.Draw(t, "pause")
			r := answered(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "model"), now, time.Millisecond+pause.Draw(t, "ttft"))
			all = append(all, r)
			p.Finished(r)
		}
		now += pause.Draw(t, "quiet")

		check := func(f Figures, model string, from, to time.Duration) {
			var ttfts []float64
			for _, r := range all {
				if at := r.Ended.Sub(epoch); from <= at && at < to && (model == "" || model == r.Model.Name) {
					ttfts = append(ttfts, r.FirstOutput.Sub(r.Arrived).Seconds())
				}
			}
			slices.Sort(ttfts)
			n := float64(len(ttfts))
			if float64(f.Requests) != n || math.Abs(f.PrefillSavedSecs-0.6*n) > 1e-3 || (f.TTFTP50Secs == nil) != (n == 0) {
				t.Fatalf("%q from %v to %v: %+v, want %v requests", model, from, to, f, n)
			}
			for share, got := range map[float64]*float64{0.5: f.TTFTP50Secs, 0.95: f.TTFTP95Secs} {
				if n == 0 {
					break
				}
				if want := ttfts[int(math.Ceil(share*n-1e-9))-1]; math.Abs(*got-want) > want/8 {
					t.Fatalf("the %v quantile is %v, want %v", share, *got, want)
				}
			}
		}
		span := func(secs float64) time.Duration { return time.Duration(math.Round(secs*1000)) * time.Millisecond }
		report := p.Report(epoch.Add(now))
		recent := span(report.Recent.Secs)
		if recent > time.Minute || recent < min(now, time.Minute-step) || len(report.History) != int(min(now, 5*time.Minute)/step) {
			t.Fatalf("after %v, recent covers %v and the history has %d points", now, recent, len(report.History))
		}
		check(report.Total, "", 0, now+1)
		check(report.Recent, "", now-recent, now+1)
		for _, point := range report.History {
			check(point.Figures, "", span(point.AtSecs-point.Secs), span(point.AtSecs))
		}
		inArms := int64(0)
		for _, arm := range report.Arms {
			check(arm.Figures, arm.Model, now-recent, now+1)
			inArms += arm.Requests
		}
		if inArms != report.Recent.Requests {
			t.Fatalf("the arms have %d of %d requests", inArms, report.Recent.Requests)
		}
	})
}

func TestArmsAreBoundedAndIdleOnesMakeRoom(t *testing.T) {
	p := New(epoch)
	var wg sync.WaitGroup
	for i := range 2 * maxArms {
		wg.Go(func() { p.Finished(answered(fmt.Sprint(i), time.Second, time.Second)) })
	}
	wg.Go(func() { p.Report(epoch) })
	wg.Wait()
	if r := p.Report(epoch.Add(time.Second)); len(r.Arms) != maxArms || r.Recent.Requests != 2*maxArms {
		t.Errorf("%d arms, %d requests", len(r.Arms), r.Recent.Requests)
	}
	late := answered("late", 2*time.Minute, time.Second)
	p.Finished(late)
	if arms := p.Report(late.Ended).Arms; len(arms) != 1 || arms[0].Model != "late" {
		t.Errorf("%d arms, want the late one alone", len(arms))
	}
}

// BenchmarkRequest sets the observer beside the least that one could do: read the clock and count under a lock.
func BenchmarkRequest(b *testing.B) {
	b.Run("baseline", func(b *testing.B) {
		var mu sync.Mutex
		var total time.Duration
		for b.Loop() {
			mu.Lock()
			total += time.Since(epoch)
			mu.Unlock()
		}
	})
	b.Run("pulse", func(b *testing.B) {
		p, r := New(epoch), answered("inferrail/sim-8b", 0, time.Second)
		d := decision(r, 1.1)
		b.ReportAllocs()
		for b.Loop() {
			r.Ended = r.Ended.Add(time.Millisecond)
			p.Decided(d)
			p.Finished(r)
		}
	})
}
