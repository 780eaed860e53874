package sweep

import (
	"context"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// A Fleet starts cold engines and a gateway with the policy, calls use once they serve, and stops them when it returns.
// The engines must report cached tokens in their usage, and tokenize as builtin:sim does. Those with Events must publish
// them to the gateway.
type Fleet func(ctx context.Context, policy string, seed uint64, engines []engine.Config, use func(gatewayURL string) error) error

// Measure does a run at a fixed rate over sockets.
func (f Fleet) Measure(ctx context.Context, run *Run) (Outcome, error) {
	var result *loadgen.Result
	err := f(ctx, run.Spec.Policy, run.Spec.Seed, run.engines(), func(gatewayURL string) (err error) {
		result, err = loadgen.Run(ctx, run.requests(), loadgen.Options{
			BaseURL: gatewayURL, WaitForAnswers: run.Spec.WaitForAnswers, Warmup: run.Spec.Warmup, SLO: run.slo,
		})
		return err
	})
	if err != nil {
		return Outcome{}, err
	}
	if result.Interrupted || ctx.Err() != nil { // a part of a run must never be saved as the whole
		return Outcome{}, context.Cause(ctx)
	}
	return run.outcome(result.Summary), nil
}
