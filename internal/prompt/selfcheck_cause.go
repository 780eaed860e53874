package prompt

import (
	"fmt"
	"math"
	"slices"
)

// miss is one prompt's length by the tokenizer and by the engine.
type miss struct{ ours, theirs int }

// explainFall says what disagreed, the likely cause and the fix. asked says that the tokens came from an engine, and
// othersAgree that another class has a good record, which clears the vocabulary.
func explainFall(c class, misses []miss, asked, othersAgree bool) string {
	offset, sameOffset := typical(misses, 0, func(m miss) float64 { return float64(m.theirs - m.ours) })
	excess, sameRatio := typical(misses, 0.5, func(m miss) float64 { return float64(m.theirs)/float64(m.ours) - 1 })
	// Among prompts of one length an offset cannot be told from a ratio.
	byLength := func(a, b miss) int { return a.ours - b.ours }
	varied := 4*slices.MaxFunc(misses, byLength).ours >= 5*slices.MinFunc(misses, byLength).ours

	const (
		template  = "give the model the engines' own chat_template and chat_template_kwargs"
		tokenizer = "set tokenizer to the model that the engines load"
		ask       = ", or use " + Engine
	)
	seen := fmt.Sprintf("typically %+.0f tokens, or %+.1f%%", offset, 100*excess)
	cause := "another tokenizer or another chat template; " + tokenizer + " and " + template + ask
	switch {
	case asked:
		cause = "that /tokenize prepares a prompt otherwise than a real request, or that the replicas differ; " +
			"start vLLM with --enable-scale-out, which adds its render routes, and all replicas with the same flags"
	case varied && sameOffset && c == completions:
		seen = fmt.Sprintf("a constant %+.0f tokens", offset)
		cause = "that the engines add other special tokens; " + tokenizer + ask
	case varied && sameOffset:
		seen = fmt.Sprintf("a constant %+.0f tokens", offset)
		cause = "another chat template or other template keywords; " + template + ask
	case othersAgree && c != completions:
		cause = "that the engines prepare these requests their own way, since others agree; " + template + ask
	case varied && sameRatio || c == completions:
		cause = "another tokenizer; " + tokenizer + ask
	}
	return fmt.Sprintf("the engines' token counts keep differing from ours for %s (%s), so those are routed on content. "+
		"The likely cause is %s", c, seen, cause)
}

// typical returns the median of a measure, and whether three quarters of the misses are within a share of it.
func typical(misses []miss, share float64, measure func(miss) float64) (median float64, common bool) {
	values := make([]float64, len(misses))
	for i, m := range misses {
		values[i] = measure(m)
	}
	slices.Sort(values)
	median = values[len(values)/2]
	near := slices.DeleteFunc(values, func(v float64) bool { return math.Abs(v-median) > share*math.Abs(median) })
	return median, 4*len(near) >= 3*len(misses)
}
