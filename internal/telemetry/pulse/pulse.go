// Package pulse keeps the last few minutes of the figures that the status page shows, in bounded memory.
// It imports telemetry and what that does.
package pulse

import (
	"cmp"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/telemetry"
)

const (
	step         = 2 * time.Second
	recentSteps  = int(time.Minute / step)
	historySteps = int(5 * time.Minute / step)
	// pointSteps is what one point of the history covers: a single step has too few requests for a steady line.
	pointSteps = int(20 * time.Second / step)

	// maxArms is how many pairs of a model and a policy have figures of their own, at 25 KB each. The requests of any
	// further ones count for the whole gateway alone.
	maxArms = 512
)

type armName struct{ model, policy string }

// Pulse is a telemetry.Observer.
type Pulse struct {
	start time.Time

	mu      sync.Mutex // guards the rest
	all     *ring
	total   tally
	arms    map[armName]*ring
	sweptAt int // the step in which idle arms were last dropped
}

// New returns a pulse whose history begins at start.
func New(start time.Time) *Pulse {
	return &Pulse{start: start, all: newRing(historySteps + pointSteps + 1), arms: map[armName]*ring{}}
}

// Decided notes how fast the chosen target really is, beside the cost model's prices.
func (*Pulse) Decided(d *telemetry.Decision) {
	d.Notes[telemetry.PulseNote] = d.Offer.Candidates[d.Offer.Choice.Winner].Pace
}

// Finished counts a request.
func (p *Pulse) Finished(r *telemetry.Request) {
	s, now := sampleOf(r), p.stepAt(r.Ended)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total.add(&s)
	p.all.advance(now).add(&s)
	if r.Model == nil {
		return
	}
	if arm := p.arm(armName{r.Model.Name, r.Policy}, now); arm != nil {
		arm.advance(now).add(&s)
	}
}

func (p *Pulse) stepAt(t time.Time) int { return int(max(t.Sub(p.start), 0) / step) }

func sampleOf(r *telemetry.Request) sample {
	s := sample{failed: r.Status >= http.StatusInternalServerError || r.Ending == telemetry.Aborted}
	if r.FirstOutput.IsZero() || len(r.Attempts) == 0 || !r.Kind.Computes() {
		return s
	}
	// The first byte of an answer that is not streamed comes after its last token.
	s.timed, s.ttftBucket = r.Stream, bucketOf(r.FirstOutput.Sub(r.Arrived))

	prompt, cached := r.PromptTokens, r.Attempts[len(r.Attempts)-1].CachedTokens
	if s.reported = r.Usage.HasCached && r.Usage.PromptTokens > 0; s.reported {
		prompt, cached = r.Usage.PromptTokens, r.Usage.CachedTokens
	}
	cached = min(cached, prompt)
	s.promptTokens, s.cachedTokens = int64(prompt), int64(cached)

	prices := &r.Model.Settings.Cost
	pace, _ := r.Notes[telemetry.PulseNote].(float64)
	s.savedSecs = (prices.Prefill(prompt, 0) - prices.Prefill(prompt, cached)).Seconds() * cmp.Or(pace, 1)
	return s
}

// arm returns nil if the name is new and there is no room for it.
func (p *Pulse) arm(name armName, now int) *ring {
	arm := p.arms[name]
	if arm != nil {
		return arm
	}
	if p.dropIdleArms(now); len(p.arms) < maxArms {
		arm = newRing(recentSteps)
		p.arms[name] = arm
	}
	return arm
}

func (p *Pulse) dropIdleArms(now int) {
	if now > p.sweptAt {
		p.sweptAt = now
		maps.DeleteFunc(p.arms, func(_ armName, arm *ring) bool { return arm.newest <= now-recentSteps })
	}
}
