// Package engine simulates one vLLM V1 engine: its step scheduler, its pool of KV blocks, the tiers below that pool,
// the events that announce their changes, and the time a step takes.
//
// It is a core. It does no I/O, reads no clock and starts no goroutine, and of this module it imports only kv. A
// driver adds requests as they arrive, and alternates BeginStep with EndStep while there is work:
//
//	for end, ok := e.BeginStep(now); ok; end, ok = e.BeginStep(end) {
//		// wait until end, on a real clock or a virtual one
//		for _, r := range e.EndStep() { /* r has one more token */ }
//	}
package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Engine is one simulated engine. It is not safe for concurrent use.
type Engine struct {
	config  Config
	pool    pool
	waiting queue
	running []*Request // in the order of admission
	stats   Stats
	added   uint64

	cpu, disk             pool          // empty for a tier that is absent
	loading               []*Request    // out of the queue and holding blocks, in the order in which their loads began
	cpuIdleAt, diskIdleAt time.Duration // when the loads begun so far end
	pending, published    batch

	holding            queue         // finished requests whose blocks another engine is to read
	linkIdleAt         time.Duration // when the transfers begun so far have sent their last byte
	allocated, arrived []*Request    // the result of Transfers

	stepping bool
	stepEnd  time.Duration // of the current step, or else the last
	yielded  []*Request    // EndStep's result
	hits     []blockID     // lookup's result
}

// Stats are an engine's gauges and counters.
type Stats struct {
	Running    int
	Waiting    int // those that wait for a load included
	Holding    int // finished, with their blocks kept for another engine
	UsedBlocks int // held by running, loading and holding requests, out of NumBlocks - 1

	Finished      int64
	Aborted       int64
	Preemptions   int64
	ExpiredLeases int64
	// The prefix cache counters cover a request's first admission only.
	PrefixQueryTokens int64
	PrefixHitTokens   int64 // on the GPU
	CPUHitTokens      int64 // loaded from the CPU tier
	DiskHitTokens     int64 // loaded from the disk, and not counted as the CPU's
	TransferredTokens int64 // received from other engines
	// Tokens computed, in prefill and decode alike, by all the steps begun.
	ComputedTokens int64
}

// New returns an idle engine with an empty cache.
func New(config Config) (*Engine, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	return &Engine{
		config: config, pool: newPool(config.NumBlocks),
		cpu: newTier(config.Offload.CPUBlocks), disk: newTier(config.Offload.DiskBlocks),
	}, nil
}

// Add queues a request that arrives at now. Arrivals must be added in order of time. One may be later than the next
// step's start, as happens when a driver runs behind its timeline; it then waits for a step that starts after it.
func (e *Engine) Add(r *Request, now time.Duration) error {
	switch {
	case r.state != fresh:
		return errors.New("the request was already added to an engine")
	case r.PromptTokens < 1 || r.OutputTokens < 1:
		return fmt.Errorf("a request needs a prompt and an output, but has %d and %d tokens", r.PromptTokens, r.OutputTokens)
	case r.OutputTokens > e.config.MaxModelLen-r.PromptTokens:
		return fmt.Errorf("a prompt of %d tokens and an output of %d do not fit in a context of %d",
			r.PromptTokens, r.OutputTokens, e.config.MaxModelLen)
	}
	e.added++
	r.state, r.serial, r.progress.Arrived = waiting, e.added, now
	e.waiting.pushBack(r)
	return nil
}

// Abort withdraws a request: at once, unless it is running in a step, which it leaves at the end and without a token.
// The blocks it computed stay cached. Aborting a request that has finished only releases what it holds.
func (e *Engine) Abort(r *Request) {
	switch {
	case r.state == waiting:
		e.waiting.remove(r)
		e.retire(r)
	case r.state == loading:
		i := slices.Index(e.loading, r)
		e.loading = slices.Delete(e.loading, i, i+1)
		e.retire(r)
	case r.state == running && e.stepping:
		r.state = leaving
	case r.state == running:
		i := slices.Index(e.running, r)
		e.running = slices.Delete(e.running, i, i+1)
		e.retire(r)
	default:
		e.Release(r)
		return
	}
	e.stats.Aborted++
}

// ResetPrefixCache empties the GPU's cache and reports true, unless a request holds blocks. The lower tiers keep
// theirs, and no counter changes.
func (e *Engine) ResetPrefixCache() bool {
	if !e.pool.reset() {
		return false
	}
	e.noteCleared()
	return true
}

// Stats returns the gauges and counters as they stand.
func (e *Engine) Stats() Stats {
	stats := e.stats
	stats.Running, stats.Waiting, stats.UsedBlocks = len(e.running), e.waiting.len+len(e.loading), e.pool.used()
	stats.Holding = e.holding.len
	return stats
}

func (e *Engine) retire(r *Request) {
	e.pool.release(r.held)
	touch(&e.cpu, r, r.firstUsed, r.offered)
	touch(&e.disk, r, r.firstUsed, r.offered)
	r.state, r.held = done, nil
}
