package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/report"
	"github.com/inferrail/inferrail/internal/bench/sweep"
	"github.com/inferrail/inferrail/internal/router/policy"
)

type compareOptions struct {
	sweepRunFlags
	traffic  trafficFlags
	point    sweep.Point
	replicas int
	seeds    []uint
}

func newBenchCompareCommand() *cobra.Command {
	o := compareOptions{point: sweep.DefaultPoint()}
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Compare policies on the same traffic",
		Long: "Send the same requests through each policy to a cold fleet of simulated engines, and print what became of them.\n" +
			"It runs in virtual time unless --live is given.",
		Example: "  inferrail bench compare --workload W1 --rate 6\n" +
			"  inferrail bench compare --trace mine.jsonl --profile large --replicas 8 --policy fleet_cost,dynamo_kv",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags, p := cmd.Flags(), &o.point
	flags.SortFlags = false
	o.traffic.register(cmd)
	flags.Float64SliceVar(&p.Rates, "rate", nil, "`requests` a second, or several rates with commas (default: a trace's own)")
	flags.IntVar(&o.replicas, "replicas", 3, "engines in the fleet")
	flags.StringSliceVar(&p.Policies, "policy", []string{policy.FleetCost, policy.CostModel, policy.LeastRequest, policy.RoundRobin},
		"`names` from "+strings.Join(policy.AllNames(), ", "))
	flags.UintSliceVar(&o.seeds, "seed", []uint{1}, "`seeds` to average over")
	flags.IntVar(&p.Requests, "requests", 0, "requests in each run (default: a whole trace, or 1000)")
	flags.Float64Var(&p.Warmup, "warmup", p.Warmup, "the `share` of requests that is not measured")
	flags.StringVar(&p.Profile, "profile", p.Profile, "the `engine`: small, large, or a file that calibrate wrote")
	flags.DurationVar(&p.SLO.TTFT, "slo-ttft", 0, "the longest good wait for a first token (default: the profile's)")
	flags.DurationVar(&p.SLO.TPOT, "slo-tpot", 0, "the longest good mean time for each further token (default: the profile's)")
	flags.Float64SliceVar(&p.Speeds, "speeds", nil, "`factors` on the engines' speed: one for all, or one each")
	flags.BoolVar(&p.EngineCurve, "engine-curve", false, "give the engines step times that do not follow the router's formula")
	flags.Float64Var(&p.NonStreamed, "non-streamed", 0, "the `share` of requests that is not streamed")
	flags.BoolVar(&p.WaitForAnswers, "wait-for-answers", false, "send a conversation's next turn after its last answer, not on schedule")
	registerCacheFlags(cmd, &p.Caches)
	flags.StringVar(&o.out, "out", "", "a `folder` to save results in, for bench report")
	o.register(cmd)
	flags.Lookup("rate").DefValue, flags.Lookup("speeds").DefValue = "", "" // or help shows "(default [])"
	return cmd
}

func (o *compareOptions) run(cmd *cobra.Command) error {
	if err := o.check(); err != nil {
		return err
	}
	p := o.point
	p.Traffic, p.Replicas, p.Seeds, p.Where = o.traffic.spec, []int{o.replicas}, nil, compareFlagFor
	for _, seed := range o.seeds {
		p.Seeds = append(p.Seeds, uint64(seed))
	}
	if problems := p.Check(o.mode()); len(problems) > 0 {
		return usagef("%w", problems)
	}
	runs, err := (&sweep.Sweep{Title: "Comparison", Points: []sweep.Point{p}}).Plan(o.mode())
	if err != nil {
		return err
	}
	var store *sweep.Store
	if o.out != "" {
		if store, err = sweep.OpenStore(o.out); err != nil {
			return err
		}
	}
	results, _, err := o.execute(cmd, store, runs)
	if err != nil {
		return err
	}
	return report.New(results, nil).PrintRates(cmd.OutOrStdout())
}

// compareFlagFor names the flag that stands for a key of a sweep file.
func compareFlagFor(key string) string {
	switch key {
	case "policies":
		return "--policy"
	case "rates", "seeds":
		return "--" + strings.TrimSuffix(key, "s")
	case "block_size":
		return "--trace-block-size"
	case "point":
		return "this comparison"
	}
	return "--" + strings.ReplaceAll(key, "_", "-")
}
