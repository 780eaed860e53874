package gateway

import (
	"net/http"
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/tenant"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// admit finds the request's tenant and counts the request against its limits, before any of the body is read.
func (x *exchange) admit(r *http.Request) (refusal *openai.Error) {
	if x.tenant, refusal = x.identify(x.reply.w, r); x.tenant == nil {
		return refusal
	}
	x.story.Tenant = x.tenant.Name
	var limit *tenant.Refusal
	if x.pass, limit = x.tenant.Admit(x.story.Arrived); limit != nil {
		return x.limited(limit)
	}
	return nil
}

// reserve sets aside the tokens that the request may come to.
func (x *exchange) reserve() *openai.Error {
	if x.tenant == nil {
		return nil
	}
	var size tenant.Size
	if kind := x.reply.kind; kind.Generates() {
		size = tenant.Size{Prompt: x.call.Keys.Tokens, Choices: x.call.req.Choices(), MaxOutput: x.call.Route.MaxOutput}
	} else if kind.Computes() {
		size.Prompt = x.call.Keys.Tokens
	}
	limit := x.pass.Reserve(time.Now(), size)
	switch {
	case limit == nil:
		x.showQuotas()
		return nil
	case limit.Wait > 0:
		return x.limited(limit)
	}
	x.reply.w.Header().Set("X-Should-Retry", "false")
	return openai.Errorf(http.StatusRequestEntityTooLarge, "The request is larger than the whole token limit of the tenant `%s`, so it "+
		"can never be served: about %d tokens of prompt and up to %d of output, against %d. Shorten the prompt, or lower max_tokens.",
		x.tenant.Name, size.Prompt, size.Choices*size.MaxOutput, limit.Burst)
}

// limited words a limit's refusal, and tells the client's SDK when to come back.
func (x *exchange) limited(limit *tenant.Refusal) *openai.Error {
	x.showQuotas()
	retryAfter(x.reply.w.Header(), limit.Wait)
	x.story.Limit = string(limit.Limit)
	value := map[tenant.Limit]int{
		tenant.Requests: x.tenant.RequestsPerMinute, tenant.Tokens: x.tenant.TokensPerMinute, tenant.Concurrency: x.tenant.MaxConcurrency,
	}[limit.Limit]
	return openai.Errorf(http.StatusTooManyRequests, "The tenant `%s` is at its %s of %d. Try again in %v.",
		x.tenant.Name, limit.Limit, value, roundUp(limit.Wait, time.Millisecond))
}

func roundUp(d, unit time.Duration) time.Duration { return (d + unit - 1).Truncate(unit) }

// retryAfter sets the standard header, and the finer one that OpenAI's and Anthropic's SDKs prefer.
func retryAfter(h http.Header, wait time.Duration) {
	wait = max(wait, time.Millisecond)
	h.Set("Retry-After", strconv.Itoa(int(roundUp(wait, time.Second).Seconds())))
	h.Set("Retry-After-Ms", strconv.FormatInt(roundUp(wait, time.Millisecond).Milliseconds(), 10))
}

func (x *exchange) showQuotas() {
	h, standing := x.reply.w.Header(), x.tenant.Standing(time.Now())
	show := func(of string, q tenant.Quota) {
		if q.PerMinute > 0 {
			h["X-Ratelimit-Limit-"+of] = []string{strconv.Itoa(q.PerMinute)}
			h["X-Ratelimit-Remaining-"+of] = []string{strconv.Itoa(q.Remaining)}
			h["X-Ratelimit-Reset-"+of] = []string{roundUp(q.Reset, time.Millisecond).String()}
		}
	}
	show("Requests", standing.Requests)
	show("Tokens", standing.Tokens)
}

// settle charges the tenant for the request that has ended.
func (x *exchange) settle() {
	if x.tenant != nil {
		used := x.used()
		x.pass.Settle(x.story.Ended, used)
		x.story.ChargedPrompt, x.story.ChargedOutput = used.Prompt, used.Output
	}
}

// used is what the last attempt has had an engine compute: by the engine's word where there is one, or else by ours.
// Errors cost nothing, and neither do the attempts before the last.
func (x *exchange) used() (used tenant.Used) {
	s := &x.story
	if len(s.Attempts) == 0 || !s.Kind.Computes() {
		return used
	}
	last, answered := &s.Attempts[len(s.Attempts)-1], !s.FirstOutput.IsZero()
	if !answered && last.Outcome != router.Cancelled || s.Status >= http.StatusBadRequest && s.Reason != "" {
		return used
	}
	if used.Prompt, used.Output = s.Usage.PromptTokens, s.Usage.OutputTokens; used.Prompt == 0 {
		used.Prompt = s.PromptTokens
	}
	worked := last.Ended.Sub(last.Leased)
	switch opening, _ := s.Kind.Framing(); {
	case !s.Kind.Generates():
	case x.reply.whole && used.Output > 0:
		used.Took = worked
	case x.reply.whole && s.Stream:
		used.Output, used.Took = s.StreamedTokens(), worked
	case s.Stream:
		used.Output = max(used.Output, s.Events-opening)
	case !answered:
		used.Output = x.pass.Unseen(worked)
	case used.Output == 0: // as for a response that goes on in the background
		used.Output = x.pass.Reserved()
	}
	return used
}
