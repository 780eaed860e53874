package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
)

func newCheckCommand() *cobra.Command {
	var file string
	var live bool
	cmd := &cobra.Command{
		Use:   "check [--config FILE] [--live] [URL...]",
		Short: "Validate a config, and examine the engines",
		Long: "Check validates a config file and loads the tokenizers that it names, opening no connection.\n\n" +
			"With engine URLs or --live it also reads each engine's /health, /v1/models and /metrics, and says how to\n" +
			"fix what it finds. It never asks an engine to generate. The exit status is 1 if the config is invalid or\n" +
			"an engine is unusable; warnings do not change it.",
		Example: "  inferrail check --config inferrail.yaml\n" +
			"  inferrail check --config inferrail.yaml --live\n" +
			"  inferrail check http://a:8000 http://b:8000",
		RunE: func(cmd *cobra.Command, urls []string) error {
			if file == "" && len(urls) == 0 {
				return usagef("nothing to check: give a file with --config, or each engine's URL")
			}
			cfg, warnings, err := loadConfig(file, config.Overrides{URLs: urls})
			if err == nil {
				warnings = append(warnings, checkTokenizers(cfg)...)
			}
			for _, warning := range warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			if err != nil {
				return err
			}
			if file != "" {
				fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s configured, default policy %s, %s\n", file,
					counted(len(cfg.Replicas), "replica"), counted(len(cfg.Models), "model"),
					cfg.Routing.DefaultPolicy, counted(len(warnings), "warning"))
			}
			if !live && len(urls) == 0 {
				return nil
			}
			return checkEngines(cmd.Context(), cmd.OutOrStdout(), cfg)
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "the YAML `file` to validate")
	cmd.Flags().BoolVar(&live, "live", false, "also examine the engines that the file lists")
	return cmd
}

// checkTokenizers returns a warning for each configured tokenizer that does not load.
func checkTokenizers(cfg *config.Config) []string {
	// A load can take a second, and the models of a fleet often share one tokenizer.
	tried := map[[4]string]error{}
	var warnings []string
	try := func(path string, m config.Model) {
		spec := cmp.Or(m.Tokenizer, cfg.Tokenizer.Default)
		if spec == "" || spec == prompt.Text {
			return
		}
		key := [4]string{spec, m.ChatTemplate, m.ChatTemplateContentFormat, string(m.ChatTemplateKwargs)}
		err, seen := tried[key]
		if !seen {
			_, err = prompt.Load(spec, prompt.Options{
				ChatTemplate:   m.ChatTemplate,
				ContentFormat:  m.ChatTemplateContentFormat,
				TemplateKwargs: m.ChatTemplateKwargs,
			})
			tried[key] = err
		}
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: the tokenizer does not load, so requests will be routed on "+
				"their content: %v", path, err))
		}
	}
	try("tokenizer.default", config.Model{ChatTemplateContentFormat: "auto"})
	for _, m := range cfg.Models {
		try(fmt.Sprintf("model %q", m.Name), m)
	}
	return warnings
}

// counted gives "1 model" or "2 models".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
