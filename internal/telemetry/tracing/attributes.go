package tracing

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
)

// The names here are public. Those outside inferrail.* are OpenTelemetry's conventions for HTTP and generative AI.

const (
	maxTextBytes = 512
	otherMethod  = "_OTHER"
)

// clean makes text fit for protobuf, where one byte that is not UTF-8 would lose the whole batch.
func clean(s string) string { return strings.ToValidUTF8(s[:min(len(s), maxTextBytes)], "\uFFFD") }

func text(key, value string) attribute.KeyValue { return attribute.String(key, clean(value)) }

// method keeps a client from inventing names of spans.
func method(r *http.Request) string {
	switch r.Method {
	case http.MethodPost, http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return r.Method
	}
	return otherMethod
}

func spanName(r *http.Request) string {
	if method(r) == otherMethod {
		return "HTTP " + r.URL.Path
	}
	return r.Method + " " + r.URL.Path
}

func describeRequest(span trace.Span, r *telemetry.Request) {
	list := append(make([]attribute.KeyValue, 0, 20),
		attribute.String("http.request.method", method(r.HTTP)),
		attribute.String("http.route", r.HTTP.URL.Path),
		attribute.String("url.path", r.HTTP.URL.Path),
		text("inferrail.request_id", r.ID),
		attribute.String("inferrail.ending", r.Ending.String()),
		attribute.Int("inferrail.attempt_count", len(r.Attempts)))
	add := func(applies bool, a ...attribute.KeyValue) {
		if applies {
			list = append(list, a...)
		}
	}
	add(r.Tenant != "", text("inferrail.tenant", r.Tenant))
	if r.Model != nil {
		list = append(list, text("gen_ai.request.model", r.Model.Name), attribute.String("inferrail.policy", r.Policy), attribute.Bool("inferrail.stream", r.Stream))
	}
	if n := len(r.Attempts); n > 0 {
		list = appendTarget(list, &r.Attempts[n-1])
	}
	add(r.Status != 0, attribute.Int("http.response.status_code", r.Status))
	add(r.Reason != "", attribute.String("inferrail.reason", string(r.Reason)))
	add(!r.FirstOutput.IsZero(), attribute.Float64("inferrail.ttft_secs", r.FirstOutput.Sub(r.Arrived).Seconds()))
	add(r.Usage.PromptTokens > 0, attribute.Int("gen_ai.usage.input_tokens", r.Usage.PromptTokens))
	add(r.Usage.OutputTokens > 0, attribute.Int("gen_ai.usage.output_tokens", r.Usage.OutputTokens))
	add(r.Usage.HasCached, attribute.Int("inferrail.cached_tokens", r.Usage.CachedTokens))
	span.SetAttributes(list...)

	// A 4xx, or a client that leaves, is no failure of the server's.
	if r.Ending == telemetry.Aborted {
		fail(span, r.Ending.String(), "")
	} else if r.Ending == telemetry.Answered && r.Status >= http.StatusInternalServerError {
		fail(span, cmp.Or(string(r.Reason), strconv.Itoa(r.Status)), "")
	}
}

func routeAttributes(d *telemetry.Decision) []attribute.KeyValue {
	a, choice := &d.Attempts[len(d.Attempts)-1], d.Offer.Choice
	winner, keys := &d.Offer.Candidates[choice.Winner], "content"
	if d.Untokenized == nil {
		keys = "tokens"
	}
	list := append(appendTarget(make([]attribute.KeyValue, 0, 20), a),
		attribute.String("inferrail.policy", d.Policy),
		attribute.Int("inferrail.attempt", len(d.Attempts)),
		attribute.Int("inferrail.candidates", len(d.Offer.Candidates)),
		attribute.Int("inferrail.in_flight", winner.InFlight),
		attribute.Int("inferrail.running", winner.Running),
		attribute.Int("inferrail.engine_waiting", winner.EngineWaiting),
		attribute.Float64("inferrail.kv_usage", winner.KVUsage),
		attribute.Float64("inferrail.waited_secs", a.Waited.Seconds()),
		attribute.Float64("inferrail.decision_secs", a.Deciding().Seconds()),
		attribute.String("inferrail.keys", keys),
		attribute.Int("inferrail.prompt_tokens", d.PromptTokens),
		attribute.Int("inferrail.predicted_cached_tokens", a.CachedTokens),
		attribute.Float64("inferrail.estimated_ttft_secs", d.Offer.Estimate(choice.Winner).TTFT().Seconds()))
	if choice.Steer != "" {
		list = append(list, attribute.String("inferrail.steered", string(choice.Steer)))
	}
	return list
}

func describeAttempt(span trace.Span, a *telemetry.Attempt, number int) {
	list := append(appendTarget(make([]attribute.KeyValue, 0, 6), a),
		attribute.String("http.request.method", http.MethodPost),
		attribute.Int("inferrail.attempt", number),
		attribute.String("inferrail.outcome", a.Outcome.String()))
	if a.Split != "" {
		list = append(list, attribute.String("inferrail.split", string(a.Split)))
	}
	if a.Status != 0 {
		list = append(list, attribute.Int("http.response.status_code", a.Status))
	}
	span.SetAttributes(list...)
	if a.Outcome != router.Succeeded && a.Outcome != router.Cancelled {
		cause := ""
		if a.Err != nil {
			cause = a.Err.Error()
		}
		fail(span, a.Outcome.String(), cause)
	}
}

func appendTarget(list []attribute.KeyValue, a *telemetry.Attempt) []attribute.KeyValue {
	if list = append(list, text("inferrail.replica", a.Replica.ID)); a.Rank >= 0 {
		list = append(list, attribute.Int("inferrail.rank", a.Rank))
	}
	return list
}

func fail(span trace.Span, kind, cause string) {
	span.SetAttributes(attribute.String("error.type", kind))
	span.SetStatus(codes.Error, clean(cause))
}
