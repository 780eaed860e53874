package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/plan"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

type planOptions struct {
	traffic  trafficFlags
	question plan.Question
	profile  string
	caches   profile.Caches
	slo      measure.SLO
	transfer engine.Transfer
	json     bool
}

func newPlanCommand() *cobra.Command {
	o := planOptions{transfer: engine.DefaultTransfer()}
	cmd := &cobra.Command{
		Use:   "plan (--trace FILE | --workload NAME) [--replicas N] [--rate R]",
		Short: "Simulate how many replicas your traffic needs under each policy",
		Long: "Plan runs the gateway's own router against simulated engines, in virtual time. It needs no GPU.\n\n" +
			"Without --replicas it finds the fewest replicas with which each policy carries the traffic: a trace at its\n" +
			"recorded rate, or at --rate. With --replicas it finds the highest rate that each sustains. Traffic is\n" +
			"carried when 90% of its requests meet the SLO.",
		Example: "  inferrail plan --workload w1 --rate 40\n" +
			"  inferrail plan --trace monday.jsonl.gz --profile h100.yaml --slo-ttft 3s\n" +
			"  inferrail plan --trace monday.jsonl.gz --replicas 8 --policy least_request,cost_model,fleet_cost --json",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags, q := cmd.Flags(), &o.question
	flags.SortFlags = false
	o.traffic.register(cmd)
	flags.StringVar(&o.profile, "profile", "", "the `engine`: "+strings.Join(profile.Presets(), ", ")+", or a file from calibrate (default: large for a trace, else small)")
	flags.IntVar(&q.Replicas, "replicas", 0, "find the capacity of this many replicas")
	flags.Float64Var(&q.Rate, "rate", 0, "requests a second to carry (default: a trace's own)")
	flags.StringSliceVar(&q.Policies, "policy", []string{plan.Baseline, policy.FleetCost}, "`names` with commas: "+strings.Join(policy.AllNames(), ", "))
	flags.DurationVar(&o.slo.TTFT, "slo-ttft", 0, "the longest wait for a first token (default: 5s for the large profile, else 2s)")
	flags.DurationVar(&o.slo.TPOT, "slo-tpot", 0, "the longest mean time for each later token (default 100ms)")
	registerCacheFlags(cmd, &o.caches)
	flags.BoolVar(&q.Split, "split", false, "also size separate prefill and decode pools, and say whether they do better")
	flags.DurationVar(&o.transfer.Token, "transfer-token", o.transfer.Token, "with --split, the time to move one token's KV between replicas")
	flags.Uint64Var(&q.Seed, "seed", 1, "makes the arrivals and breaks ties; equal seeds give equal answers")
	flags.BoolVar(&o.json, "json", false, "print JSON in place of the table")
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("policy", cobra.FixedCompletions(policy.AllNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (o *planOptions) run(cmd *cobra.Command) error {
	if err := cmp.Or(o.checkNumbers(cmd), o.checkPolicies()); err != nil {
		return err
	}
	ctx := cmd.Context()
	var report *plan.Report
	err := o.load(ctx)
	if err == nil {
		report, err = plan.Run(ctx, o.question, cmd.ErrOrStderr())
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted before there was an answer")
	case err != nil:
		return err
	case o.json:
		return report.WriteJSON(cmd.OutOrStdout())
	}
	return report.WriteText(cmd.OutOrStdout())
}

func (o *planOptions) checkNumbers(cmd *cobra.Command) error {
	const maxSLO = time.Hour
	q, given := &o.question, cmd.Flags().Changed
	if err := o.traffic.spec.Validate(); err != nil {
		return usagef("%w", err)
	}
	if key, err := o.caches.Check(); err != nil {
		return usagef("%s: %w", compareFlagFor(key), err)
	}
	switch {
	case given("replicas") && (q.Replicas < 1 || q.Replicas > capacity.MaxReplicas):
		return usagef("--replicas must be from 1 to %d", capacity.MaxReplicas)
	case given("rate") && (q.Rate == 0 || workload.CheckRun(q.Rate, 0) != nil):
		return usagef("--rate must be from %v to %v requests a second", workload.MinRate, workload.MaxRate)
	case given("slo-ttft") && (o.slo.TTFT <= 0 || o.slo.TTFT > maxSLO):
		return usagef("--slo-ttft must be above 0 and at most an hour, such as 2s")
	case given("slo-tpot") && (o.slo.TPOT <= 0 || o.slo.TPOT > maxSLO):
		return usagef("--slo-tpot must be above 0 and at most an hour, such as 100ms")
	case q.Split && q.Replicas == 1:
		return usagef("--split needs a replica for each pool: give --replicas 2 or more")
	case given("transfer-token") && !q.Split:
		return usagef("--transfer-token is the cost of a split: add --split")
	case o.transfer.Token < 0 || o.transfer.Token > time.Second:
		return usagef("--transfer-token must be from 0 to 1s, such as 5us")
	case o.traffic.spec.Trace == "" && q.Replicas == 0 && q.Rate == 0:
		return usagef("a workload has no rate of its own: add --rate to size a fleet, or --replicas to find its capacity")
	}
	return nil
}

// checkPolicies also drops repeats, and the spaces and empty names that a typed list has.
func (o *planOptions) checkPolicies() error {
	var names []string
	for _, name := range o.question.Policies {
		switch name = strings.TrimSpace(name); {
		case name == "" || slices.Contains(names, name):
		case slices.Contains(policy.AllNames(), name):
			names = append(names, name)
		default:
			return usagef("--policy: there is no policy %q; choose from %s", name, strings.Join(policy.AllNames(), ", "))
		}
	}
	if o.question.Policies = names; len(names) == 0 {
		return usagef("--policy names no policy; choose from %s", strings.Join(policy.AllNames(), ", "))
	}
	return nil
}

// load completes the question from its files.
func (o *planOptions) load(ctx context.Context) (err error) {
	q, preset := &o.question, profile.Small
	if o.traffic.spec.Trace != "" {
		preset = profile.Large
	}
	if q.Profile, err = profile.Load(cmp.Or(o.profile, preset)); err != nil {
		return err
	}
	if key, err := o.caches.AddTo(&q.Profile.Engine); err != nil {
		return usagef("%s: %w", compareFlagFor(key), err)
	}
	q.Profile.Engine.Transfer = o.transfer
	slo := &q.Profile.SLO
	slo.TTFT, slo.TPOT = cmp.Or(o.slo.TTFT, slo.TTFT), cmp.Or(o.slo.TPOT, slo.TPOT)

	// Reading a long trace cannot be cancelled, so an interrupt leaves it behind.
	loaded := make(chan error, 1)
	go func() {
		var err error
		q.Source, err = o.traffic.load()
		loaded <- err
	}()
	select {
	case err = <-loaded:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
