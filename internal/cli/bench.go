package cli

import "github.com/spf13/cobra"

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a server, or compare routing policies",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("name one of run, compare, sweep, report and convert")
		},
	}
	cmd.AddCommand(
		newBenchRunCommand(),
		newBenchCompareCommand(),
		newBenchSweepCommand(),
		newBenchReportCommand(),
		newBenchConvertCommand(),
	)
	return cmd
}
