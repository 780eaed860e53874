package plan

import (
	"context"
	"fmt"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/config"
)

// splitGain is the ratio of capacities below which a split is not advised: two searches can differ by as much.
const splitGain = 1.03

func (r *Report) searchSplit(ctx context.Context, q capacity.Question, result *Result) (err error) {
	if r.Replicas > 0 {
		result.Split, err = capacity.BestSplit(ctx, q, r.Replicas)
	} else {
		result.Split, err = capacity.FewestSplit(ctx, q, r.demand())
	}
	return err
}

// splitIsBetter gives a tie to the simpler fleet.
func (r *Report) splitIsBetter(x *Result) bool {
	switch {
	case !x.Split.Met || !x.Met:
		return x.Split.Met
	case r.Replicas > 0:
		return !x.Unbounded && x.Split.Rate > splitGain*x.Rate
	}
	return x.Split.Replicas < x.Replicas
}

// splitAdvice says whether to split under one policy, and why.
func (r *Report) splitAdvice(x *Result) string {
	s := &x.Split
	if !s.Met {
		if x.Met {
			return "Do not split: no pools that were tried meet the SLO."
		}
		return "Splitting does not meet the SLO either."
	}
	verdict := "Do not split: at best"
	if r.splitIsBetter(x) {
		verdict = "Split:"
	}
	pools := fmt.Sprintf("%s %s prefill and %s decode", verdict, grouped(s.Prefill), grouped(s.Decode))
	switch {
	case r.Replicas > 0 && x.Met:
		return fmt.Sprintf("%s replicas carry %s requests a second, against %s unsplit.", pools, rateCell(&Result{Answer: s.Answer}), rateCell(x))
	case r.Replicas > 0:
		return fmt.Sprintf("%s replicas carry %s requests a second, and unsplit ones miss the SLO.", pools, rateCell(&Result{Answer: s.Answer}))
	case x.Met:
		return fmt.Sprintf("%s replicas make %s, against %s unsplit.", pools, grouped(s.Replicas), grouped(x.Replicas))
	}
	return pools + " replicas meet the SLO, which no unsplit fleet did."
}

func (r *Report) writeSplits(b *strings.Builder) {
	b.WriteString("\nWith prefill and decode in pools of their own:\n")
	for i := range r.Results {
		b.WriteString(wrap("- ", r.Results[i].Policy+". "+r.splitAdvice(&r.Results[i])))
	}
}

func (r *Report) splitAssumption() string {
	t := r.Profile.Engine.Transfer
	return fmt.Sprintf("Split: both pools have this engine. A decode replica pulls the KV that it lacks at %v a token, plus %v, "+
		"and itself computes a prompt with under %s new tokens.", t.Token, t.Fixed, grouped(config.Default().RouterConfig().MinSplitTokens))
}

// splitRow is the public shape of a split. Its figures are null if no pools met the SLO.
type splitRow struct {
	Better          bool     `json:"better"`
	Met             bool     `json:"met"`
	PrefillReplicas *int     `json:"prefill_replicas"`
	DecodeReplicas  *int     `json:"decode_replicas"`
	CapacityRPS     *float64 `json:"capacity_rps"`
	HitRate         *float64 `json:"hit_rate"`
	TTFTP99Secs     *float64 `json:"ttft_p99_secs"`
	Attainment      *float64 `json:"attainment"`
	Advice          string   `json:"advice"`
}

func (r *Report) splitRow(x *Result) *splitRow {
	s := &x.Split
	return nullUnless(r.Split, splitRow{
		Better: r.splitIsBetter(x), Met: s.Met, Advice: r.splitAdvice(x),
		PrefillReplicas: nullUnless(s.Met, s.Prefill), DecodeReplicas: nullUnless(s.Met, s.Decode),
		CapacityRPS: nullUnless(s.Met, s.Rate), HitRate: nullUnless(s.Met, s.Summary.HitRate),
		TTFTP99Secs: nullUnless(s.Met, s.Summary.TTFT.P99Secs), Attainment: nullUnless(s.Met, s.Summary.Attainment),
	})
}
