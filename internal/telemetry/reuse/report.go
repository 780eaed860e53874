package reuse

import (
	"fmt"
	"math"
)

const (
	// notable is the least loss between two stages, as a share of prompt tokens, that a diagnosis names.
	notable = 0.05
	// littleReuse is the share of reusable tokens below which the traffic itself is named.
	littleReuse = 0.2
)

// Report is the body of /admin/reuse. Its names are public; docs/metrics.md gives their meaning.
type Report struct {
	Models []Shares `json:"models"`
}

// Shares are parts of one model's prompt tokens, from 0 to 1, over the last Window.
type Shares struct {
	Model        string   `json:"model"`
	PromptTokens int64    `json:"prompt_tokens"`
	Reusable     float64  `json:"reusable"`
	Held         float64  `json:"held"`
	Predicted    float64  `json:"predicted"`
	Served       *float64 `json:"served"` // nil if the engines do not say
	Diagnosis    string   `json:"diagnosis"`
}

// Report describes each model that is served.
func (t *Tracker) Report() Report {
	report := Report{Models: []Shares{}}
	for _, r := range t.read() {
		s := Shares{Model: r.name}
		if tokens := r.now.prompt - r.then.prompt; tokens > 0 {
			s.PromptTokens = int64(tokens)
			s.Reusable = share(r.now.reusable-r.then.reusable, tokens)
			s.Held = share(r.now.held-r.then.held, tokens)
			s.Predicted = share(r.now.predicted-r.then.predicted, tokens)
			s.Served = served(r.now.usage.minus(r.then.usage), r.now.engines.minus(r.then.engines), tokens)
		}
		s.Diagnosis = s.diagnose()
		report.Models = append(report.Models, s)
	}
	return report
}

func share(part, whole float64) float64 { return math.Round(min(part/whole, 1)*1e4) / 1e4 }

// served prefers usage, which is of these very requests, unless most of them came without it. Counters that have missed
// most of the traffic, as they do in a replica's first second, say nothing about it.
func served(usage, engines ratio, promptTokens float64) *float64 {
	if engines.total > promptTokens/4 && usage.total < promptTokens/2 {
		return new(share(engines.cached, engines.total))
	} else if usage.total > 0 {
		return new(share(usage.cached, usage.total))
	}
	return nil
}

// diagnose names the stage at which most is lost.
func (s Shares) diagnose() string {
	if s.PromptTokens == 0 {
		return fmt.Sprintf("No prompts in the last %.0f minutes.", Window.Minutes())
	}
	evicted, misrouted, missed := s.Reusable-s.Held, s.Held-s.Predicted, 0.0
	if s.Served != nil {
		missed = s.Predicted - *s.Served
	}
	switch worst := max(evicted, misrouted, math.Abs(missed)); {
	case worst < notable && s.Reusable < littleReuse:
		return say("Little reuse: only %s of prompt tokens repeat the start of an earlier prompt. Put what prompts share first.", s.Reusable)
	case worst < notable:
		return say("Healthy: %s of prompt tokens are reusable, and little of that is lost.", s.Reusable)
	case worst == evicted:
		return say("Eviction: %s of prompt tokens had been seen before, but no replica held them any more. More KV cache would keep them.", evicted)
	case worst == misrouted:
		return say("Routing: %s of prompt tokens were cached on a replica that the policy passed over, for its load or by its rule.", misrouted)
	case missed > 0:
		return say("Misprediction: %s of prompt tokens were expected in cache and were not. Run 'inferrail check' on the engines.", missed)
	}
	return say("Unseen cache: the engines served %s of prompt tokens beyond the prediction, such as earlier answers or other senders' prompts.", -missed)
}

func say(format string, share float64) string {
	return fmt.Sprintf(format, fmt.Sprintf("%.0f%%", 100*share))
}
