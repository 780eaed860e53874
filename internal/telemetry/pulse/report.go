package pulse

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Report is the body of /admin/status. Its names are public; docs/status-page.md gives their meaning.
type Report struct {
	UptimeSecs float64 `json:"uptime_secs"`
	Total      Figures `json:"total"`
	Recent     Figures `json:"recent"`
	Arms       []Arm   `json:"arms"`
	History    []Point `json:"history"`
}

// Figures describe the requests that ended in a stretch of time. Those that no request gave a value for are nil.
type Figures struct {
	Secs             float64  `json:"secs"`
	Requests         int64    `json:"requests"`
	Failed           int64    `json:"failed"`
	HitRate          *float64 `json:"hit_rate"`
	Reported         *float64 `json:"reported"`
	TTFTP50Secs      *float64 `json:"ttft_p50_secs"`
	TTFTP95Secs      *float64 `json:"ttft_p95_secs"`
	PrefillSavedSecs float64  `json:"prefill_saved_secs"`
}

// Arm holds the recent figures of one policy of one model.
type Arm struct {
	Model  string `json:"model"`
	Policy string `json:"policy"`
	Figures
}

// Point holds the figures of the stretch that ended at an uptime.
type Point struct {
	AtSecs float64 `json:"at_secs"`
	Figures
}

// Report returns the figures as of now. It holds the lock for one copy or one arm at a time.
func (p *Pulse) Report(now time.Time) Report {
	uptime, current := max(now.Sub(p.start), 0), p.stepAt(now)
	p.mu.Lock()
	p.dropIdleArms(current)
	total, all, arms := p.total, ring{slices.Clone(p.all.tallies), p.all.newest}, maps.Clone(p.arms)
	p.mu.Unlock()

	first := max(current-recentSteps+1, 0)
	recent := uptime - time.Duration(first)*step
	out := Report{UptimeSecs: rounded(uptime.Seconds()), Total: figuresOf(total, uptime), Recent: figuresOf(all.sum(first, current), recent)}
	for end := max(current-historySteps, 0) + 1; end <= current; end++ {
		steps := min(pointSteps, end)
		out.History = append(out.History, Point{(time.Duration(end) * step).Seconds(), figuresOf(all.sum(end-steps, end-1), time.Duration(steps)*step)})
	}
	for name, arm := range arms {
		p.mu.Lock()
		sum := arm.sum(first, current)
		p.mu.Unlock()
		out.Arms = append(out.Arms, Arm{name.model, name.policy, figuresOf(sum, recent)})
	}
	slices.SortFunc(out.Arms, func(a, b Arm) int { return cmp.Or(cmp.Compare(a.Model, b.Model), cmp.Compare(a.Policy, b.Policy)) })
	return out
}

func figuresOf(t tally, span time.Duration) Figures {
	f := Figures{
		Secs: rounded(span.Seconds()), Requests: t.requests, Failed: t.failed,
		TTFTP50Secs: t.percentileSecs(50), TTFTP95Secs: t.percentileSecs(95), PrefillSavedSecs: rounded(t.savedSecs),
	}
	if tokens := float64(t.promptTokens); tokens > 0 {
		f.HitRate, f.Reported = new(rounded(float64(t.cachedTokens)/tokens)), new(rounded(float64(t.reportedTokens)/tokens))
	}
	return f
}
