package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/sweep"
)

// How far behind the best other rule a run at a fixed rate must be to count as a loss.
const (
	goodputMargin = 0.03
	latencyMargin = 0.10
)

// losses says, in a phrase each, how the default policy trails the best other rule in a case.
func (c *Case) losses() []string {
	switch c.Spec.Search {
	case sweep.CapacitySearch:
		for _, contest := range contests([]*Case{c}, bestOther) {
			text := fmt.Sprintf("capacity of %s against %s for %s", contest.ours.capacityText(), contest.theirs.capacityText(), contest.theirs.Policy)
			if ratio, ok := contest.ratio(); ok && ratio < 1 {
				return []string{fmt.Sprintf("%s, or %s times", text, times(ratio))}
			} else if contest.forfeit() {
				return []string{text}
			}
		}
		return nil
	case sweep.ReplicasSearch:
		own := find(c.Rows, ours)
		theirs := best(c.Rows, func(a, b *Row) int {
			return cmp.Or(cmp.Compare(a.reach(), b.reach()), cmp.Compare(b.Replicas, a.Replicas))
		})
		if own != nil && theirs != nil && theirs.met() && (!own.met() || own.Replicas > theirs.Replicas) {
			return []string{fmt.Sprintf("replicas for %s req/s: %s against %s for %s", exact(own.Rate), own.replicasText(), theirs.replicasText(), theirs.Policy)}
		}
		return nil
	}

	var losses []string
	goodput := func(own, other *Row) float64 {
		if other.GoodputRPS == 0 {
			return 0
		}
		return 1 - own.GoodputRPS/other.GoodputRPS
	}
	if rates, own, theirs := c.trailing(goodput, goodputMargin); own != nil {
		losses = append(losses, fmt.Sprintf("lower goodput at %s req/s; at %s, %s against %s for %s",
			rates, exact(own.Rate), number(own.GoodputRPS), number(theirs.GoodputRPS), theirs.Policy))
	}
	latency := func(own, other *Row) float64 {
		if !other.met() || other.TTFTP99Secs == 0 {
			return 0
		}
		return own.TTFTP99Secs/other.TTFTP99Secs - 1
	}
	if rates, own, theirs := c.trailing(latency, latencyMargin); own != nil {
		losses = append(losses, fmt.Sprintf("higher p99 TTFT at %s req/s; at %s, %s against %s for %s",
			rates, exact(own.Rate), seconds(own.TTFTP99Secs), seconds(theirs.TTFTP99Secs), theirs.Policy))
	}
	return losses
}

// trailing lists the rates at which the gap to some other rule passes the margin, and returns the pair with the widest.
func (c *Case) trailing(gap func(own, other *Row) float64, margin float64) (rates string, worst, against *Row) {
	var list []string
	for _, rows := range c.byRate() {
		own := find(rows, ours)
		if own == nil {
			continue
		}
		theirs := best(rows, func(a, b *Row) int { return cmp.Compare(gap(own, a), gap(own, b)) })
		if theirs == nil || gap(own, theirs) <= margin {
			continue
		}
		if list = append(list, exact(own.Rate)); worst == nil || gap(own, theirs) > gap(worst, against) {
			worst, against = own, theirs
		}
	}
	return strings.Join(list, ", "), worst, against
}
