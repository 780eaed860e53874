package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/prompt"
)

const benchRunRequests = 500

type benchRunOptions struct {
	traffic    trafficFlags
	load       loadgen.Options
	rate       float64
	requests   int
	seed       uint64
	tokenizer  string
	apiKeyFile string
	label      string
	out        string
}

func newBenchRunCommand() *cobra.Command {
	var o benchRunOptions
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Send a workload or a trace to a server, and measure the answers",
		Long: "Send a workload or a trace to any OpenAI-compatible server, and measure the answers. Each request goes out\n" +
			"at its time whatever the earlier ones are doing, and its latency counts from that time.",
		Example: "  inferrail bench run --base-url http://127.0.0.1:8080 --workload w1 --rate 6 --requests 300 --out w1.json\n" +
			"  inferrail bench run --trace day.jsonl.gz --tokenizer Qwen/Qwen3-8B --engines http://a:8000,http://b:8000",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags, l := cmd.Flags(), &o.load
	flags.SortFlags = false
	flags.StringVar(&l.BaseURL, "base-url", "http://127.0.0.1:8080", "the server's `URL`")
	flags.StringVar(&l.Model, "model", "", "the model to ask for (default: the server's only one)")
	flags.StringVar(&o.apiKeyFile, "api-key-file", "", "a `file` that holds the server's bearer token")
	o.traffic.register(cmd)
	flags.Float64Var(&o.rate, "rate", 0, "requests a second; a workload needs it (default for a trace: as recorded)")
	flags.IntVar(&o.requests, "requests", 0, fmt.Sprintf("how many to send (default: %d, or all of a trace)", benchRunRequests))
	flags.Float64Var(&l.Warmup, "warmup", measure.DefaultWarmup, "the `share` of requests, from the start, that is not measured")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the lengths, the sharing and the arrival times")
	flags.Uint64Var(&l.TextSeed, "text-seed", 0, "seed of the words (default: a new one, so nothing is cached from an earlier run)")
	flags.StringVar(&o.tokenizer, "tokenizer", prompt.Sim, "the model's tokenizer, so that prompts have the lengths they should")
	flags.BoolVar(&l.Completions, "completions", false, "use /v1/completions in place of chat")
	flags.BoolVar(&l.NonStreamed, "non-streamed", false, "ask for whole answers, whose first token comes with the last")
	flags.BoolVar(&l.WaitForAnswers, "wait-for-answers", false, "send a conversation's next turn only after its answer and a pause")
	flags.BoolVar(&l.AllowEOS, "allow-eos", false, "leave out ignore_eos, for a server that refuses it; answers may end early")
	flags.StringSliceVar(&l.Engines, "engines", nil, "`URLs` of the engines, to read the hit rate from their own counters")
	flags.DurationVar(&l.SLO.TTFT, "slo-ttft", measure.DefaultSLO().TTFT, "a good request's longest wait for its first token")
	flags.DurationVar(&l.SLO.TPOT, "slo-tpot", measure.DefaultSLO().TPOT, "a good request's longest mean time for each further token")
	flags.IntVar(&l.MaxInFlight, "max-in-flight", loadgen.DefaultMaxInFlight, "open requests at which further ones are sent late")
	flags.DurationVar(&l.Timeout, "timeout", loadgen.DefaultTimeout, "give up on a request after this long")
	flags.StringVar(&o.label, "label", "", "a `name` for this run in its result file, such as the gateway's policy")
	flags.StringVar(&o.out, "out", "", "also write the result to this JSON `file`")
	return cmd
}

func (o *benchRunOptions) run(cmd *cobra.Command) error {
	if err := o.validate(); err != nil {
		return usagef("%w", err)
	}
	source, err := o.traffic.load()
	if err != nil {
		return err
	}
	if err := o.prepare(cmd); err != nil {
		return err
	}
	if o.requests == 0 && o.traffic.spec.Trace == "" {
		o.requests = benchRunRequests
	}
	requests := source.Generate(o.rate, o.requests, o.seed)
	span := requests[len(requests)-1].At
	if len(requests) < o.requests {
		fmt.Fprintf(cmd.ErrOrStderr(), "The trace has only %d requests.\n", len(requests))
	}
	if o.rate == 0 {
		o.rate = float64(len(requests)) / max(span, time.Millisecond).Seconds()
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Sending %d requests of %s to %s over %v\n", len(requests), source, o.load.BaseURL, span.Round(time.Second))

	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	watch := newRunWatch(cmd.ErrOrStderr(), len(requests), stop)
	o.load.OnSample = watch.add
	started := time.Now()
	result, err := loadgen.Run(ctx, requests, o.load)
	watch.clear()
	if err != nil {
		return err
	}
	if watch.hopeless != nil {
		return watch.hopeless
	}

	file := o.describe(source, len(requests), started, result)
	err = file.WriteText(cmd.OutOrStdout())
	if result.CountersErr != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "No hit rate from the engines: %v\n", result.CountersErr)
	}
	if o.out != "" {
		err = errors.Join(err, writeOutFile(o.out, file.Write))
	}
	if err == nil && result.Interrupted {
		return fmt.Errorf("interrupted after %d of %d requests", len(result.Samples), len(requests))
	}
	return err
}

func (o *benchRunOptions) validate() error {
	if err := o.traffic.spec.Validate(); err != nil {
		return err
	}
	if err := workload.CheckRun(o.rate, o.requests); err != nil {
		return err
	}
	switch l := o.load; {
	case o.rate == 0 && o.traffic.spec.Trace == "":
		return errors.New("say how many requests to send a second, as in --rate 5")
	case l.SLO.TTFT <= 0 || l.SLO.TPOT <= 0 || l.Timeout <= 0 || l.MaxInFlight <= 0:
		return errors.New("--slo-ttft, --slo-tpot, --timeout and --max-in-flight must be positive")
	}
	return o.load.Validate()
}

// prepare reads the files that the flags name, and makes sure of the one to be written.
func (o *benchRunOptions) prepare(cmd *cobra.Command) error {
	if err := refuseOverwrite(o.out, o.traffic.spec.Trace, o.traffic.spec.ShareGPT, o.apiKeyFile); err != nil {
		return err
	}
	if !cmd.Flags().Changed("text-seed") {
		o.load.TextSeed = uint64(rand.Uint32())
	}
	encoder, err := prompt.Load(o.tokenizer, prompt.Options{})
	if err != nil {
		return err
	}
	o.load.Words = loadgen.Words(encoder)
	if o.load.APIKey, err = readKeyFile(o.apiKeyFile); err != nil {
		return err
	}
	return checkOutFile(o.out)
}

func (o *benchRunOptions) describe(source *workload.Source, requests int, started time.Time, r *loadgen.Result) loadgen.File {
	l := o.load
	return loadgen.File{
		Label: o.label, Started: started.UTC().Truncate(time.Second), Interrupted: r.Interrupted,
		BaseURL: l.BaseURL, Model: r.Model, Traffic: o.traffic.spec, Workload: source.String(),
		RateRPS: o.rate, Requests: requests, Seed: o.seed, TextSeed: l.TextSeed, Warmup: l.Warmup,
		Tokenizer: o.tokenizer, Completions: l.Completions, NonStreamed: l.NonStreamed,
		WaitForAnswers: l.WaitForAnswers, AllowEOS: l.AllowEOS, LengthRatio: r.LengthRatio,
		SLOTTFTSecs: l.SLO.TTFT.Seconds(), SLOTPOTSecs: l.SLO.TPOT.Seconds(), Summary: r.Summary,
	}
}
