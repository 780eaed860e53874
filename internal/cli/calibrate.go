package cli

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/calibrate"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

type calibrateOptions struct {
	calibrate.Options
	out, keyFile string
}

func newCalibrateCommand() *cobra.Command {
	var o calibrateOptions
	cmd := &cobra.Command{
		Use:   "calibrate --url URL [--out FILE]",
		Short: "Measure an idle engine, for the cost model and for plan",
		Long: "Calibrate sends an idle vLLM or SGLang engine some sixty prompts of known length, one at a time, and three\n" +
			"small batches. It fits the cost of prefill and decode to their times, and writes a file that 'plan --profile'\n" +
			"reads, with a cost_model block for the gateway's config.\n\n" +
			"Take the engine out of service first: a busy one is refused, and the prompts displace what it has cached.",
		Example: "  inferrail calibrate --url http://127.0.0.1:8000 --out h100.yaml\n" +
			"  inferrail plan --trace monday.jsonl --profile h100.yaml",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.URL, "url", "", "the base `URL` of one engine, not of a gateway")
	flags.StringVar(&o.out, "out", "", "write the result to this `file`, and print only its cost_model block")
	flags.StringVar(&o.keyFile, "api-key-file", "", "a `file` that holds the engine's --api-key")
	flags.IntVar(&o.MaxPromptTokens, "max-prompt-tokens", calibrate.DefaultMaxPromptTokens, "the longest prompt to send; a small or slow engine gets shorter ones")
	flags.IntVar(&o.Rounds, "rounds", calibrate.DefaultRounds, "how often each probe is repeated")
	flags.Uint64Var(&o.Seed, "seed", 0, "makes the prompts, which the engine must not have seen (default: a new one)")
	return cmd
}

func (o *calibrateOptions) run(cmd *cobra.Command) error {
	if err := o.prepare(cmd); err != nil {
		return err
	}
	defer o.HTTP.CloseIdleConnections()
	result, err := calibrate.Run(cmd.Context(), o.Options)
	if cmd.Context().Err() != nil {
		return errors.New("interrupted, and nothing was written")
	}
	if err != nil {
		return err
	}
	describeCalibration(cmd.ErrOrStderr(), result)
	if o.out == "" {
		_, err = io.WriteString(cmd.OutOrStdout(), result.YAML())
		return err
	}
	if err := os.WriteFile(o.out, []byte(result.YAML()), 0o666); err != nil {
		fmt.Fprint(cmd.OutOrStdout(), result.YAML())
		return fmt.Errorf("the result went to stdout instead of --out: %w", err)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %s, for 'inferrail plan --profile'. This block goes under routing in the gateway's config:\n", o.out)
	_, err = io.WriteString(cmd.OutOrStdout(), result.CostModel.YAML())
	return err
}

// prepare finds every mistake that it can before the engine is touched.
func (o *calibrateOptions) prepare(cmd *cobra.Command) (err error) {
	if o.URL, err = config.NormalizeURL(o.URL); err != nil {
		return usagef("--url: %w", err)
	}
	if o.MaxPromptTokens < calibrate.MinPromptTokens || o.MaxPromptTokens > calibrate.MaxPromptTokens {
		return usagef("--max-prompt-tokens must be from %d to %d", calibrate.MinPromptTokens, calibrate.MaxPromptTokens)
	}
	if o.Rounds < 1 || o.Rounds > calibrate.MaxRounds {
		return usagef("--rounds must be from 1 to %d", calibrate.MaxRounds)
	}
	if o.out != "" {
		if info, err := os.Stat(o.out); err == nil && info.IsDir() {
			return usagef("--out: %s is a folder, so add a file's name", o.out)
		}
		if info, err := os.Stat(filepath.Dir(o.out)); err != nil || !info.IsDir() {
			return usagef("--out: there is no folder %s", filepath.Dir(o.out))
		}
	}
	if err := refuseOverwrite(o.out, o.keyFile); err != nil {
		return err
	}
	if o.APIKey, err = readKeyFile(o.keyFile); err != nil {
		return err
	}
	if !cmd.Flags().Changed("seed") {
		o.Seed = uint64(rand.Uint32())
	}
	upstream := config.Default().Upstream
	o.HTTP = probe.NewHTTPClient(probe.Options{ConnectTimeout: 10 * time.Second, IdleTimeout: upstream.IdleTimeout})
	o.Progress = cmd.ErrOrStderr()
	return nil
}

func describeCalibration(w io.Writer, c *profile.Calibration) {
	cost, e, m := c.CostModel, c.Engine, c.Measurement
	fmt.Fprintf(w, "Prefill: %.4g µs a token, %.4g ns a pair of tokens, %.4g ms a prompt; within %.1f%% on a typical probe\n",
		cost.PrefillTokenSecs*1e6, cost.PrefillPairSecs*1e9, cost.PrefillFixedSecs*1e3, 100*m.FitError)
	fmt.Fprintf(w, "Decode:  %.4g ms a step, and %.4g ms for each further sequence\n", e.DecodeTokenSecs*1e3, e.DecodeSeqSecs*1e3)
	fmt.Fprintf(w, "Network: %.3g ms a request outside the engine's clock, left out of the fit\n", m.NetworkSecs*1e3)
	fmt.Fprintf(w, "Assumed, since the engine did not reveal them: %s\n", strings.Join(c.Assumed, ", "))
	for _, warning := range m.Warnings {
		fmt.Fprintln(w, "warning:", warning)
	}
}
