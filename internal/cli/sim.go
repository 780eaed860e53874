package cli

import (
	"fmt"
	"math"
	"net"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// simCacheTokens lets a simulator skip the text it has tokenized before, so that it leaves the CPU to what is tested.
const simCacheTokens = 4 << 20

type simOptions struct {
	config       simserver.Config
	host         string
	port         uint16
	tokenizer    string
	chatTemplate string
	noCaching    bool
	zeroLatency  bool
}

func newSimCommand() *cobra.Command {
	o := simOptions{config: simserver.DefaultConfig()}
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Run one simulated vLLM engine",
		Long: "Run one simulated vLLM engine. It needs no GPU: it schedules, caches and answers as vLLM does, takes the\n" +
			"time that its latency model gives, and generates filler text. Flags have vLLM's names where vLLM has one.",
		Example: "  inferrail sim --port 8001 --enable-prompt-tokens-details\n" +
			"  inferrail sim --port 8002 --model Qwen/Qwen3-8B --tokenizer Qwen/Qwen3-8B",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags, e, latency := cmd.Flags(), &o.config.Engine, &o.config.Engine.Latency
	flags.SortFlags = false
	flags.StringVar(&o.host, "host", "127.0.0.1", "address to listen on")
	flags.Uint16Var(&o.port, "port", 8000, "port to listen on; 0 picks a free one")
	flags.StringVar(&o.config.Model, "model", o.config.Model, "the model's name")
	flags.StringSliceVar(&o.config.ServedModelNames, "served-model-name", nil, "`names` that clients may ask for, repeated or with commas (default: the model's)")
	flags.StringVar(&o.tokenizer, "tokenizer", prompt.Sim, "a model directory, org/name in the local Hugging Face cache, or builtin:sim")
	flags.StringVar(&o.chatTemplate, "chat-template", "", "a `file` to use in place of the tokenizer's own chat template")
	flags.IntVar(&e.BlockSize, "block-size", e.BlockSize, "tokens in a KV block")
	flags.IntVar(&e.NumBlocks, "num-gpu-blocks-override", e.NumBlocks, "blocks in the KV cache")
	flags.IntVar(&e.MaxNumSeqs, "max-num-seqs", e.MaxNumSeqs, "requests that may run at once")
	flags.IntVar(&e.MaxNumBatchedTokens, "max-num-batched-tokens", e.MaxNumBatchedTokens, "tokens that one step may compute")
	flags.IntVar(&e.MaxModelLen, "max-model-len", e.MaxModelLen, "tokens in a prompt and its output together")
	flags.IntVar(&o.config.MaxQueued, "max-num-queued-reqs", o.config.MaxQueued, "waiting requests at which a further one gets a 503")
	flags.BoolVar(&o.noCaching, "no-enable-prefix-caching", false, "compute every prompt in full")
	flags.BoolVar(&o.config.PromptTokensDetails, "enable-prompt-tokens-details", false, "report cached tokens in usage")
	flags.Var(timeIn{&latency.PrefillToken, time.Microsecond}, "prefill-token-us", "prefill time for each token")
	flags.Float64Var(&latency.PrefillPairNanos, "prefill-pair-ns", latency.PrefillPairNanos, "prefill time for each token and each one that it attends to")
	flags.Var(timeIn{&latency.PrefillFixed, time.Millisecond}, "prefill-fixed-ms", "prefill time for each prompt")
	flags.Var(timeIn{&latency.DecodeToken, time.Millisecond}, "decode-token-ms", "time of a decode step with one sequence")
	flags.Var(timeIn{&latency.DecodeSeq, time.Microsecond}, "decode-seq-us", "time that each further sequence adds to a decode step")
	flags.BoolVar(&o.zeroLatency, "zero-latency", false, "answer as fast as possible, whatever the times above say")
	return cmd
}

func (o *simOptions) run(cmd *cobra.Command) error {
	config := o.config
	config.Engine.PrefixCaching = !o.noCaching
	if o.zeroLatency {
		config.Engine.Latency = engine.Latency{}
	}
	if err := config.Validate(); err != nil {
		return usagef("%w", err)
	}
	if err := o.loadTokenizer(&config); err != nil {
		return err
	}
	sim, err := simserver.New(config)
	if err != nil {
		return err
	}
	l, err := server.Listen(net.JoinHostPort(o.host, strconv.Itoa(int(o.port))), "--host and --port")
	if err != nil {
		return err
	}
	name := config.Model
	if len(config.ServedModelNames) > 0 {
		name = config.ServedModelNames[0]
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Simulating %s at http://%s\n", name, l.Addr())
	return sim.Serve(cmd.Context(), l)
}

func (o *simOptions) loadTokenizer(config *simserver.Config) error {
	if o.tokenizer == prompt.Sim {
		if o.chatTemplate != "" {
			return usagef("--chat-template needs a model's --tokenizer, since %s has one fixed chat format", prompt.Sim)
		}
		return nil
	}
	encoder, err := prompt.Load(o.tokenizer, prompt.Options{ChatTemplate: o.chatTemplate, CacheTokens: simCacheTokens})
	if err != nil {
		return err
	}
	dir, err := prompt.Locate(o.tokenizer)
	if err != nil {
		return err
	}
	config.Encoder = encoder
	config.Root, err = filepath.Abs(dir) // a gateway that reads it has another working directory
	return err
}

// timeIn is a flag whose name gives its unit, and whose value is a bare number.
type timeIn struct {
	value *time.Duration
	unit  time.Duration
}

func (t timeIn) Type() string { return "float" }

func (t timeIn) String() string {
	return strconv.FormatFloat(float64(*t.value)/float64(t.unit), 'f', -1, 64)
}

func (t timeIn) Set(text string) error {
	number, err := strconv.ParseFloat(text, 64)
	nanos := math.Round(number * float64(t.unit))
	if fits := math.Abs(nanos) < math.MaxInt64; err != nil || !fits {
		return fmt.Errorf("it must be a plain number, in units of %v", t.unit)
	}
	*t.value = time.Duration(nanos)
	return nil
}
