package simserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

const (
	// DefaultMaxBodyBytes is twice the gateway's own default, so that the gateway's limit is the one that is met.
	DefaultMaxBodyBytes = 128 << 20
	// DefaultMaxQueued is far above any useful load. vLLM's queue has no bound unless it is given one.
	DefaultMaxQueued = 1 << 16

	// DefaultIdleTimeout is both engines', which a client's pool must undercut.
	DefaultIdleTimeout = 5 * time.Second
)

// Config describes one simulated server.
type Config struct {
	Model string
	// ServedModelNames are the names that clients may ask for; answers and metrics carry the first. Empty means Model.
	ServedModelNames []string
	// Root is the model cards' path to the model, where a gateway looks for its tokenizer. Empty means Model.
	Root    string
	Engine  engine.Config
	Encoder *prompt.Encoder // nil means builtin:sim
	// PromptTokensDetails adds the cached tokens to each answer's usage.
	PromptTokensDetails bool
	// MaxQueued is the number of waiting requests at which a further one gets a 503. Zero means the default.
	MaxQueued int
	// MaxBodyBytes is the size above which a request gets a 413. Zero means the default.
	MaxBodyBytes int64

	// DataParallelSize is the number of ranks, each an Engine with its own cache, queue and events. Zero means one.
	DataParallelSize int
	KVEvents         KVEvents
	Disaggregation   Disaggregation

	Manner Manner
	// APIKeys are the bearer tokens that open the routes which the manner guards. With none, all are open.
	APIKeys  []string
	Adapters []Adapter
	// NoResponseStore forgets every answer of the Responses API, as vLLM does unless it is told otherwise.
	NoResponseStore bool
	// KeepAliveInterval is how long a stream may be silent before it gets a comment. Zero means for ever.
	KeepAliveInterval time.Duration
	// IdleTimeout is how long a connection stays open between requests. Zero means the default.
	IdleTimeout time.Duration

	Faults     Fault // those that are on from the start
	FaultSizes FaultSizes
}

// DefaultConfig approximates an 8B model on one 24 GB GPU.
func DefaultConfig() Config {
	return Config{
		Model:        "inferrail/sim-8b",
		Engine:       engine.DefaultConfig(),
		MaxQueued:    DefaultMaxQueued,
		MaxBodyBytes: DefaultMaxBodyBytes,
		FaultSizes:   FaultSizes{}.withDefaults(),
	}
}

// Validate reports the first thing wrong with c, by the name of the flag that sets it.
func (c Config) Validate() error {
	switch {
	case c.Model == "" || slices.Contains(c.ServedModelNames, ""):
		return errors.New("--model and --served-model-name must not be empty")
	case c.MaxQueued < 0:
		return fmt.Errorf("--max-num-queued-reqs must be positive, not %d", c.MaxQueued)
	case c.MaxBodyBytes < 0:
		return fmt.Errorf("the limit on a body's size must be positive, not %d", c.MaxBodyBytes)
	case slices.Contains(c.APIKeys, ""):
		return errors.New("--api-key must not be empty")
	case min(c.KeepAliveInterval, c.IdleTimeout, c.FaultSizes.HealthDelay, c.FaultSizes.MetricsDelay, c.FaultSizes.CommentInterval) < 0:
		return errors.New("--sse-keep-alive-interval, --slow-health-ms, --slow-metrics-ms and the other waits must not be negative")
	case c.FaultSizes.MetricsBytes < 0 || c.FaultSizes.MetricsBytes > maxMetricsBytes:
		return fmt.Errorf("--large-metrics-bytes must be from 1 to %d, not %d", maxMetricsBytes, c.FaultSizes.MetricsBytes)
	case c.DataParallelSize < 0 || c.DataParallelSize > maxRanks:
		return fmt.Errorf("--data-parallel-size must be from 1 to %d, not %d", maxRanks, c.DataParallelSize)
	}
	return cmp.Or(c.Engine.Validate(), c.Disaggregation.validate(), c.KVEvents.validate(c.Manner, max(c.DataParallelSize, 1)))
}

// withDefaults also copies the lists, so that the caller may go on to change its own.
func (c Config) withDefaults() Config {
	c.ServedModelNames = slices.Clone(c.ServedModelNames)
	if len(c.ServedModelNames) == 0 {
		c.ServedModelNames = []string{c.Model}
	}
	c.Root = cmp.Or(c.Root, c.Model)
	c.MaxQueued = cmp.Or(c.MaxQueued, DefaultMaxQueued)
	c.MaxBodyBytes = cmp.Or(c.MaxBodyBytes, DefaultMaxBodyBytes)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, DefaultIdleTimeout)
	c.APIKeys, c.FaultSizes = slices.Clone(c.APIKeys), c.FaultSizes.withDefaults()
	c.DataParallelSize, c.Engine.Events = max(c.DataParallelSize, 1), c.KVEvents.enabled()
	if c.Disaggregation = c.Disaggregation.withDefaults(); c.Manner == SGLang {
		c.Engine.Transfer.Lease = c.Disaggregation.Timeout
	}
	return c
}
