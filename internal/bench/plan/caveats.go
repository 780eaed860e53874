package plan

import (
	"fmt"
	"slices"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// Below either of these a queue has no time to build, so a fleet that is falling behind can pass.
const (
	fewRequests  = 1000
	shortRunSecs = 60
)

// assumptions lists what the answers rest on.
func (r *Report) assumptions() []string {
	p, s := r.Profile, &r.survey
	e, l := p.Engine, p.Engine.Latency

	traffic := r.Source.String()
	if count, rate, ok := r.Source.Recorded(); ok {
		traffic += fmt.Sprintf(", %s recorded at %s a second", counted(count, "request"), figure(rate))
	}
	traffic = fmt.Sprintf("Traffic: %s; on average %s tokens in and %s out.", traffic,
		grouped(s.promptTokens/max(s.requests, 1)), grouped(s.outputTokens/max(s.requests, 1)))
	if !s.sampled && (r.Replicas > 0 || r.Rate > 0) {
		traffic += " Other rates replay the same requests faster or slower; more users would also bring more to cache."
	}

	origin := "a calibration"
	if p.Name == profile.Small || p.Name == profile.Large {
		origin = "a preset and not your hardware, which 'inferrail calibrate' measures"
	}
	cache := fmt.Sprintf("a KV cache of %s tokens in blocks of %s", grouped(e.CacheTokens()), grouped(e.BlockSize))
	if !e.PrefixCaching {
		cache += " with prefix caching off"
	}
	const typicalPrompt = 1000
	lines := []string{
		traffic,
		fmt.Sprintf("Engine: %s, %s. Each replica takes %s for a new prompt of %s tokens and %s for an output token. "+
			"It has %s, a context of %s, and steps of up to %s tokens and %s.",
			p.Name, origin, seconds(l.Prefill(typicalPrompt, 0).Seconds()), grouped(typicalPrompt), seconds(l.DecodeToken.Seconds()),
			cache, grouped(e.MaxModelLen), grouped(e.MaxNumBatchedTokens), counted(e.MaxNumSeqs, "sequence")),
	}
	if r.Split {
		lines = append(lines, r.splitAssumption())
	}
	return append(slices.Concat(lines, p.Notes, caches(e)),
		"Fleet: equal replicas behind one gateway, which has the model's tokenizer. None fails and none is spare, so add your own headroom.",
		"Clients: they stream every answer, and send on schedule however slow the fleet is.",
		fmt.Sprintf("Method: one seed (%d). The first %s of requests warm the caches and are not counted.", r.Seed, percent(measure.DefaultWarmup)),
	)
}

// caches words the tiers below the GPU and the exact index, if there are any.
func caches(e engine.Config) (lines []string) {
	if o := e.Offload; o.CPUBlocks > 0 {
		text := fmt.Sprintf("Tiers: each replica also keeps %s tokens of prompts in CPU memory, and loads one in %v.",
			grouped(o.CPUBlocks*e.BlockSize), o.CPULoadToken)
		if o.DiskBlocks > 0 {
			text += fmt.Sprintf(" On disk it keeps %s, and loads one in %v.", grouped(o.DiskBlocks*e.BlockSize), o.DiskLoadToken)
		}
		if !e.Events {
			text += " The gateway sees tiers only with --index exact."
		}
		lines = append(lines, text)
	}
	if e.Events {
		lines = append(lines, "Index: exact. The engines publish their cache events, and the gateway follows them.")
	}
	return lines
}

// warnings lists what makes these answers weaker than usual.
func (r *Report) warnings() []string {
	var lines []string
	if text := r.survey.obstacles(r.Profile); text != "" && !r.survey.hopeless() {
		lines = append(lines, text)
	}
	count, _, recorded := r.Source.Recorded()
	fastest, unbounded := 0.0, false
	for _, result := range r.Results {
		if result.Met {
			fastest, unbounded = max(fastest, result.Rate), unbounded || result.Unbounded
		}
	}
	if recorded && fastest > 0 && (count < fewRequests || float64(count)/fastest < shortRunSecs) {
		lines = append(lines, fmt.Sprintf("The trace is short: %s, which last %s at %s a second. A queue has little time "+
			"to build, so the answer is optimistic.", counted(count, "request"), seconds(float64(count)/fastest), figure(fastest)))
	}
	if unbounded {
		lines = append(lines, "A search ended at the highest rate that it tries without finding a limit, so there is no capacity to compare.")
	}
	return lines
}
