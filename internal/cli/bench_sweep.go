package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/sweep"
)

type sweepOptions struct {
	sweepRunFlags
	traces   string
	policies []string
	list     bool
}

func newBenchSweepCommand() *cobra.Command {
	var o sweepOptions
	cmd := &cobra.Command{
		Use:   "sweep FILE",
		Short: "Run the benchmark matrix of a TOML file",
		Long: "Run every policy at every point of a sweep file, on simulated engines. Each run is saved as it ends, and the\n" +
			"same command again does only the runs that are missing. docs/sweeps.md describes the file.",
		Example: "  inferrail bench sweep bench/sweeps/knee.toml\n" +
			"  inferrail bench sweep bench/sweeps/knee.toml --policy fleet_cost --redo\n" +
			"  inferrail bench report results --out report",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.out, "out", "", "the `folder` for results (default: results/NAME, for NAME.toml)")
	flags.StringVar(&o.traces, "traces", "", "the `folder` that trace and ShareGPT paths start at (default: the file's)")
	flags.StringSliceVar(&o.policies, "policy", nil, "run only these `names` of the file's policies")
	flags.BoolVar(&o.list, "list", false, "check the file and print its runs, without doing them")
	o.register(cmd)
	return cmd
}

func (o *sweepOptions) run(cmd *cobra.Command, path string) error {
	if err := o.check(); err != nil {
		return err
	}
	s, err := sweep.Load(path, o.traces, o.mode())
	if err != nil {
		return err
	}
	all, err := s.Plan(o.mode())
	if err != nil {
		return err
	}
	runs := all
	if len(o.policies) > 0 {
		runs = slices.DeleteFunc(slices.Clone(all), func(r sweep.Run) bool { return !slices.Contains(o.policies, r.Spec.Policy) })
	}
	for _, name := range o.policies {
		if !slices.ContainsFunc(runs, func(r sweep.Run) bool { return r.Spec.Policy == name }) {
			return usagef("--policy: no point of %s has the policy %q", path, name)
		}
	}
	if o.list {
		for i := range runs {
			fmt.Fprintf(cmd.OutOrStdout(), "%s  %v\n", runs[i].Spec.Digest(), &runs[i])
		}
		return nil
	}

	if o.out == "" {
		o.out = filepath.Join("results", strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	}
	store, err := sweep.OpenStore(o.out)
	if err != nil {
		return err
	}
	_, reused, err := o.execute(cmd, store, runs)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Results are in %s: %d new, %d kept from before.\n", o.out, len(runs)-reused, reused)
	strays, err := store.Strays(all)
	if len(strays) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s also holds JSON files that this sweep does not ask for (%d, such as %s). A report of the folder includes them.\n",
			o.out, len(strays), strays[0])
	}
	return err
}
