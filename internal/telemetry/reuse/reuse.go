// Package reuse says why cache hits are low. For each model it follows prompt tokens through four stages: seen before,
// still held by some replica, predicted on the chosen one, and served from cache. It imports the services and the router
// core.
package reuse

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/telemetry/metrics"
)

const (
	// Window is how far back a report looks, to within one step.
	Window = 5 * time.Minute
	step   = 10 * time.Second
	// readEvery is how often the engines' counters are looked at.
	readEvery = time.Second
)

// Source is how the fleet is read.
type Source struct {
	Models  func() []*catalog.Model                   // must be quick
	Reports func() map[*fleet.Replica][]router.Report // has every replica, even one that has made none
}

// ratio is cached tokens out of a total.
type ratio struct{ cached, total float64 }

func (r ratio) plus(o ratio) ratio  { return ratio{r.cached + o.cached, r.total + o.total} }
func (r ratio) minus(o ratio) ratio { return ratio{r.cached - o.cached, r.total - o.total} }

// tally is a model's tokens so far.
type tally struct {
	prompt, reusable, held, predicted float64
	usage, engines                    ratio
}

type model struct {
	tally
	past []tally // at each step of the window, the oldest first
}

type replica struct {
	usage   metrics.UsageReader
	counted []ratio // the counters of each rank when they were last read
}

// Tracker is a telemetry.Observer and a prometheus.Collector, and safe for concurrent use.
type Tracker struct {
	source Source

	mu       sync.Mutex // guards the rest
	seen     seen
	models   map[string]*model
	replicas map[*fleet.Replica]*replica
}

// New returns a tracker that has seen nothing.
func New(source Source) *Tracker {
	return &Tracker{source: source, seen: make(seen, seenSlots), models: map[string]*model{}, replicas: map[*fleet.Replica]*replica{}}
}

func (t *Tracker) model(name string) *model {
	m := t.models[name]
	if m == nil {
		m = &model{past: []tally{{}}}
		t.models[name] = m
	}
	return m
}

func (t *Tracker) replica(key *fleet.Replica) *replica {
	r := t.replicas[key]
	if r == nil {
		r = new(replica)
		t.replicas[key] = r
	}
	return r
}

// visible reports whether the request has a prompt that the gateway sees the whole of.
func visible(r *telemetry.Request) bool {
	return !errors.Is(r.Untokenized, prompt.ErrNoPrompt) && !errors.Is(r.Untokenized, prompt.ErrChained)
}

// Decided counts a request at its first attempt. A retry would find its own prompt.
func (t *Tracker) Decided(d *telemetry.Decision) {
	if len(d.Attempts) > 1 || !visible(d.Request) {
		return
	}
	p, candidates, held := d.Prompt, d.Offer.Candidates, 0
	for i := range candidates {
		held = max(held, slices.Max(candidates[i].Match[:]))
	}
	predicted := slices.Max(candidates[d.Offer.Choice.Winner].Match[:])

	t.mu.Lock()
	defer t.mu.Unlock()
	// An engine always computes the last token, and with it the rest of its block.
	blocks := min(t.seen.visit(p.Blocks), max(p.Tokens-1, 0)/max(p.BlockTokens, 1))
	m := t.model(d.Model.Name)
	m.prompt += float64(p.Tokens)
	m.reusable += float64(max(blocks*p.BlockTokens, held)) // replicas also hold answers, and others' prompts
	m.held += float64(held)
	m.predicted += float64(predicted)
}

// Finished counts what the answer's usage says of the cache.
func (t *Tracker) Finished(r *telemetry.Request) {
	if len(r.Attempts) == 0 || r.Usage.PromptTokens == 0 || !visible(r) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if cached, total, ok := t.replica(r.Attempts[len(r.Attempts)-1].Replica).usage.Cached(r.Usage); ok {
		m := t.model(r.Model.Name)
		m.usage = m.usage.plus(ratio{float64(cached), float64(total)})
	}
}

// Run follows the engines' counters and moves the window until ctx is done.
func (t *Tracker) Run(ctx context.Context) {
	for reading, stepping := time.Tick(readEvery), time.Tick(step); ; {
		select {
		case <-ctx.Done():
			return
		case <-reading:
			t.readEngines()
		case <-stepping:
			t.step()
		}
	}
}

// readEngines adds the rise in each engine's counters to every model that it serves, since the counters do not tell its
// models apart. It also forgets the replicas that have left.
func (t *Tracker) readEngines() {
	reports := t.source.Reports()
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.replicas {
		if _, ok := reports[key]; !ok {
			delete(t.replicas, key)
		}
	}
	rises := make(map[*fleet.Replica]ratio, len(reports))
	for key, ranks := range reports {
		rises[key] = t.replica(key).rise(ranks)
	}
	for _, served := range t.source.Models() {
		m := t.model(served.Name)
		for _, key := range served.Replicas() {
			m.engines = m.engines.plus(rises[key])
		}
	}
}

// rise takes the ranks' counters, and returns what they have gained. The first reading, and the first after a restart,
// only set the base.
func (r *replica) rise(ranks []router.Report) (sum ratio) {
	known := len(ranks) == len(r.counted)
	if !known {
		r.counted = make([]ratio, len(ranks))
	}
	for i, report := range ranks {
		now := ratio{report.PrefixHits, report.PrefixQueries}
		if gain := now.minus(r.counted[i]); known && gain.cached >= 0 && gain.total >= 0 && gain.plausible() {
			sum = sum.plus(gain)
		}
		r.counted[i] = now
	}
	return sum
}

// plausible keeps an engine's absurd count from drowning every later one.
func (r ratio) plausible() bool { return max(r.cached, r.total) < 1<<40 }

// step moves the window, and forgets the models that are no longer served.
func (t *Tracker) step() {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := make(map[string]*model, len(t.models))
	for _, served := range t.source.Models() {
		m := t.model(served.Name)
		if m.past = append(m.past, m.tally); len(m.past) > int(Window/step) {
			m.past = slices.Delete(m.past, 0, 1)
		}
		kept[served.Name] = m
	}
	t.models = kept
}

// reading is a model's tally now, and at the start of the window.
type reading struct {
	name      string
	now, then tally
}

func (t *Tracker) read() []reading {
	t.mu.Lock()
	defer t.mu.Unlock()
	var out []reading
	for _, served := range t.source.Models() {
		m := t.model(served.Name)
		out = append(out, reading{served.Name, m.tally, m.past[0]})
	}
	return out
}
