package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/sweep"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// The tags that put a case under a target.
const (
	tagCapacity      = "capacity"
	tagAgents        = "agents"
	tagConversation  = "conversation"
	tagNoSharing     = "no_sharing"
	tagSharedPrompts = "shared_prompts"
)

// slack keeps a figure that equals its target from missing it by a rounding.
const slack = 1e-9

// Verdict is one of the project's targets for the default policy, and how the results stand against it.
type Verdict struct {
	Target   string `json:"target"`
	Stretch  bool   `json:"stretch,omitzero"` // an aim beyond what is required
	Measured string `json:"measured"`
	Source   string `json:"source"` // virtual, live or both
	Met      bool   `json:"met"`
}

// Word is "met" or "missed".
func (v Verdict) Word() string {
	if v.Met {
		return "met"
	}
	return "missed"
}

// Goal is the target, marked if it is a stretch.
func (v Verdict) Goal() string {
	if v.Stretch {
		return v.Target + " (stretch)"
	}
	return v.Target
}

type verdicts []Verdict

// judge gives a verdict on each target that the cases speak to.
func judge(cases []*Case) []Verdict {
	var v verdicts
	capacities := func(tag string) []*Case { return pick(cases, sweep.CapacitySearch, tag) }
	matrix := capacities(tagCapacity)
	for _, other := range policiesOf(matrix...) {
		switch other {
		case ours:
		case policy.CostModel:
			v.onAverage(matrix, other, 1.25)
		default:
			v.onAverage(matrix, other, 1.05)
		}
	}
	v.inEveryCase("Capacity", matrix, bestOther, 0.97, false)
	v.inEveryCase("Capacity for agents", capacities(tagAgents), bestOther, 1.15, false)
	v.inEveryCase("Capacity for conversations", capacities(tagConversation), policy.LeastRequest, 1.25, false)
	v.inEveryCase("Capacity for conversations", capacities(tagConversation), bestOther, 1.05, true)
	v.inEveryCase("Capacity with nothing shared", capacities(tagNoSharing), policy.LeastRequest, 0.97, false)
	for _, c := range pick(cases, sweep.NoSearch, tagSharedPrompts) {
		v.sharedPrompts(c)
	}
	for _, c := range pick(cases, sweep.ReplicasSearch, tagConversation) {
		v.replicasSaved(c)
	}
	v.agreement(pick(cases, sweep.NoSearch, ""))
	return v
}

func (v *verdicts) onAverage(cases []*Case, other string, floor float64) {
	t := tallyOf(contests(cases, other))
	v.add(t, t.mean, floor, Verdict{
		Target:   fmt.Sprintf("Capacity: a geometric mean of at least %.2f times %s", floor, other),
		Measured: fmt.Sprintf("%s over %s", times(t.mean), count(t.ratios, "case")),
	})
}

func (v *verdicts) inEveryCase(what string, cases []*Case, other string, floor float64, stretch bool) {
	list := contests(cases, other)
	t := tallyOf(list)
	if other == bestOther {
		other = "the best other rule"
	}
	verdict := Verdict{Target: fmt.Sprintf("%s: at least %.2f times %s in every case", what, floor, other), Stretch: stretch}
	if t.ratios > 0 {
		under := 0
		for _, c := range list {
			if ratio, ok := c.ratio(); ok && ratio < floor-slack {
				under++
			}
		}
		verdict.Measured = fmt.Sprintf("reached in %d of %s; the lowest is %v", t.ratios-under, count(t.ratios, "case"), t.worst)
	}
	v.add(t, t.lowest, floor, verdict)
}

