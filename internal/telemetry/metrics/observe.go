package metrics

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

// Label values that have no name in another package.
const (
	kvWaived    policy.Guard     = "kv_waived"
	otherReason telemetry.Reason = "other"
)

// The values of the labels that have a fixed few. Nothing writes to these.
var (
	statuses = [...]string{"2xx", "3xx", "4xx", "5xx", "aborted", "cancelled"}
	guards   = [...]policy.Guard{policy.BoundedLoad, policy.KVPressure, kvWaived}
	steers   = [...]policy.Steer{policy.Session, policy.HotPrefix, policy.NoPrefix}
	reasons  = [...]telemetry.Reason{
		telemetry.BadRequest, telemetry.TooLarge, telemetry.UploadTimeout, telemetry.NotFound, telemetry.Unavailable,
		telemetry.NoReplica, telemetry.FleetFull, telemetry.QueueFull, telemetry.UpstreamFailed, telemetry.UpstreamTimeout,
		telemetry.Lethal, telemetry.Unauthorized, telemetry.Forbidden, telemetry.RateLimited, telemetry.Shed, otherReason,
	}
	tokenizeResults = [...]string{"ok", "invalid", "unsupported", "template", "busy", "slow", "unavailable", "demoted"}
)

// count adds one to the counter of a label, and reports false if there is no such label.
func count[S comparable](counts []atomic.Uint64, labels []S, label S) bool {
	i := slices.Index(labels, label)
	if i >= 0 {
		counts[i].Add(1)
	}
	return i >= 0
}

// Decided counts an attempt.
func (m *Metrics) Decided(d *telemetry.Decision) {
	attempt, choice := &d.Attempts[len(d.Attempts)-1], &d.Offer.Choice
	route := m.series.route(key{d.Model.Name, d.Policy, attempt.Replica.ID})
	d.Notes[telemetry.MetricsNote], d.OnGap = route, route.gap

	route.decisions.Add(1)
	route.deciding.Observe(attempt.Deciding().Seconds())
	route.arm.wait.Observe(attempt.Waited.Seconds())
	route.arm.estimate.Observe(d.Offer.Estimate(choice.Winner).TTFT().Seconds())

	model := route.ofModel
	if len(d.Attempts) > 1 {
		model.retries.Add(1)
	}
	if hasPrompt(d.Request) {
		model.promptTokens.Add(uint64(d.PromptTokens))
		model.predictedTokens.Add(uint64(attempt.CachedTokens))
	}
	count(model.steered[:], steers[:], choice.Steer)
	model.countGuards(d.Offer)
}

func hasPrompt(r *telemetry.Request) bool { return !errors.Is(r.Untokenized, prompt.ErrNoPrompt) }

// countGuards counts a guard once, however many candidates it set aside.
func (m *modelSeries) countGuards(offer *router.Offer) {
	var bounded, pressed bool
	for i := range offer.Candidates {
		guard := offer.Candidates[i].Guard
		bounded, pressed = bounded || guard == policy.BoundedLoad, pressed || guard == policy.KVPressure
	}
	for i, acted := range [len(guards)]bool{bounded, pressed, offer.Choice.KVWaived} {
		if acted {
			m.guards[i].Add(1)
		}
	}
}

// Finished counts a request, under the replica of its last attempt.
func (m *Metrics) Finished(r *telemetry.Request) {
	var model *modelSeries
	var outcomes *outcomeSeries
	if route, ok := r.Notes[telemetry.MetricsNote].(*routeSeries); ok {
		model, outcomes = route.ofModel, route.outcomes
		route.duration.Observe(r.Ended.Sub(r.Arrived).Seconds())
		if r.Stream && !r.FirstOutput.IsZero() {
			route.ttft.Observe(r.FirstOutput.Sub(r.Arrived).Seconds())
		}
		route.checkPrediction(r)
		model.countSplits(r.Attempts)
	} else if r.Model != nil {
		model, outcomes = m.series.unrouted(r.Model.Name)
	} else {
		model, outcomes = m.series.unrouted("")
	}

	if r.Model != nil && hasPrompt(r) {
		count(model.tokenized[:], tokenizeResults[:], tokenizeResult(r.Untokenized))
		model.keying.Observe(r.Keying.Seconds())
	}
	if r.Ending == telemetry.Cancelled {
		model.disconnects.Add(1)
	}
	if r.Reason != "" && !count(model.refusals[:], reasons[:], r.Reason) {
		count(model.refusals[:], reasons[:], otherReason)
	}
	count(outcomes.counts[:], statuses[:], statusOf(r))
}

// checkPrediction compares the predicted cache with the engine's word. On content keys our counts are estimates, so it is
// the predicted share of the prompt that is compared.
func (s *routeSeries) checkPrediction(r *telemetry.Request) {
	served, total, ok := s.usage.Cached(r.Usage)
	if !ok || !hasPrompt(r) {
		return
	}
	m := s.ofModel
	predicted := r.Attempts[len(r.Attempts)-1].CachedTokens * total / max(r.PromptTokens, 1)
	m.checkedTokens.Add(uint64(total))
	if predicted > served {
		m.overTokens.Add(uint64(predicted - served))
	} else if predicted < served {
		m.underTokens.Add(uint64(served - predicted))
	}
}

func statusOf(r *telemetry.Request) string {
	switch {
	case r.Ending == telemetry.Cancelled:
		return "cancelled"
	case r.Ending == telemetry.Aborted:
		return "aborted"
	case r.Status >= 200 && r.Status < 500:
		return statuses[r.Status/100-2]
	}
	return "5xx"
}

func tokenizeResult(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, prompt.ErrInvalid):
		return "invalid"
	case errors.Is(err, prompt.ErrUnsupported), errors.Is(err, prompt.ErrTooLarge), errors.Is(err, prompt.ErrPooled), errors.Is(err, prompt.ErrChained):
		return "unsupported"
	case errors.Is(err, prompt.ErrTemplate):
		return "template"
	case errors.Is(err, prompt.ErrBusy):
		return "busy"
	case errors.Is(err, prompt.ErrSlow):
		return "slow"
	case errors.Is(err, prompt.ErrDisagreed):
		return "demoted"
	}
	return "unavailable"
}
