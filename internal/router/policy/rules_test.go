package policy

import (
	"testing"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
)

// Each pair of rows sits on the two sides of one of a rule's thresholds, for a prompt of 1,000 tokens.
func TestRulesTurnWhereTheirDefinitionsSay(t *testing.T) {
	type pair = [2]Candidate
	holds := func(tokens int) kv.Match { return kv.Match{kv.GPU: tokens} }
	for i, c := range []struct {
		policy     string
		candidates pair
		want       int
	}{
		{KVAware, pair{{Match: holds(510), InFlight: 4}, {}}, 0},
		{KVAware, pair{{Match: holds(490), InFlight: 4}, {}}, 1},

		{SGLangCacheAware, pair{{Match: holds(301), InFlight: 64}, {}}, 0},
		{SGLangCacheAware, pair{{Match: holds(301), InFlight: 65}, {}}, 1},
		{SGLangCacheAware, pair{{Match: holds(300), InFlight: 1}, {}}, 1},
		{SGLangCacheAware, pair{{Match: holds(900), InFlight: 300}, {InFlight: 200}}, 0},
		{SGLangCacheAware, pair{{Match: holds(900), InFlight: 301}, {InFlight: 200}}, 1},
		{SGLangCacheAware, pair{{Match: holds(900), InFlight: 3}, {Match: holds(900), InFlight: 2}}, 1},

		{DynamoKV, pair{{Match: holds(800), QueuedTokens: 500, PinnedTokens: 1000, UnpinnedTokens: 299}, {UnpinnedTokens: 1000}}, 0},
		{DynamoKV, pair{{Match: holds(800), QueuedTokens: 500, PinnedTokens: 1000, UnpinnedTokens: 301}, {UnpinnedTokens: 1000}}, 1},

		{LLMDWeighted, pair{{Match: holds(1000), KVUsage: 0.49, EngineWaiting: 3}, {EngineWaiting: 1}}, 0},
		{LLMDWeighted, pair{{Match: holds(1000), KVUsage: 0.51, EngineWaiting: 3}, {EngineWaiting: 1}}, 1},

		{LLMDSticky, pair{{Match: holds(800), QueuedTokens: 179_000}, {}}, 0},
		{LLMDSticky, pair{{Match: holds(800), QueuedTokens: 181_000}, {}}, 1},
		{LLMDSticky, pair{{Match: holds(799), QueuedTokens: 800}, {}}, 1},
		{LLMDSticky, pair{{Match: holds(799), QueuedTokens: 798}, {}}, 0},

		{LMetric, pair{{Match: holds(801), InFlight: 4}, {}}, 0},
		{LMetric, pair{{Match: holds(799), InFlight: 4}, {}}, 1},
	} {
		p, err := New(c.policy, Settings{Cost: cost.Model{PrefillTokenSecs: 1e-4}, CacheWeight: 1, LoadWeight: 0.5})
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Pick(&Request{Prompt: &kv.Prompt{Tokens: 1000}}, c.candidates[:]).Winner; got != c.want {
			t.Errorf("row %d: %s chose %d", i, c.policy, got)
		}
	}
}
