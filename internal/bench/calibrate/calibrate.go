// Package calibrate measures an idle engine and fits the cost model to it. It is the one part of Inferrail, besides the
// load generator, that asks an engine to generate. Of this module it may import bench/profile, feed/probe and wire.
package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

const (
	// DefaultMaxPromptTokens is long enough for attention to be a clear share of a prefill.
	DefaultMaxPromptTokens = 16384
	// MinPromptTokens is the least that the longest probe may be.
	MinPromptTokens = 128
	// MaxPromptTokens is the most that the longest probe may be.
	MaxPromptTokens = 1 << 20
	// DefaultRounds is the fewest whose median ignores one slow probe.
	DefaultRounds = 3
	// MaxRounds bounds the time for which an engine is kept busy.
	MaxRounds = 100

	// assumedContext stands in for a context length that the engine does not publish. Hardly any model has less.
	assumedContext = 2048
	// poorFit is the relative error above which the user is told not to trust the fit.
	poorFit = 0.15
)

// Options describe one run.
type Options struct {
	// URL is the engine's base URL, with no slash at the end.
	URL    string
	APIKey string
	// HTTP comes from probe.NewHTTPClient.
	HTTP *http.Client
	// Seed makes the prompts. An engine must not have seen it since its cache was last empty.
	Seed uint64
	// MaxPromptTokens bounds the longest probe, as do the engine's context, KV cache and speed.
	MaxPromptTokens int
	// Rounds is how often each probe is repeated.
	Rounds int
	// Progress gets a line at each stage.
	Progress io.Writer
}

// A run is the state of one calibration.
type run struct {
	Options
	engine *client
	random *rand.Rand
	result profile.Calibration
	// last is the engine's counters after the latest probe. The next probe is the difference from them.
	last reading
	// disturbed counts the probes that were dropped because another client's request overlapped them.
	disturbed int
}

// Run measures the engine, one request at a time but for a few small batches at the end.
func Run(ctx context.Context, o Options) (*profile.Calibration, error) {
	r := &run{
		Options: o,
		engine:  &client{Client: probe.Client{URL: o.URL, APIKey: o.APIKey, HTTP: o.HTTP}},
		random:  rand.New(rand.NewPCG(o.Seed, 0)),
	}
	limit, err := r.describe(ctx)
	if err != nil {
		return nil, err
	}
	longest, err := r.warmUp(ctx, limit)
	if err != nil {
		return nil, err
	}
	if err := r.measurePrefill(ctx, longest); err != nil {
		return nil, err
	}
	if err := r.measureDecode(ctx, longest); err != nil {
		return nil, err
	}
	return &r.result, nil
}

// describe records what the engine publishes about itself, and returns the longest prompt that may be sent to it.
func (r *run) describe(ctx context.Context) (limit int, err error) {
	card, err := r.engine.baseModel(ctx)
	if err != nil {
		return 0, err
	}
	if r.last, err = r.engine.settle(ctx, 0); err != nil {
		return 0, err
	}
	load := r.last.Load
	r.engine.model, r.engine.pinRank = card.ID, load.Ranks > 1
	r.result.Measurement = profile.Measurement{Engine: load.Engine, Model: card.ID, Seed: r.Seed, TimedBy: histogramOf(load.Engine)}
	if load.Ranks > 1 {
		r.warnf("the engine has %d data-parallel ranks: rank 0 was measured, so a replica in a plan is one rank", load.Ranks)
	}

	e := &r.result.Engine
	e.BlockSize = r.published(load.BlockSize, profile.KeyBlockSize, 16)
	e.MaxModelLen = r.published(card.MaxModelLen, profile.KeyMaxModelLen, assumedContext)
	e.KVCacheTokens = r.published(load.CapacityTokens/max(load.Ranks, 1), profile.KeyKVCacheTokens, max(1<<16, 2*e.MaxModelLen))
	e.MaxNumSeqs = r.published(0, profile.KeyMaxNumSeqs, 256)
	e.MaxNumBatchedTokens = r.published(0, profile.KeyStepBudget, 2048)
	e.PrefixCaching = !load.PrefixCachingOff

	// The context holds the answer too, and SGLang keeps a few tokens of it back. Half the cache leaves a prefix in
	// place while the probes that share it run.
	const headroom = 16
	limit = min(r.MaxPromptTokens, e.MaxModelLen-headroom, e.KVCacheTokens/2)
	if limit < MinPromptTokens {
		return 0, fmt.Errorf("a context of %d tokens and a KV cache of %d leave room for prompts of only %d, and a fit needs %d: give the engine more of both",
			e.MaxModelLen, e.KVCacheTokens, max(limit, 0), MinPromptTokens)
	}
	fmt.Fprintf(r.Progress, "Calibrating %.80q on %s with seed %d\n", card.ID, load.Engine, r.Seed)
	return limit, nil
}

// published returns the engine's value, or else records that key as assumed.
func (r *run) published(value int, key string, assumed int) int {
	if value > 0 {
		return value
	}
	r.result.Assumed = append(r.result.Assumed, key)
	return assumed
}

func (r *run) warnf(format string, args ...any) {
	m := &r.result.Measurement
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

// tokens returns ids that nearly every vocabulary has, and that none reserves. Ids give exact lengths with no tokenizer.
func (r *run) tokens(n int) []int {
	const first, count = 1000, 7000
	ids := make([]int, n)
	for i := range ids {
		ids[i] = first + r.random.IntN(count)
	}
	return ids
}

// pause waits for d, or returns why it stopped.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ErrBusy means that other clients' requests would spoil the measurement.
var ErrBusy = errors.New("the engine is not idle")

// median returns the middle one of some items by their value, the lower of two, and reorders them.
func median[T any](items []T, value func(T) float64) T {
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(value(a), value(b)) })
	return items[(len(items)-1)/2]
}
