package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/workload"
)

// trafficFlags are the flags that choose a workload, a trace or a ShareGPT file, and how its requests arrive.
type trafficFlags struct{ spec workload.Spec }

func (t *trafficFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&t.spec.Workload, "workload", "", "synthetic traffic, by `name`: "+strings.Join(workload.Names(), ", "))
	flags.StringVar(&t.spec.Trace, "trace", "", "a Mooncake-format trace `file`, gzipped or not")
	flags.IntVar(&t.spec.BlockSize, "trace-block-size", 0, "`tokens` behind each of the trace's hash_ids (default: its block_size, or 512)")
	flags.StringVar(&t.spec.ShareGPT, "sharegpt", "", "a ShareGPT `file`, whose conversations are replayed as w2's")
	flags.StringVar(&t.spec.Arrivals, "arrivals", "", "poisson or gamma (default: poisson, but gamma for w8)")
	flags.Float64Var(&t.spec.CV, "cv", 0, "burstiness of gamma arrivals, as the gaps' coefficient of variation (default 4)")
	flags.StringVar(&t.spec.Ramp, "ramp", "", "diurnal, to swing the rate 50% about its mean, or none (default: none, but diurnal for w8)")

	// Registering fails only for a flag that does not exist.
	for name, values := range map[string][]string{
		"workload": workload.Names(), "arrivals": {"poisson", "gamma"}, "ramp": {"diurnal", "none"},
	} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
}

// load tells flags that make no sense, which are bad usage, from a file that cannot be read.
func (t *trafficFlags) load() (*workload.Source, error) {
	if err := t.spec.Validate(); err != nil {
		return nil, usagef("%w", err)
	}
	return workload.Load(t.spec)
}
