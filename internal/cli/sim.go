package cli

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/prompt/chat"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// simCacheTokens lets a simulator skip the text it has tokenized before, so that it leaves the CPU to what is tested.
const simCacheTokens = 4 << 20

type simOptions struct {
	config                simserver.Config
	host                  string
	port                  uint16
	tokenizer             string
	chatTemplate          string
	noCaching             bool
	zeroLatency           bool
	manner                string
	kvEvents              string
	kvTransfer, mode      string
	bootstrapPort         uint16
	decodeCaches          bool
	cpuTokens, diskTokens int
	adapters              []string
	faults                []string
}

func newSimCommand() *cobra.Command {
	o := simOptions{config: simserver.DefaultConfig()}
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Run one simulated vLLM or SGLang engine",
		Long: "Run one simulated vLLM engine. It needs no GPU: it schedules, caches and answers as vLLM does, takes the\n" +
			"time that its latency model gives, and generates filler text. Flags have vLLM's names where vLLM has one.\n\n" +
			"A fault is on from the start with --fault. PUT /sim/faults/NAME switches it on later, and DELETE off. The faults:\n" +
			faultList(),
		Example: "  inferrail sim --port 8001 --enable-prompt-tokens-details\n" +
			"  inferrail sim --port 8002 --model Qwen/Qwen3-8B --tokenizer Qwen/Qwen3-8B\n" +
			"  inferrail sim --port 8003 --manner sglang --fault no-metrics",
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
	flags.StringVar(&o.manner, "manner", simserver.VLLM.String(), "whose routes, errors and metrics to have: vllm or sglang")
	flags.StringArrayVar(&o.config.APIKeys, "api-key", nil, "a bearer `token` to require where the engine would; may be repeated")
	flags.StringArrayVar(&o.adapters, "lora-modules", nil, "a LoRA adapter to serve, as `name=path`; may be repeated")
	flags.BoolVar(&o.config.NoResponseStore, "no-responses-store", false, "keep no answer of /v1/responses, as vLLM does by default")
	flags.Var(timeIn{&o.config.KeepAliveInterval, time.Second}, "sse-keep-alive-interval", "seconds of silence after which a stream gets a comment; 0 means never")
	o.addCacheFlags(cmd)
	o.addRoleFlags(cmd)
	sizes := &o.config.FaultSizes
	flags.StringArrayVar(&o.faults, "fault", nil, "`names` of faults to start with, repeated or with commas")
	flags.Var(timeIn{&sizes.HealthDelay, time.Millisecond}, "slow-health-ms", "time that /health takes under slow-health")
	flags.Var(timeIn{&sizes.MetricsDelay, time.Millisecond}, "slow-metrics-ms", "time that /metrics takes under slow-metrics")
	flags.IntVar(&sizes.MetricsBytes, "large-metrics-bytes", sizes.MetricsBytes, "size of /metrics under large-metrics")
	return cmd
}

func (o *simOptions) addCacheFlags(cmd *cobra.Command) {
	flags, events, offload := cmd.Flags(), &o.config.KVEvents, &o.config.Engine.Offload
	flags.IntVar(&o.config.DataParallelSize, "data-parallel-size", 1, "ranks, each with a cache, a queue and an event stream of its own")
	flags.StringVar(&o.kvEvents, "kv-events-config", "", "publish KV events, with the `JSON` of the engine's own flag")
	flags.StringVar(&events.Release, "kv-events-release", "", "the `release` whose format the events have: "+strings.Join(simserver.EventReleases(), ", ")+" (default: the manner's)")
	flags.BoolVar(&events.DigestHashes, "kv-events-digest-hashes", false, "send each hash as 32 bytes")
	flags.BoolVar(&events.SelfDescribing, "self-describing-kv-events", false, "put tokens in the stores of the CPU and disk tiers")
	flags.IntVar(&o.cpuTokens, "cpu-cache-tokens", 0, "give each rank a CPU tier of this many `tokens`")
	flags.IntVar(&o.diskTokens, "disk-cache-tokens", 0, "give each rank a disk tier of this many `tokens`, below its CPU tier")
	flags.Var(timeIn{&offload.CPULoadToken, time.Microsecond}, "cpu-load-token-us", "time to load a token from the CPU tier")
	flags.Var(timeIn{&offload.DiskLoadToken, time.Microsecond}, "disk-load-token-us", "time to load a token from the disk tier")
}

