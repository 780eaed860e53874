package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/checkup"
)

func newCheckCommand() *cobra.Command {
	var (
		file             string
		live, noGenerate bool
		flags            config.Overrides
	)
	cmd := &cobra.Command{
		Use:   "check [--config FILE] [--live] [URL...]",
		Short: "Validate a config, and examine the engines",
		Long: `Check validates a config file and loads the tokenizers that it names, opening no connection.

With engine URLs or --live it also examines each engine, compares them, and names the flag or key that fixes
each problem. To see usage details and the prompt's tokens, it asks each engine for one token, at most twice.

The exit status is 1 if the config is invalid or an engine is unusable; warnings do not change it.`,
		Example: "  inferrail check --config inferrail.yaml\n" +
			"  inferrail check --config inferrail.yaml --live\n" +
			"  inferrail check http://a:8000 http://b:8000",
		RunE: func(cmd *cobra.Command, urls []string) error {
			if flags.URLs = urls; file == "" && len(urls) == 0 {
				return usagef("nothing to check: give a file with --config, or each engine's URL")
			}
			cfg, warnings, err := loadConfig(file, flags)
			check := checkup.New(cfg)
			if err == nil {
				warnings = slices.Concat(warnings, check.Tokenizers(), check.Roles())
			}
			for _, warning := range warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			if err != nil {
				return err
			}
			if file != "" {
				engines := checkup.Counted(len(cfg.Replicas), "replica")
				if groups := len(cfg.Discovery.DNS); groups > 0 {
					engines += ", " + checkup.Counted(groups, "DNS group")
				}
				if groups := len(cfg.Discovery.Kubernetes); groups > 0 {
					engines += ", " + checkup.Counted(groups, "Kubernetes group")
				}
				fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s configured, default policy %s, %s\n", file,
					engines, checkup.Counted(len(cfg.Models), "model"), cfg.Routing.DefaultPolicy, checkup.Counted(len(warnings), "warning"))
				for _, c := range cfg.Certificates() {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: %s is valid until %s\n", c.Key, c.Name, c.Expiry.UTC().Format(time.RFC3339))
				}
			}
			if !live && len(urls) == 0 {
				return nil
			}
			trialTimeout := checkup.DefaultTrialTimeout
			if noGenerate {
				trialTimeout = 0
			} else {
				fmt.Fprintln(cmd.ErrOrStderr(), "asking each engine for one token, at most twice; --no-generate leaves that out")
			}
			report, err := check.Engines(cmd.Context(), trialTimeout)
			if err != nil {
				return err
			}
			return report.Print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "the YAML `file` to validate")
	cmd.Flags().BoolVar(&live, "live", false, "also examine the engines that the file lists")
	cmd.Flags().BoolVar(&noGenerate, "no-generate", false, "ask no engine to generate")
	cmd.Flags().StringVar(&flags.Tokenizer, "tokenizer", "", "the `tokenizer` that serve will be given, to compare with the engines' own")
	return cmd
}
