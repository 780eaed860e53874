package cli

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/workload"
)

func newBenchConvertCommand() *cobra.Command {
	conversion, out := workload.DefaultConversion(), ""
	cmd := &cobra.Command{
		Use:   "convert RECORDINGS...",
		Short: "Turn recordings of coding agents into a trace",
		Long: "Turn recordings of coding agents into one Mooncake-format trace. Name JSON files, or folders of them, in the\n" +
			"format that WEKA publishes in github.com/callanjfox/kv-cache-tester. Sub-agents are left out.",
		Example: "  inferrail bench convert kv-cache-tester/traces --out agents.jsonl.gz",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return convertRecordings(cmd, args, conversion, out) },
	}
	flags, c := cmd.Flags(), &conversion
	flags.SortFlags = false
	flags.StringVar(&out, "out", "", "the `file` to write, gzipped if it ends in .gz (default: stdout)")
	flags.Uint64Var(&c.Seed, "seed", c.Seed, "seed of the conversations' start times")
	flags.DurationVar(&c.Spread, "spread", c.Spread, "conversations start at random within this time")
	flags.DurationVar(&c.Length, "length", c.Length, "drop requests after this time")
	flags.DurationVar(&c.MaxPause, "max-pause", c.MaxPause, "shorten longer gaps between a conversation's requests to this")
	flags.IntVar(&c.MaxTokens, "max-model-len", c.MaxTokens, "end a conversation before a prompt and its output pass this many `tokens`")
	flags.IntVar(&c.BlockSize, "trace-block-size", c.BlockSize, "`tokens` behind each of the trace's hash_ids")
	flags.IntVar(&c.SharedTokens, "shared-tokens", c.SharedTokens, "leading `tokens` that all conversations are taken to share")
	return cmd
}

func convertRecordings(cmd *cobra.Command, args []string, conversion workload.Conversion, out string) error {
	if err := conversion.Validate(); err != nil {
		return usagef("%w", err)
	}
	paths, err := findRecordings(args, out)
	if err != nil {
		return err
	}
	if err := checkOutFile(out); err != nil {
		return err
	}
	trace, err := workload.ConvertAgents(cmd.Context(), paths, conversion)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error {
		if strings.HasSuffix(out, ".gz") {
			zipped := gzip.NewWriter(w)
			return errors.Join(trace.Write(zipped), zipped.Close())
		}
		buffered := bufio.NewWriter(w)
		return errors.Join(trace.Write(buffered), buffered.Flush())
	}
	if out == "" {
		err = write(cmd.OutOrStdout())
	} else {
		err = writeOutFile(out, write)
	}
	if err != nil {
		return err
	}
	requests := float64(trace.Requests)
	fmt.Fprintf(cmd.ErrOrStderr(), "%d requests over %.0f s, from %d of %d recordings\n"+
		"Mean prompt %.0f tokens, longest %d; mean output %.0f; a cache of no limit would hit %.3f\n",
		trace.Requests, trace.Span.Seconds(), trace.Conversations, trace.Recordings,
		float64(trace.PromptTokens)/requests, trace.LongestPrompt, float64(trace.OutputTokens)/requests,
		float64(trace.ReusedTokens)/float64(trace.PromptTokens))
	return nil
}

// findRecordings replaces each folder with the JSON files in it.
func findRecordings(args []string, out string) ([]string, error) {
	var paths []string
	for _, arg := range args {
		if info, err := os.Stat(arg); err != nil || !info.IsDir() {
			paths = append(paths, arg)
			continue
		}
		entries, err := os.ReadDir(arg)
		if err != nil {
			return nil, err
		}
		before := len(paths)
		for _, entry := range entries {
			if name := entry.Name(); filepath.Ext(strings.TrimSuffix(name, ".gz")) == ".json" && name[0] != '.' {
				paths = append(paths, filepath.Join(arg, name))
			}
		}
		if len(paths) == before {
			return nil, fmt.Errorf("%s holds no .json file: name the folder of the recordings themselves", arg)
		}
	}
	return paths, refuseOverwrite(out, paths...)
}
