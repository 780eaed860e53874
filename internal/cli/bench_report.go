package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/report"
)

func newBenchReportCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "report DIR...",
		Short: "Turn result files into verdicts, tables and charts",
		Long: "Read the results of sweep, compare and run, in files or in folders at any depth, and write report.md, its charts\n" +
			"and summary.json. The same results always give the same bytes.",
		Example: "  inferrail bench report results --out report",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			r, skipped, err := report.Read(paths...)
			for _, path := range skipped {
				fmt.Fprintf(cmd.ErrOrStderr(), "Skipped %s, which is not a result.\n", report.Flat(path))
			}
			if err != nil {
				return err
			}
			if err := r.Write(out); err != nil {
				return err
			}
			for _, v := range r.Verdicts {
				fmt.Fprintf(cmd.OutOrStdout(), "%-6s  %s\n        %s\n", v.Word(), v.Goal(), report.Flat(v.Measured))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s\n", filepath.Join(out, "report.md"))
			return nil
		},
	}
	cmd.Flags().StringVar(&out, "out", "report", "the `folder` to write to")
	return cmd
}
