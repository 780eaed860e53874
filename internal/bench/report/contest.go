package report

import (
	"cmp"
	"fmt"
	"math"
)

// reach orders the ways that a capacity search ends.
type reach int

const (
	noRate reach = iota
	aRate
	everyRate
)

func (r *Row) reach() reach {
	switch {
	case !r.met():
		return noRate
	case r.Unbounded:
		return everyRate
	}
	return aRate
}

// A contest sets the default policy's capacity against another's in one case.
type contest struct {
	*Case
	ours, theirs *Row
}

// bestOther stands for whichever other policy has the highest capacity in each case.
const bestOther = ""

// contests skips the cases that lack either side.
func contests(cases []*Case, other string) []contest {
	var list []contest
	for _, c := range cases {
		theirs := find(c.Rows, other)
		if other == bestOther {
			theirs = best(c.Rows, func(a, b *Row) int {
				return cmp.Or(cmp.Compare(a.reach(), b.reach()), cmp.Compare(a.Capacity, b.Capacity))
			})
		}
		if own := find(c.Rows, ours); own != nil && theirs != nil {
			list = append(list, contest{c, own, theirs})
		}
	}
	return list
}

// best returns the greatest row that is not the default policy's, or nil.
func best(rows []*Row, compare func(a, b *Row) int) *Row {
	var top *Row
	for _, row := range rows {
		if row.Policy != ours && (top == nil || compare(row, top) > 0) {
			top = row
		}
	}
	return top
}

// ratio exists only where both searches ended on a rate.
func (c contest) ratio() (float64, bool) {
	if c.ours.reach() != aRate || c.theirs.reach() != aRate {
		return 0, false
	}
	return c.ours.Capacity / c.theirs.Capacity, true
}

// forfeit is a loss that has no ratio.
func (c contest) forfeit() bool { return c.ours.reach() < c.theirs.reach() }

func (c contest) String() string {
	if ratio, ok := c.ratio(); ok {
		return fmt.Sprintf("%s: %s times %s", c.Label.Point, times(ratio), c.theirs.Policy)
	}
	return fmt.Sprintf("%s: %s, against %s for %s", c.Label.Point, c.ours.capacityText(), c.theirs.capacityText(), c.theirs.Policy)
}

// A tally sums up contests.
type tally struct {
	ratios   int
	mean     float64 // geometric
	lowest   float64
	worst    contest
	forfeits []contest
	noRatio  int // forfeits included
}

func tallyOf(list []contest) tally {
	t, logs := tally{lowest: math.Inf(1)}, 0.0
	for _, c := range list {
		ratio, ok := c.ratio()
		if !ok {
			if t.noRatio++; c.forfeit() {
				t.forfeits = append(t.forfeits, c)
			}
			continue
		}
		t.ratios, logs = t.ratios+1, logs+math.Log(ratio)
		if ratio < t.lowest {
			t.lowest, t.worst = ratio, c
		}
	}
	if t.ratios > 0 {
		t.mean = math.Exp(logs / float64(t.ratios))
	}
	return t
}
