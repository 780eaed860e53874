package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/kv"
)

const (
	// sampleRequests is how much of a synthetic workload is surveyed.
	sampleRequests = 10_000
	// sampleMargin allows for the searches' drawing other samples of it.
	sampleMargin = 0.05
)

// A survey is what can be told from the requests alone, without a fleet. It counts those after the warm-up.
type survey struct {
	sampled                    bool
	requests                   int
	promptTokens, outputTokens int
	longest                    int // a prompt and its output together

	// These miss the SLO on any fleet. Each request counts in the first that applies.
	tooLong     int // for the context, which is never more than the KV cache holds
	slowPrefill int // on an idle engine that has cached all that came before
	slowDecode  int // with the engine to itself
	// coldTooSlow can meet the SLO, but only with a cache hit.
	coldTooSlow int
}

func takeSurvey(q Question) survey {
	_, _, recorded := q.Source.Recorded()
	var requests []workload.Request
	if recorded {
		requests = q.Source.Generate(0, 0, q.Seed)
	} else {
		requests = q.Source.Generate(cmp.Or(q.Rate, 1), sampleRequests, q.Seed)
	}
	e, slo := q.Profile.Engine, q.Profile.SLO
	s, seen := survey{sampled: !recorded}, idealCache{}
	warmup := measure.WarmupCount(len(requests), measure.DefaultWarmup)
	for i := range requests {
		r := &requests[i]
		prompt, output, cached := r.PromptTokens(), r.Output.Tokens, 0
		if e.PrefixCaching {
			cached = min(seen.add(r), prompt-1) // The last token is always computed.
		}
		if i < warmup {
			continue
		}
		s.requests++
		s.promptTokens, s.outputTokens, s.longest = s.promptTokens+prompt, s.outputTokens+output, max(s.longest, prompt+output)
		switch {
		case prompt+output > e.MaxModelLen:
			s.tooLong++
		case e.Latency.Prefill(prompt-cached, cached) > slo.TTFT:
			s.slowPrefill++
		case output > 1 && e.Latency.Decode(1) > slo.TPOT:
			s.slowDecode++
		case e.Latency.Prefill(prompt, 0) > slo.TTFT:
			s.coldTooSlow++
		}
	}
	return s
}

// An idealCache forgets nothing and has no blocks. It maps a prefix that ends in some segment to the most tokens seen of that segment.
type idealCache map[uint64]int

// add remembers a request with its output, and returns how much of its prompt had been seen.
func (c idealCache) add(r *workload.Request) (cached int) {
	var prefix uint64
	remember := func(s workload.Segment) int {
		prefix = kv.Mix(kv.Mix(prefix) + s.ID)
		had := c[prefix]
		if s.Tokens > had {
			c[prefix] = s.Tokens
		}
		return min(had, s.Tokens)
	}
	for _, s := range r.Prompt {
		cached += remember(s)
	}
	remember(r.Output)
	return cached
}

func (s *survey) share(requests int) float64 { return float64(requests) / float64(max(s.requests, 1)) }

// hopeless reports whether too many requests miss the SLO on any fleet, under any policy.
func (s *survey) hopeless() bool {
	const rounding = 1e-9
	allowed := 1 - capacity.Attainment + rounding
	if s.sampled {
		allowed += sampleMargin
	}
	return s.share(s.tooLong+s.slowPrefill+s.slowDecode) > allowed
}

// obstacles words the requests that miss the SLO on any fleet, and is empty if there are none.
func (s *survey) obstacles(p profile.Profile) string {
	e := p.Engine
	var causes []string
	if s.tooLong > 0 {
		limit := fmt.Sprintf("context of %s tokens", grouped(e.MaxModelLen))
		if s.longest > e.CacheTokens() {
			limit += fmt.Sprintf(", and some its whole KV cache of %s", grouped(e.CacheTokens()))
		}
		causes = append(causes, fmt.Sprintf("%s of requests exceed the engine's %s (the longest has %s). They are refused, and count as misses.",
			percent(s.share(s.tooLong)), limit, grouped(s.longest)))
	}
	if s.slowPrefill > 0 {
		condition := ", even with every earlier prompt in its cache"
		if !e.PrefixCaching {
			condition = ", and this engine caches nothing"
		}
		causes = append(causes, fmt.Sprintf("For %s of requests an idle engine needs more than %v to reach the first token%s.",
			percent(s.share(s.slowPrefill)), p.SLO.TTFT, condition))
	}
	if s.slowDecode > 0 {
		causes = append(causes, fmt.Sprintf("An idle engine takes %s for each output token, and the limit is %v.",
			seconds(e.Latency.Decode(1).Seconds()), p.SLO.TPOT))
	}
	return strings.Join(causes, " ")
}
