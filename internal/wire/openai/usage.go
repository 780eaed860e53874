package openai

import (
	"bytes"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// Usage is what an answer says of its tokens.
type Usage struct {
	PromptTokens int
	CachedTokens int
	HasCached    bool
	OutputTokens int
}

// Update takes what some bytes of an answer, streamed or not, say of its usage in the form of any API. It misses one
// that straddles the end of the chunk. Generated text cannot pass for it, because its quotes are escaped.
func (u *Usage) Update(chunk []byte) {
	for {
		var more bool
		if _, chunk, more = bytes.Cut(chunk, []byte(`usage":`)); !more {
			return
		}
		if chunk = bytes.TrimLeft(chunk, " "); len(chunk) == 0 || chunk[0] != '{' {
			continue
		}
		const maxUsageBytes = 2 << 10
		object, err := jsontext.NewDecoder(bytes.NewBuffer(chunk[:min(len(chunk), maxUsageBytes)])).ReadValue()
		if err != nil {
			continue
		}
		if next := readUsage(object); next.PromptTokens > 0 {
			*u = next
		} else if next.OutputTokens > 0 { // Anthropic's last event may give only this
			u.OutputTokens = next.OutputTokens
		}
	}
}

func readUsage(object []byte) (u Usage) {
	usage, err := jsonview.Parse(object)
	if err != nil {
		return u
	}
	count := func(v jsonview.Value) (int, bool) {
		if n, ok := v.Int(); ok && n >= 0 && n <= math.MaxInt32/4 {
			return int(n), true
		}
		return 0, false
	}
	if u.OutputTokens, _ = count(usage.Get("completion_tokens")); u.OutputTokens == 0 {
		u.OutputTokens, _ = count(usage.Get("output_tokens"))
	}
	details := usage.Get("prompt_tokens_details")
	if u.PromptTokens, _ = count(usage.Get("prompt_tokens")); u.PromptTokens == 0 {
		u.PromptTokens, _ = count(usage.Get("input_tokens"))
		details = usage.Get("input_tokens_details")
	}
	if u.CachedTokens, u.HasCached = count(details.Get("cached_tokens")); !u.HasCached {
		// Anthropic's input_tokens leaves out what was read from the cache, or written to it.
		created, _ := count(usage.Get("cache_creation_input_tokens"))
		u.CachedTokens, u.HasCached = count(usage.Get("cache_read_input_tokens"))
		u.PromptTokens += u.CachedTokens + created
	}
	return u
}
