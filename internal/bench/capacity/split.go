package capacity

import (
	"context"
	"math"
	"slices"

	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// lavishSplit is how many times the first guess of a whole fleet each pool may be before a search gives up.
	lavishSplit = 8
	// tradeTries is how many larger decode pools in a row may fail to save a replica before a search ends.
	tradeTries = 2
)

// Split is an Answer for a fleet of two pools.
type Split struct {
	Answer
	Prefill, Decode int
}

func (q Question) withPools(prefill, decode int) Question {
	q.Fleet.Roles = slices.Concat(slices.Repeat([]fleet.Role{fleet.Prefill}, prefill), slices.Repeat([]fleet.Role{fleet.Decode}, decode))
	return q
}

// BestSplit divides two or more replicas into the pools that sustain the highest rate. It climbs from an even division,
// so it assumes that capacity has one peak.
func BestSplit(ctx context.Context, q Question, replicas int) (Split, error) {
	var best Split
	tried := map[int]bool{}
	improves := func(prefill int) (bool, error) {
		if prefill < 1 || prefill >= replicas || tried[prefill] {
			return false, nil
		}
		tried[prefill] = true
		answer, err := HighestRate(ctx, q.withPools(prefill, replicas-prefill), replicas)
		better := best.Prefill == 0 || (answer.Met && (!best.Met || answer.Rate > best.Rate))
		if better {
			best = Split{answer, prefill, replicas - prefill}
		}
		return better, err
	}
	_, err := improves((replicas + 1) / 2)
	for step := max(replicas/4, 1); step > 0 && err == nil; {
		var moved bool
		if moved, err = improves(best.Prefill + step); !moved && err == nil {
			moved, err = improves(best.Prefill - step)
		}
		if !moved {
			step /= 2
		}
	}
	return best, err
}

// FewestSplit finds the two pools that sustain a rate with the fewest replicas between them.
func FewestSplit(ctx context.Context, q Question, rate float64) (Split, error) {
	try := func(prefill, decode int, whole bool) (Split, error) {
		split := q.withPools(prefill, decode)
		answer, err := split.try(ctx, prefill+decode, rate, whole)
		return Split{answer, prefill, decode}, err
	}
	guess := int(min(math.Ceil(rate/q.replicaRate()), MaxReplicas/2))
	var best Split
	var err error
	for n, most := guess, min(lavishSplit*guess, MaxReplicas/2); !best.Met; n = min(2*n, most) {
		if best, err = try(n, n, n == most); err != nil || (!best.Met && n == most) {
			return best, err
		}
	}
	// The smallest decode pool may need more prefill replicas than one a little larger does.
	lavish := best.Prefill
	if best, err = shrink(best, lavish, func(n int) (Split, error) { return try(lavish, n, false) }); err != nil {
		return best, err
	}
	for decode, tries := best.Decode, 0; tries <= tradeTries && decode+1 < best.Replicas; decode++ {
		// Only a fleet smaller than the best is of interest.
		smaller, err := shrink(best, best.Replicas-decode, func(n int) (Split, error) { return try(n, decode, false) })
		if err != nil {
			return best, err
		}
		if tries++; smaller.Replicas < best.Replicas {
			best, tries = smaller, 1
		}
	}
	return best, nil
}

// shrink returns the run of the smallest size below limit that meets the SLO, or else best.
func shrink(best Split, limit int, try func(size int) (Split, error)) (Split, error) {
	for failing := 0; limit > failing+1; {
		size := (failing + limit) / 2
		switch split, err := try(size); {
		case err != nil:
			return best, err
		case split.Met:
			best, limit = split, size
		default:
			failing = size
		}
	}
	return best, nil
}
