package prompt

import (
	"fmt"
	"slices"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// truncation is what truncate_prompt_tokens and truncation_side ask for.
type truncation struct {
	// keep is -1 for "what fits in the context". Only the engine knows that length, so nothing is cut.
	keep      int64
	keepFirst bool
	sideNamed bool
}

func readTruncation(body jsonview.Value) (truncation, error) {
	t := truncation{keep: -1}
	limit := body.Get("truncate_prompt_tokens")
	if !isSet(limit) {
		return t, nil
	}
	var ok bool
	if t.keep, ok = limit.Int(); !ok || t.keep < -1 || t.keep == 0 {
		return t, fmt.Errorf("%w: `truncate_prompt_tokens` must be a positive number of tokens, or -1", ErrInvalid)
	}
	side := body.Get("truncation_side")
	t.keepFirst, t.sideNamed = side.Is("right"), isSet(side)
	if t.sideNamed && !t.keepFirst && !side.Is("left") {
		return t, fmt.Errorf("%w: `truncation_side` must be \"left\" or \"right\"", ErrInvalid)
	}
	return t, nil
}

// apply cuts the prompt ids[start:], whose first `before` and last `after` ids are added special tokens.
func (t truncation) apply(ids []uint32, start, before, after int) []uint32 {
	if t.keep < 0 || int64(len(ids)-start) <= t.keep {
		return ids
	}
	keep := int(t.keep)
	if t.keepFirst {
		return ids[:start+keep]
	}
	// With no side named vLLM lets the tokenizer cut, which spares the special tokens. Otherwise it slices the ids.
	if t.sideNamed || keep < before+after {
		before = 0
	}
	return slices.Delete(ids, start+before, len(ids)-keep+before)
}
