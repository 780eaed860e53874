package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/telemetry/shadow"
)

func newReplayShadowCommand() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "replay-shadow LOG",
		Short: "Derive every pick in a shadow log again",
		Long: "Replay-shadow rebuilds the shadow policies from the file that observability.shadow_log names, shows them its\n" +
			"requests in order, and compares their picks with the logged ones. It fails at the first line that is wrong.\n\n" +
			"A gateway drops lines when its disk is behind, so missing lines are reported, and fail only with --strict.\n" +
			"A LOG of - is the standard input.",
		Example: "  inferrail replay-shadow shadow.jsonl\n" +
			"  cat shadow.jsonl.1 shadow.jsonl | inferrail replay-shadow --strict -",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, log := "the standard input", cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				name, log = args[0], file
			}
			r, err := shadow.Replay(cmd.Context(), log)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			} else if r.Decisions == 0 {
				return fmt.Errorf("%s holds no decision: a gateway logs them once routing.shadow names a policy and requests arrive", name)
			}
			printReplayed(cmd.OutOrStdout(), r)
			if r.Derived == 0 {
				return fmt.Errorf("%s: no pick could be checked: put the file that it was rotated from before it", name)
			} else if strict && (r.FirstBreak > 0 || r.Unchecked > 0) {
				return fmt.Errorf("%s: not all of the log could be checked, and --strict asks for that", name)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail also if a line is missing or cut short, or a pick cannot be checked")
	return cmd
}

func printReplayed(w io.Writer, r shadow.Replayed) {
	fmt.Fprintf(w, "gateway runs     %d\ndecisions        %d\npicks derived    %d of %d\n", r.Runs, r.Decisions, r.Derived, r.Derived+r.Unchecked)
	if r.Unchecked > 0 {
		fmt.Fprintf(w, "picks unchecked  %d, which depend on lines that are not there\n", r.Unchecked)
	}
	if r.FirstBreak > 0 {
		fmt.Fprintf(w, "lines missing    %d\nlines cut short  %d\nfirst break      at line %d\n", r.Missing, r.Cut, r.FirstBreak)
	}
}
