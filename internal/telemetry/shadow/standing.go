package shadow

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Standing is how one shadow has done. Its names are public; docs/control.md gives their meaning.
type Standing struct {
	Model        string  `json:"model"`
	Policy       string  `json:"policy"`
	Decisions    uint64  `json:"decisions"`
	Agreement    float64 `json:"agreement"`
	Faster       float64 `json:"faster"`
	Slower       float64 `json:"slower"`
	MeanGainSecs float64 `json:"mean_gain_secs"`
}

// Report is the body of /admin/shadow.
type Report struct {
	Dropped uint64     `json:"dropped"`
	Shadows []Standing `json:"shadows"`
}

type counts struct {
	decisions, agreed, faster, slower uint64
	activeSecs, shadowSecs            float64
}

type tally struct {
	mu sync.Mutex // guards counts
	counts
}

// price is the time to first token as cost_model estimates it, which is the one measure for every policy's pick.
func price(m *cost.Model, c *policy.Candidate) time.Duration {
	return c.Backlog + m.Interference(c.Running) + c.Prefill + c.Load
}

func (t *tally) count(s *sight, m *cost.Model, pick int) {
	active, own := price(m, &s.candidates[s.active]), price(m, &s.candidates[pick])
	t.mu.Lock()
	defer t.mu.Unlock()
	t.decisions++
	t.activeSecs += float64(active) / float64(time.Second)
	t.shadowSecs += float64(own) / float64(time.Second)
	switch {
	case pick == s.active:
		t.agreed++
	case own < active:
		t.faster++
	case own > active:
		t.slower++
	}
}

// each visits the shadows of the config in effect, in its order.
func (s *Shadows) each(visit func(model, policy string, c counts)) {
	s.mu.Lock()
	s.follow()
	listing, lineups := s.listing, s.lineups
	s.mu.Unlock()
	for _, m := range listing {
		if l := lineups[m.Name]; l != nil {
			for _, sh := range l.shadows {
				sh.tally.mu.Lock()
				c := sh.tally.counts
				sh.tally.mu.Unlock()
				visit(l.model, sh.name, c)
			}
		}
	}
}

// Report returns the standing of every shadow of the config in effect.
func (s *Shadows) Report() Report {
	r := Report{Dropped: s.Dropped(), Shadows: []Standing{}}
	s.each(func(model, policy string, c counts) {
		n := float64(max(c.decisions, 1))
		r.Shadows = append(r.Shadows, Standing{
			Model: model, Policy: policy, Decisions: c.decisions,
			Agreement: float64(c.agreed) / n, Faster: float64(c.faster) / n, Slower: float64(c.slower) / n,
			MeanGainSecs: (c.activeSecs - c.shadowSecs) / n,
		})
	})
	return r
}

// Collector returns the inferrail_shadow_* metrics. They are read at each scrape, so a departed shadow leaves no series.
func (s *Shadows) Collector() prometheus.Collector {
	return &collector{
		shadows: s,
		decisions: prometheus.NewDesc("inferrail_shadow_decisions_total",
			"Requests that a shadow policy chose a target for, by whether the routing policy chose the same.", []string{"model", "policy", "agreed"}, nil),
		estimated: prometheus.NewDesc("inferrail_shadow_estimated_ttft_seconds_total",
			"Estimated time to first token, summed over shadowed requests, of the routing policy's pick and of the shadow's.", []string{"model", "policy", "pick"}, nil),
		dropped: prometheus.NewDesc("inferrail_shadow_dropped_total", "Requests that no shadow saw, because their worker was behind.", nil, nil),
	}
}

type collector struct {
	shadows                       *Shadows
	decisions, estimated, dropped *prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.decisions
	out <- c.estimated
	out <- c.dropped
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	counter := func(desc *prometheus.Desc, value float64, labels ...string) {
		// A model whose name is not UTF-8 can have no series, and must not cost the others their page.
		if m, err := prometheus.NewConstMetric(desc, prometheus.CounterValue, value, labels...); err == nil {
			out <- m
		}
	}
	counter(c.dropped, float64(c.shadows.Dropped()))
	c.shadows.each(func(model, policy string, n counts) {
		counter(c.decisions, float64(n.agreed), model, policy, "true")
		counter(c.decisions, float64(n.decisions-n.agreed), model, policy, "false")
		counter(c.estimated, n.activeSecs, model, policy, "active")
		counter(c.estimated, n.shadowSecs, model, policy, "shadow")
	})
}
