package openai

import (
	"bytes"
	"errors"
	"io"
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

const (
	usageKey      = `usage":`
	maxUsageBytes = 2 << 10
)

// UsageReader finds the usage in an answer that is cut anywhere. The zero value is at the start of one.
type UsageReader struct{ carried []byte }

// Read updates u with the answer's next bytes.
func (r *UsageReader) Read(u *Usage, chunk []byte) {
	if len(r.carried) > 0 {
		r.carried = append(r.carried, chunk[:min(len(chunk), maxUsageBytes)]...)
		if undecided := u.Update(r.carried); len(chunk) <= maxUsageBytes {
			r.carried = append(r.carried[:0], undecided...)
			return
		}
	}
	r.carried = append(r.carried[:0], u.Update(chunk)...)
}

// Update takes what some bytes of an answer, streamed or not, say of its usage in the form of any API. It returns their
// end if a usage may have begun there. Generated text cannot pass for one, because its quotes are escaped.
func (u *Usage) Update(chunk []byte) (undecided []byte) {
	for {
		at := bytes.Index(chunk, []byte(usageKey))
		if at < 0 {
			break
		}
		undecided, chunk = chunk[at:], bytes.TrimLeft(chunk[at+len(usageKey):], " ")
		if len(chunk) > 0 && chunk[0] != '{' {
			continue
		}
		object, err := jsonview.ParseFirst(chunk[:min(len(chunk), maxUsageBytes)])
		if err != nil && len(undecided) < maxUsageBytes && isCutShort(chunk) {
			return undecided
		} else if err != nil {
			continue
		}
		if next := readUsage(object); next.PromptTokens > 0 {
			*u = next
		} else if next.OutputTokens > 0 { // Anthropic's last event may give only this
			u.OutputTokens = next.OutputTokens
		}
	}
	tail := chunk[max(len(chunk)-len(usageKey)+1, 0):]
	if at := bytes.LastIndexByte(tail, usageKey[0]); at >= 0 {
		return tail[at:]
	}
	return nil
}

// isCutShort reports whether text may be the start of a JSON value.
func isCutShort(text []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewBuffer(text)).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

func readUsage(usage jsonview.Value) (u Usage) {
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
