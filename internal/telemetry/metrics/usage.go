package metrics

import (
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxPromptTokens is far beyond any context. An engine that claimed more would spoil a counter for good.
const maxPromptTokens = 1 << 26

// UsageReader reads the cache hits in one replica's answers. It is safe for concurrent use.
type UsageReader struct{ reports atomic.Bool }

// Cached returns an answer's cached and total prompt tokens, if it tells both and they make sense. SGLang leaves the count
// out when it is 0, so silence means a miss from a replica that has once given it.
func (r *UsageReader) Cached(u openai.Usage) (cached, total int, ok bool) {
	if u.HasCached && !r.reports.Load() {
		r.reports.Store(true)
	}
	sound := u.PromptTokens > 0 && u.PromptTokens <= maxPromptTokens && u.CachedTokens >= 0 && u.CachedTokens <= u.PromptTokens
	return u.CachedTokens, u.PromptTokens, sound && r.reports.Load()
}
