package calibrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/inferrail/inferrail/internal/bench/profile"
)

const (
	// slowProbeSecs stops the probes from growing, so that a slow engine takes minutes and not hours.
	slowProbeSecs = 2
	// maxDisturbed is how many probes may overlap other clients' requests before the run gives up.
	maxDisturbed = 3
	// chanceTokens is more than a fresh prompt shares with an old one by chance, which blocks of one token can show.
	chanceTokens = 8
)

// A shape is a planned probe: some fresh tokens after a prefix that an earlier probe sent alone.
type shape struct{ prefix, fresh int }

// shapes returns one round of probes. The short ones tell d, the cold ones a, and the long and the cached ones b. A
// cold probe comes right before those that use it as their prefix.
func shapes(longest int) []shape {
	part := func(n int) int { return max(longest/n, 4) }
	return []shape{
		{0, part(512)}, {0, part(64)}, {0, part(16)}, {0, part(8)},
		{0, part(4)}, {part(4), part(64)}, {part(4), part(4)},
		{0, part(2)}, {part(2), part(16)}, {part(2), part(2)},
		{0, 3 * part(4)}, {3 * part(4), part(64)}, {3 * part(4), part(8)},
		{0, longest},
	}
}

// warmUp sends prompts of growing length, which lets the engine compile and allocate what it will need, and returns
// the longest that is quick enough to repeat.
func (r *run) warmUp(ctx context.Context, limit int) (longest int, err error) {
	// An engine's first request can take far longer than any other, so it says nothing about speed.
	if _, _, err := r.probe(ctx, nil, r.tokens(MinPromptTokens/2)); err != nil {
		return 0, err
	}
	for longest = MinPromptTokens; ; longest = min(2*longest, limit) {
		p, _, err := r.probe(ctx, nil, r.tokens(longest))
		if err != nil {
			return 0, err
		}
		if longest == limit {
			return longest, nil
		}
		// One slow probe may be a kernel compiling for a new size, so a second has to agree.
		if p.ClientSecs > slowProbeSecs {
			if p, _, err = r.probe(ctx, nil, r.tokens(longest)); err != nil || p.ClientSecs > slowProbeSecs {
				return longest, err
			}
		}
	}
}

// probe times one prompt. It is not clean if another client's request is in the counters too.
func (r *run) probe(ctx context.Context, prefix, fresh []int) (p profile.Probe, clean bool, err error) {
	prompt, before := slices.Concat(prefix, fresh), r.last
	took, err := r.engine.prefill(ctx, prompt)
	if err != nil {
		return p, false, err
	}
	if r.last, err = r.engine.settle(ctx, before.requests+1); err != nil {
		return p, false, err
	}
	p.ClientSecs = took.Seconds()
	// A request whose client left is not timed, but its lookup is counted. An engine with no cache counts no lookups.
	if r.last.requests != before.requests+1 || r.last.PrefixQueries-before.PrefixQueries > float64(len(prompt)+1) {
		if r.disturbed++; r.disturbed > maxDisturbed {
			return p, false, fmt.Errorf("%w: other requests overlapped %d probes; take it out of service, then calibrate", ErrBusy, r.disturbed)
		}
		return p, false, nil
	}
	p.EngineSecs = max(r.last.secs-before.secs, 0)
	p.CachedTokens = int(min(max(r.last.PrefixHits-before.PrefixHits, 0), float64(len(prompt)-1)))
	p.UncachedTokens = len(prompt) - p.CachedTokens
	if p.CachedTokens > len(prefix)+chanceTokens {
		return p, false, fmt.Errorf("the engine already holds the prompts of seed %d: leave --seed out, or choose another", r.Seed)
	}
	return p, true, nil
}

// measurePrefill times every shape in each round, and fits the cost model to the median probe of each.
func (r *run) measurePrefill(ctx context.Context, longest int) error {
	plan, m := shapes(longest), &r.result.Measurement
	timed := make([][]profile.Probe, len(plan))
	for round := range r.Rounds {
		fmt.Fprintf(r.Progress, "Prefill, round %d of %d: %d prompts of up to %d tokens\n", round+1, r.Rounds, len(plan), longest)
		var cold []int
		for i, s := range plan {
			fresh := r.tokens(s.fresh)
			if s.prefix == 0 {
				cold = fresh
			}
			p, clean, err := r.probe(ctx, cold[:s.prefix], fresh)
			if err != nil {
				return err
			}
			if clean {
				timed[i], m.Probes = append(timed[i], p), append(m.Probes, p)
			}
		}
	}

	var typical []profile.Probe
	for _, probes := range timed {
		if len(probes) > 0 {
			typical = append(typical, median(probes, func(p profile.Probe) float64 { return p.EngineSecs }))
		}
	}
	r.result.CostModel, m.FitError = fitPrefill(typical)
	beyond := func(p profile.Probe) float64 { return max(p.ClientSecs-p.EngineSecs, 0) }
	m.NetworkSecs = beyond(median(slices.Clone(m.Probes), beyond))
	r.judgePrefill(longest)
	return nil
}

// judgePrefill records what the probes show about the engine, and about how far the fit can be trusted.
func (r *run) judgePrefill(longest int) {
	e, m := &r.result.Engine, &r.result.Measurement
	hit := slices.ContainsFunc(m.Probes, func(p profile.Probe) bool { return p.CachedTokens > chanceTokens })
	switch {
	case hit:
		e.PrefixCaching = true
	case e.PrefixCaching && 3*(longest/4) < e.BlockSize:
		r.warnf("no prefix was as long as one block of %d tokens, so the cache was not tested", e.BlockSize)
	default:
		e.PrefixCaching = false
		r.warnf("the engine cached nothing, so the fit rests on cold prompts; routing by cache needs its prefix caching on")
	}
	if r.disturbed > 0 {
		r.warnf("other requests overlapped %d of the probes, which were left out", r.disturbed)
	}
	if m.FitError > poorFit {
		r.warnf("the fit is off by %.0f%% on a typical probe: the machine may be shared, so calibrate again, or with more --rounds", 100*m.FitError)
	}
	if e.MaxModelLen > 4*longest {
		r.warnf("the longest probe had %d tokens and the context has %d, so the cost of long prompts is extrapolated", longest, e.MaxModelLen)
	}
}
