package policy

import "github.com/inferrail/inferrail/internal/kv"

// Other routers' rules, re-implemented at their defaults of August 2026. They are baselines for benchmarks, and see the
// same index and counts as our own policies.
const (
	SGLangCacheAware = "sglang_cache_aware"
	DynamoKV         = "dynamo_kv"
	LLMDWeighted     = "llmd_weighted"
	LLMDSticky       = "llmd_sticky"
	LMetric          = "lmetric"
)

// AllNames lists every policy that New accepts: Names, and then the rival rules.
func AllNames() []string {
	return append(Names(), SGLangCacheAware, DynamoKV, LLMDWeighted, LLMDSticky, LMetric)
}

// passedOver marks the candidates that a rival rule's filter drops.
const passedOver Guard = "filtered"

// sglangCacheAware follows the best match, unless that is short or the fleet is far out of balance. vllm-router and
// SMG share it.
type sglangCacheAware struct{ forgetful }

func (sglangCacheAware) Pick(req *Request, candidates []Candidate) Choice {
	const absoluteImbalance, relativeImbalance, shortMatch = 64, 1.5, 0.3
	least, most, best := candidates[0].InFlight, 0, &candidates[0]
	for i := range candidates {
		c := &candidates[i]
		least, most = min(least, c.InFlight), max(most, c.InFlight)
		if c.Match[kv.GPU] > best.Match[kv.GPU] {
			best = c
		}
	}
	unbalanced := most > least+absoluteImbalance && float64(most) > relativeImbalance*float64(least)
	if !unbalanced && cachedShare(req, best) > shortMatch {
		for i := range candidates {
			if c := &candidates[i]; c.Match[kv.GPU] < best.Match[kv.GPU] {
				c.Guard = passedOver
			}
		}
	}
	return leastRequest{}.Pick(req, candidates)
}

// dynamoKV adds the blocks waiting for prefill to the distinct blocks in flight. Scores are in tokens, which orders
// candidates as blocks do.
type dynamoKV struct{ forgetful }

func (dynamoKV) Pick(req *Request, candidates []Candidate) Choice {
	for i := range candidates {
		c := &candidates[i]
		c.Score = int64(c.QueuedTokens + uncachedTokens(req, c) + c.PinnedTokens + c.UnpinnedTokens)
	}
	return Choice{Winner: lowest(req, candidates, exactTies)}
}

// llmdWeighted sums llm-d's prefix, KV utilisation and queue scorers with the weights 3, 2 and 2.
type llmdWeighted struct{ forgetful }

func (llmdWeighted) Pick(req *Request, candidates []Candidate) Choice {
	least, most := candidates[0].EngineWaiting, 0
	for i := range candidates {
		least, most = min(least, candidates[i].EngineWaiting), max(most, candidates[i].EngineWaiting)
	}
	for i := range candidates {
		c := &candidates[i]
		queue := float64(most-c.EngineWaiting) / float64(max(most-least, 1))
		c.Score = -int64(1e12 * (3*cachedShare(req, c) + 2*(1-c.KVUsage) + 2*queue))
	}
	return Choice{Winner: lowest(req, candidates, exactTies)}
}

// llmdSticky keeps to the targets that hold most of the prompt until their queue is far longer than the others'.
type llmdSticky struct {
	forgetful
	tokenSecs float64
}

func (p llmdSticky) Pick(req *Request, candidates []Candidate) Choice {
	const stickyShare, maxPenaltySecs = 0.8, 18
	leastSticky, leastOther := -1, -1
	for i := range candidates {
		c, least := &candidates[i], &leastOther
		if cachedShare(req, c) >= stickyShare {
			least = &leastSticky
		}
		if *least < 0 || c.QueuedTokens < *least {
			*least = c.QueuedTokens
		}
	}
	stick := leastSticky >= 0 && (leastOther < 0 || float64(leastSticky-leastOther)*p.tokenSecs <= maxPenaltySecs)
	for i := range candidates {
		c := &candidates[i]
		if c.Score = int64(c.QueuedTokens + uncachedTokens(req, c)); stick && cachedShare(req, c) < stickyShare {
			c.Guard = passedOver
		}
	}
	return Choice{Winner: lowest(req, candidates, exactTies)}
}

// lmetric multiplies the tokens to compute by the size of the batch that they would join.
type lmetric struct{ forgetful }

func (lmetric) Pick(req *Request, candidates []Candidate) Choice {
	for i := range candidates {
		c := &candidates[i]
		c.Score = int64(uncachedTokens(req, c)) * int64(c.InFlight+1)
	}
	return Choice{Winner: lowest(req, candidates, exactTies)}
}
