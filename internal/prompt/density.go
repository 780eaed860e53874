package prompt

import "sync"

// density learns a model's bytes per token from the usage that its engines report.
type density struct {
	mu            sync.Mutex // guards the two decaying sums
	bytes, tokens float64
}

// No tokenizer gets outside these bytes per token.
const minDensity, maxDensity = 1, 16

func (d *density) observe(bytes, tokens int) {
	const keep = 0.99
	// A count far beyond the text, as from an engine that ran tools of its own, would take many answers to wear off.
	const templateTokens = 1000
	if tokens > bytes/minDensity+templateTokens {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes, d.tokens = keep*d.bytes+float64(bytes), keep*d.tokens+float64(tokens)
}

func (d *density) bytesPerToken() float64 {
	// The prior stands for English, and outweighs a few tiny prompts that are mostly chat template.
	const priorBytes, priorTokens = 2000, 500
	d.mu.Lock()
	defer d.mu.Unlock()
	return min(max((d.bytes+priorBytes)/(d.tokens+priorTokens), minDensity), maxDensity)
}
