package sweep

import (
	"context"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
)

// Simulate does a run in virtual time. Equal specifications give equal outcomes.
func Simulate(ctx context.Context, run *Run) (Outcome, error) {
	spec := &run.Spec
	fleet := fleetsim.Config{NonStreamed: spec.NonStreamed, WaitForAnswers: spec.WaitForAnswers, Curve: spec.EngineCurve}
	if spec.Search == NoSearch {
		fleet.Engines, fleet.Policy, fleet.Seed = run.engines(), spec.Policy, spec.Seed
		result, err := fleetsim.Run(ctx, fleet, run.requests())
		if err != nil {
			return Outcome{}, err
		}
		return run.outcome(measure.Summarize(measure.Warm(result.Samples, spec.Warmup), run.slo)), nil
	}

	q := capacity.Question{
		Source: run.source, Engine: run.engine, Speeds: spec.Speeds, SLO: run.slo,
		Policy: spec.Policy, Seed: spec.Seed, Fleet: fleet,
	}
	var (
		a   capacity.Answer
		err error
	)
	if spec.Search == CapacitySearch {
		a, err = capacity.HighestRate(ctx, q, spec.Replicas)
	} else {
		a, err = capacity.FewestReplicas(ctx, q, spec.Rate)
	}
	return Outcome{Met: a.Met, Unbounded: a.Unbounded, Rate: Round(a.Rate), Replicas: a.Replicas, Figures: run.figures(a.Summary)}, err
}

// requests do not depend on the policy or the mode.
func (r *Run) requests() []workload.Request {
	return r.source.Generate(r.Spec.Rate, r.Spec.Requests, r.Spec.Seed)
}

func (r *Run) engines() []engine.Config {
	return fleetsim.Engines(r.engine, r.Spec.Replicas, r.Spec.Speeds)
}

// outcome is that of a run at a fixed rate.
func (r *Run) outcome(s measure.Summary) Outcome {
	return Outcome{Met: s.Attainment >= capacity.Attainment, Rate: r.Spec.Rate, Replicas: r.Spec.Replicas, Figures: r.figures(s)}
}

func (r *Run) figures(s measure.Summary) Figures {
	f := FiguresOf(s)
	if r.Spec.Index != "" && s.Prediction != nil {
		f.PredictedExactly = Round(s.Prediction.Exact)
	}
	return f
}
