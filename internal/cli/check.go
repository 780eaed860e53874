package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/checkup"
)

type checkOptions struct {
	file             string
	flags            config.Overrides
	live, noGenerate bool
}

func newCheckCommand() *cobra.Command {
	var o checkOptions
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
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.file, "config", "", "the YAML `file` to validate")
	cmd.Flags().BoolVar(&o.live, "live", false, "also examine the engines that the file lists")
	cmd.Flags().BoolVar(&o.noGenerate, "no-generate", false, "ask no engine to generate")
	cmd.Flags().StringVar(&o.flags.Tokenizer, "tokenizer", "", "the `tokenizer` that serve will be given, to compare with the engines' own")
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command, urls []string) error {
	if o.file == "" && len(urls) == 0 {
		return usagef("nothing to check: give a file with --config, or each engine's URL")
	}
	o.flags.URLs = urls
	cfg, _, warnings, err := loadConfig(o.file, o.flags)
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
	if o.file != "" {
		printValid(cmd.OutOrStdout(), o.file, cfg, len(warnings))
	}
	if !o.live && len(urls) == 0 {
		return nil
	}
	return o.examine(cmd, check)
}

func printValid(w io.Writer, file string, cfg *config.Config, warnings int) {
	engines := checkup.Counted(len(cfg.Replicas), "replica")
	if groups := len(cfg.Discovery.DNS); groups > 0 {
		engines += ", " + checkup.Counted(groups, "DNS group")
	}
	if groups := len(cfg.Discovery.Kubernetes); groups > 0 {
		engines += ", " + checkup.Counted(groups, "Kubernetes group")
	}
	fmt.Fprintf(w, "%s is valid: %s, %s configured, default policy %s, %s\n", file,
		engines, checkup.Counted(len(cfg.Models), "model"), cfg.Routing.DefaultPolicy, checkup.Counted(warnings, "warning"))
	for _, c := range cfg.Certificates() {
		fmt.Fprintf(w, "%s: %s is valid until %s\n", c.Key, c.Name, c.Expiry.UTC().Format(time.RFC3339))
	}
}

func (o *checkOptions) examine(cmd *cobra.Command, check *checkup.Checkup) error {
	var trialTimeout time.Duration
	if !o.noGenerate {
		trialTimeout = checkup.DefaultTrialTimeout
		fmt.Fprintln(cmd.ErrOrStderr(), "asking each engine for one token, at most twice; --no-generate leaves that out")
	}
	report, err := check.Engines(cmd.Context(), trialTimeout)
	if err != nil {
		return err
	}
	return report.Print(cmd.OutOrStdout())
}
