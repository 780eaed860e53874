// Package capacity searches, in virtual time, for the highest request rate that a fleet sustains and for the smallest
// fleet that sustains a rate. It imports fleetsim, workload, measure and the two cores.
package capacity

import (
	"context"
	"errors"
	"math"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

const (
	// Attainment is the share of requests that must meet the SLO for a fleet to sustain a rate.
	Attainment = 0.9
	// MaxReplicas is the largest fleet that a search tries.
	MaxReplicas = 1024
	// Resolution is how far above the answer the lowest failing rate may be.
	Resolution = 1.01

	// A run of synthetic traffic lasts runSecs, within these counts of requests. That is long enough for a fleet
	// that falls behind by 1% to miss a limit of 2 s.
	runSecs                  = 300
	minRequests, maxRequests = 4000, 200_000
	// The turns of a conversation fare alike, so it takes more of them to average out: a thousand conversations' worth.
	minTurns = 16_000

	// More replicas cannot help a fleet that has under idleCrowd requests on each, nor one that has under lightCrowd and
	// gained less than minGain of attainment from its last doubling.
	idleCrowd, lightCrowd, minGain = 0.25, 2, 0.02

	// searchSpan is how far a search for a rate goes from its first guess, either way.
	searchSpan = 64
)

// Question is traffic, an engine and a policy.
type Question struct {
	Source *workload.Source
	Engine engine.Config
	Speeds []float64 // factors on the engine's speed, cycled over the replicas; nil is 1
	SLO    measure.SLO
	Policy string
	Seed   uint64
	// Fleet holds the clients' habits. Its engines, policy, seed and Watch are set by the search.
	Fleet fleetsim.Config
}

// Answer is the end of a search, and the run that it ended on.
type Answer struct {
	// Met is false if nothing that was tried sustains the traffic. Summary is then of the lowest rate or largest fleet tried.
	Met       bool
	Replicas  int
	Rate      float64
	Unbounded bool // even the highest rate tried was sustained, as happens with a short trace
	Summary   measure.Summary
}

// HighestRate finds the capacity of a fleet.
func HighestRate(ctx context.Context, q Question, replicas int) (Answer, error) {
	guess := q.replicaRate() * float64(replicas)
	best, failing := Answer{}, math.Inf(1)
	for rate := guess; ; {
		lowest := rate <= guess/searchSpan
		answer, err := q.try(ctx, replicas, rate, lowest)
		switch {
		case err != nil:
			return Answer{}, err
		case answer.Met:
			best = answer
		case lowest:
			return answer, nil
		default:
			failing = rate
		}
		switch {
		case !best.Met:
			rate /= 2
		case failing <= best.Rate*Resolution:
			return best, nil
		case !math.IsInf(failing, 1):
			rate = math.Sqrt(best.Rate * failing)
		case rate >= guess*searchSpan:
			best.Unbounded = true
			return best, nil
		default:
			rate *= 2
		}
	}
}

// FewestReplicas finds the smallest fleet that sustains a rate. For a trace, 0 is the rate it was recorded at.
func FewestReplicas(ctx context.Context, q Question, rate float64) (Answer, error) {
	if _, recorded, ok := q.Source.Recorded(); ok && rate == 0 {
		rate = recorded
	}
	best, failing, attained := Answer{}, 0, math.Inf(-1)
	guess := int(min(math.Ceil(rate/q.replicaRate()), MaxReplicas))
	for replicas := guess; ; {
		lavish := !best.Met && replicas >= min(2*guess, MaxReplicas)
		answer, err := q.try(ctx, replicas, rate, lavish)
		crowd, gain := rate*answer.Summary.E2E.MeanSecs/float64(replicas), answer.Summary.Attainment-attained
		if lavish {
			attained = answer.Summary.Attainment
		}
		switch {
		case err != nil:
			return Answer{}, err
		case answer.Met:
			best = answer
		case lavish && (replicas == MaxReplicas || crowd < idleCrowd || (crowd < lightCrowd && gain < minGain)):
			return answer, nil
		default:
			failing = replicas
		}
		switch {
		case !best.Met:
			replicas = min(2*replicas, MaxReplicas)
		case best.Replicas == failing+1:
			return best, nil
		default:
			replicas = (failing + best.Replicas) / 2
		}
	}
}

// replicaRate guesses the rate that one replica sustains: that at which it is busy with prompts that are half cached.
func (q *Question) replicaRate() float64 {
	requests := q.Source.Generate(1, 500, q.Seed)
	latency, secs := fleetsim.Engines(q.Engine, 1, q.Speeds)[0].Latency, 0.0
	for i := range requests {
		tokens := requests[i].PromptTokens()
		secs += latency.Prefill(tokens-tokens/2, tokens/2).Seconds() + latency.DecodeSeq.Seconds()*float64(requests[i].Output.Tokens)
	}
	return float64(len(requests)) / max(secs, 1e-3)
}

// try runs one fleet at one rate. Unless the whole run is wanted, it stops as soon as too many requests have missed.
func (q *Question) try(ctx context.Context, replicas int, rate float64, whole bool) (Answer, error) {
	count := int(min(max(rate*runSecs, minRequests), maxRequests))
	if _, _, ok := q.Source.Recorded(); ok {
		count = 0
	} else if q.Source.Conversational() {
		count = max(count, minTurns)
	}
	requests := q.Source.Generate(rate, count, q.Seed)
	warmup := measure.WarmupCount(len(requests), measure.DefaultWarmup)
	spare := int(math.Round(float64(len(requests)-warmup)*(1-Attainment)*1e6) / 1e6)

	config := q.Fleet
	config.Engines, config.Policy, config.Seed = fleetsim.Engines(q.Engine, replicas, q.Speeds), q.Policy, q.Seed
	config.Watch = func(request int, sample *measure.Sample) bool {
		if request >= warmup && !sample.Meets(q.SLO) {
			spare--
		}
		return spare >= 0 || whole
	}
	answer := Answer{Replicas: replicas, Rate: rate}
	result, err := fleetsim.Run(ctx, config, requests)
	if errors.Is(err, fleetsim.ErrStopped) {
		return answer, nil
	} else if err != nil {
		return Answer{}, err
	}
	answer.Met, answer.Summary = spare >= 0, measure.Summarize(result.Samples[warmup:], q.SLO)
	return answer, nil
}