// add completes a verdict on capacities. A case that is lost without a ratio misses the target whatever the rest say.
func (v *verdicts) add(t tally, figure, floor float64, verdict Verdict) {
	if t.ratios == 0 && len(t.forfeits) == 0 {
		return
	}
	var parts []string
	if t.ratios > 0 {
		parts = append(parts, verdict.Measured)
	}
	for _, c := range t.forfeits {
		parts = append(parts, c.String())
	}
	if rest := t.noRatio - len(t.forfeits); rest > 0 {
		parts = append(parts, fmt.Sprintf("no ratio in %d more", rest))
	}
	verdict.Measured, verdict.Source = strings.Join(parts, "; "), string(sweep.Virtual)
	verdict.Met = len(t.forfeits) == 0 && figure >= floor-slack
	*v = append(*v, verdict)
}

func (v *verdicts) sharedPrompts(c *Case) {
	for _, rows := range c.byRate() {
		own, blind := find(rows, ours), find(rows, policy.RoundRobin)
		if own == nil {
			continue
		}
		at := fmt.Sprintf("%s at %s req/s", c.Label.Point, exact(own.Rate))
		*v = append(*v, Verdict{
			Target:   "Shared prompts: a hit rate of at least 0.80",
			Measured: fmt.Sprintf("%s: %s", at, times(own.HitRate)),
			Source:   string(c.Spec.Mode), Met: own.HitRate >= 0.8,
		})
		if blind == nil || blind.TTFTP99Secs == 0 {
			continue
		}
		verdict := Verdict{
			Target:   "Shared prompts: p99 TTFT at least 40% under " + policy.RoundRobin,
			Measured: fmt.Sprintf("%s: %s against %s", at, seconds(own.TTFTP99Secs), seconds(blind.TTFTP99Secs)),
			Source:   string(c.Spec.Mode), Met: own.TTFTP99Secs <= 0.6*blind.TTFTP99Secs+slack,
		}
		if own.Errors > blind.Errors { // a percentile of the answers flatters a policy that refuses the slow ones
			verdict.Met = false
			verdict.Measured += ", but with " + count(own.Errors, "failed request")
		}
		*v = append(*v, verdict)
	}
}

func (v *verdicts) replicasSaved(c *Case) {
	own, theirs := find(c.Rows, ours), find(c.Rows, policy.LeastRequest)
	if own == nil || theirs == nil {
		return
	}
	*v = append(*v, Verdict{
		Target: "Conversations: one replica in four saved against " + policy.LeastRequest, Stretch: true,
		Measured: fmt.Sprintf("%s at %s req/s: %s against %s", c.Label.Point, exact(own.Rate), own.replicasText(), theirs.replicasText()),
		Source:   string(c.Spec.Mode), Met: own.met() && (!theirs.met() || 4*own.Replicas <= 3*theirs.Replicas),
	})
}

// agreement compares each run over sockets with the same one in virtual time, where there is one.
func (v *verdicts) agreement(cases []*Case) {
	identity := func(c *Case, row *Row) string {
		spec := sweep.Spec{Case: c.Spec, Rate: row.Rate, Policy: row.Policy}
		spec.Mode = ""
		return fmt.Sprint(spec.Digest(), row.Seeds)
	}
	virtual := map[string]*Row{}
	for _, c := range cases {
		for _, row := range c.Rows {
			if c.Spec.Mode == sweep.Virtual {
				virtual[identity(c, row)] = row
			}
		}
	}
	for _, c := range cases {
		for _, live := range c.Rows {
			twin := virtual[identity(c, live)]
			if c.Spec.Mode != sweep.Live || twin == nil {
				continue
			}
			*v = append(*v, Verdict{
				Target: "Virtual time is within 10% of sockets on mean TTFT, and 2 points on hit rate",
				Measured: fmt.Sprintf("%s at %s req/s, %s: %s against %s, and %.3f against %.3f", c.Label.Point, exact(live.Rate),
					live.Policy, seconds(twin.TTFTMeanSecs), seconds(live.TTFTMeanSecs), twin.HitRate, live.HitRate),
				Source: "both",
				Met:    math.Abs(twin.TTFTMeanSecs-live.TTFTMeanSecs) <= 0.1*live.TTFTMeanSecs+slack && math.Abs(twin.HitRate-live.HitRate) <= 0.02+slack,
			})
		}
	}
}