// applyCacheFlags needs the manner to be set.
func (o *simOptions) applyCacheFlags(config *simserver.Config) (err error) {
	size := max(config.Engine.BlockSize, 1) // which is checked later
	for _, tokens := range [...]int{o.cpuTokens, o.diskTokens} {
		if tokens != 0 && tokens < size {
			return fmt.Errorf("--cpu-cache-tokens and --disk-cache-tokens must be 0, or at least a block of %d tokens, not %d", size, tokens)
		}
	}
	config.Engine.Offload.CPUBlocks, config.Engine.Offload.DiskBlocks = o.cpuTokens/size, o.diskTokens/size
	if o.kvEvents != "" {
		if config.KVEvents.PublisherConfig, err = simserver.ParsePublisher(o.kvEvents, config.Manner); err != nil {
			return fmt.Errorf("--kv-events-config: %w", err)
		}
	}
	return nil
}

func faultList() string {
	const perLine = 5
	var lines []string
	for names := range slices.Chunk(simserver.FaultNames(), perLine) {
		lines = append(lines, "  "+strings.Join(names, ", "))
	}
	return strings.Join(lines, ",\n")
}

// simConfig returns the settings that the flags describe, apart from the tokenizer.
func (o *simOptions) simConfig() (simserver.Config, error) {
	config := o.config
	config.Engine.PrefixCaching = !o.noCaching
	if o.zeroLatency {
		config.Engine.Latency, config.Engine.Offload.CPULoadToken, config.Engine.Offload.DiskLoadToken = engine.Latency{}, 0, 0
		config.Engine.Transfer.Token, config.Engine.Transfer.Fixed = 0, 0
	}
	if o.manner == simserver.SGLang.String() {
		config.Manner = simserver.SGLang
	} else if o.manner != simserver.VLLM.String() {
		return config, fmt.Errorf("--manner must be vllm or sglang, not %q", o.manner)
	}
	if err := cmp.Or(o.applyCacheFlags(&config), o.applyRoleFlags(&config)); err != nil {
		return config, err
	}
	for _, module := range o.adapters {
		name, path, _ := strings.Cut(module, "=")
		if name == "" || path == "" {
			return config, fmt.Errorf("--lora-modules must be name=path, not %q", module)
		}
		config.Adapters = append(config.Adapters, simserver.Adapter{Name: name, Path: path})
	}
	for _, names := range o.faults {
		faults, err := simserver.ParseFaults(names)
		if err != nil {
			return config, fmt.Errorf("--fault: %w", err)
		}
		config.Faults |= faults
	}
	return config, config.Validate()
}

func (o *simOptions) run(cmd *cobra.Command) error {
	config, err := o.simConfig()
	if err != nil {
		return usagef("%w", err)
	}
	if err := o.loadTokenizer(&config); err != nil {
		return err
	}
	l, err := server.Listen(net.JoinHostPort(o.host, strconv.Itoa(int(o.port))), "--host and --port")
	if err != nil {
		return err
	}
	sim, err := simserver.New(config)
	if err != nil {
		l.Close()
		return err
	}
	name := config.Model
	if len(config.ServedModelNames) > 0 {
		name = config.ServedModelNames[0]
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Simulating %s at http://%s\n", name, l.Addr())
	if config.Manner == simserver.SGLang && config.Disaggregation.Role == simserver.Prefill {
		fmt.Fprintf(cmd.ErrOrStderr(), "Its bootstrap port is %d\n", sim.SideChannelPort())
	}
	return sim.Serve(cmd.Context(), l)
}

func (o *simOptions) loadTokenizer(config *simserver.Config) error {
	if o.tokenizer == prompt.Sim {
		if o.chatTemplate != "" {
			return usagef("--chat-template needs a model's --tokenizer, since %s has one fixed chat format", prompt.Sim)
		}
		return nil
	}
	options := prompt.Options{ChatTemplate: o.chatTemplate, CacheTokens: simCacheTokens}
	if config.Manner == simserver.SGLang {
		options.Dialect = chat.SGLang
	}
	encoder, err := prompt.Load(o.tokenizer, options)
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
