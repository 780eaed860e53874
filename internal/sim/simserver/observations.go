package simserver

import (
	"slices"

	"github.com/inferrail/inferrail/internal/sim/engine"
)

// observations are what vLLM's front end counts as outputs come back. Copying the value takes a snapshot.
type observations struct {
	promptTokens, cachedTokens, generatedTokens int64
	begun, stopped, reachedLimit, rejected      int64
	latestHitRate                               float64
	whole, streamed                             totals

	stepTokens, firstToken, interToken histogram

	// These cover finished requests only: one that was aborted is in none of them.
	prompt, output, computed, maxTokens, choices, preemptions histogram
	perOutputToken, total, queue, inference, prefill, decode  histogram
}

// totals cover finished requests.
type totals struct{ requests, prompt, cached, output int64 }

func (t *totals) add(other totals) {
	*t = totals{t.requests + other.requests, t.prompt + other.prompt, t.cached + other.cached, t.output + other.output}
}

// newObservations sets vLLM's buckets.
func newObservations(maxModelLen int) observations {
	var tokens histogram
	for decade := 1; decade <= maxModelLen; decade *= 10 {
		for _, bound := range [...]int{decade, 2 * decade, 5 * decade} {
			if bound <= maxModelLen {
				tokens.bounds = append(tokens.bounds, float64(bound))
			}
		}
	}
	phase := buckets(.3, .5, .8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680)
	gap := buckets(.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)
	return observations{
		stepTokens:  buckets(1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384),
		firstToken:  buckets(.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560),
		choices:     buckets(1, 2, 5, 10, 20),
		preemptions: buckets(1, 2, 3, 4, 5, 10, 20),
		prompt:      tokens, output: tokens, computed: tokens, maxTokens: tokens,
		interToken: gap, perOutputToken: gap,
		total: phase, queue: phase, inference: phase, prefill: phase, decode: phase,
	}
}

// step records the tokens of one step. A prompt counts at its first token, however many steps computed it.
func (o *observations) step(yielded []*engine.Request) {
	if len(yielded) == 0 {
		return
	}
	tokens := 0
	for _, r := range yielded {
		g, _ := r.Owner.(*generation)
		p := r.Progress()
		p.CachedTokens += p.TransferredTokens // neither were computed here
		if !g.pooled {
			tokens++
			o.generatedTokens++
		}
		if p.Generated == 1 {
			o.latestHitRate = float64(p.CachedTokens) / float64(r.PromptTokens)
			o.promptTokens += int64(r.PromptTokens)
			o.cachedTokens += int64(p.CachedTokens)
			tokens += r.PromptTokens - p.CachedTokens
			o.firstToken.observe((p.FirstToken - g.received).Seconds())
		} else {
			o.interToken.observe((p.LastToken - g.lastToken).Seconds())
		}
		g.lastToken = p.LastToken
		if r.Finished() {
			o.finish(g, p)
		}
	}
	o.stepTokens.observe(float64(tokens))
}

func (o *observations) finish(g *generation, p engine.Progress) {
	t := &o.whole
	if g.streamed {
		t = &o.streamed
	}
	t.requests++
	t.prompt += int64(g.request.PromptTokens)
	t.cached += int64(p.CachedTokens)
	t.output += int64(g.outputTokens())
	if g.output.stops || g.pooled {
		o.stopped++
	} else {
		o.reachedLimit++
	}
	o.prompt.observe(float64(g.request.PromptTokens))
	o.output.observe(float64(g.outputTokens()))
	o.computed.observe(float64(g.request.PromptTokens - p.CachedTokens))
	o.maxTokens.observe(float64(g.maxTokens))
	o.choices.observe(1)
	o.preemptions.observe(float64(p.Preemptions))

	decode := (p.LastToken - p.FirstToken).Seconds()
	o.perOutputToken.observe(decode / float64(max(p.Generated-1, 1)))
	o.total.observe((p.LastToken - g.received).Seconds())
	o.queue.observe((p.Scheduled - p.Arrived).Seconds())
	o.inference.observe((p.LastToken - p.Scheduled).Seconds())
	o.prefill.observe((p.FirstToken - p.Scheduled).Seconds())
	o.decode.observe(decode)
}

// maxBuckets covers the longest list of bounds, those of the longest context, and +Inf.
const maxBuckets = 23

type histogram struct {
	bounds []float64         // never changed, so copies may share it
	counts [maxBuckets]int64 // for each bucket alone, not cumulative
	sum    float64
}

func buckets(bounds ...float64) histogram { return histogram{bounds: bounds} }

func (h *histogram) add(other *histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.sum += other.sum
}

func (h *histogram) observe(value float64) {
	i, _ := slices.BinarySearch(h.bounds, value)
	h.counts[i]++
	h.sum += value
}
