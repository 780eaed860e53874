package loadgen

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

// Result is what a run found.
type Result struct {
	Model string
	// Samples are the requests that ended, the warm-up's among them, in the order that they were given.
	Samples []measure.Sample
	// Summary leaves out the warm-up.
	Summary measure.Summary
	// Interrupted is set if the context ended the run. Requests then in flight are left out, and they tend to be the
	// slow ones.
	Interrupted bool
	// LengthRatio is the prompts' length by the engine's count over their nominal length, or 0 without usage. It is
	// near 1 if Words suit the model.
	LengthRatio float64
	// CountersErr says why Summary has no EngineHitRate, if engines were named.
	CountersErr error
}

// run is one call of Run.
type run struct {
	Options
	requests []workload.Request
	turns    workload.Turns
	client   *http.Client
	writer   *bodyWriter
	outcomes *outcomes
	slots    chan struct{} // one for each request in flight
	start    time.Time
}

// Run sends each request at its time, whatever the earlier ones are doing, and returns when all have ended. A request
// that fails is a sample and not an error: an error means that nothing was sent. If ctx ends during the run, the
// result holds what had finished.
func Run(ctx context.Context, requests []workload.Request, o Options) (*Result, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	if len(requests) == 0 {
		return nil, errors.New("there are no requests to send")
	}
	r := &run{Options: o, requests: requests, client: newClient(o), slots: make(chan struct{}, o.MaxInFlight)}
	defer r.client.CloseIdleConnections()
	if r.Model == "" {
		if r.Model, err = onlyModel(ctx, probe.Client{URL: o.BaseURL, APIKey: o.APIKey, HTTP: r.client}); err != nil {
			return nil, err
		}
	}
	if r.writer, err = newBodyWriter(requests, r.Options); err != nil {
		return nil, err
	}
	if o.WaitForAnswers {
		r.turns = workload.LinkTurns(requests)
	}
	// Reading them now also finds a wrong URL before the run and not after it.
	before := readCounters(ctx, r.client, o.Engines)
	if before.err != nil {
		return nil, before.err
	}
	warmup := measure.WarmupCount(len(requests), o.Warmup)
	r.outcomes = newOutcomes(len(requests), warmup, o.OnSample)

	r.start = time.Now()
	var workers sync.WaitGroup
	if warmup > 0 && warmup < len(requests) && len(o.Engines) > 0 {
		workers.Go(func() {
			// Halfway between two arrivals, neither request is likely to be counted on the wrong side.
			r.waitUntil(ctx, (requests[warmup-1].At+requests[warmup].At)/2)
			before = readCounters(ctx, r.client, o.Engines)
		})
	}
	r.dispatch(ctx, &workers)
	workers.Wait()

	result := r.outcomes.result(o.SLO)
	result.Model = r.Model
	if len(o.Engines) > 0 && !result.Interrupted {
		var rate float64
		if rate, result.CountersErr = readCounters(ctx, r.client, o.Engines).hitRateSince(before); result.CountersErr == nil {
			result.Summary.EngineHitRate = &rate
		}
	}
	return result, nil
}

// dispatch starts each request when it is due, but for those that wait for an earlier turn's answer.
func (r *run) dispatch(ctx context.Context, workers *sync.WaitGroup) {
	for i := range r.requests {
		if r.turns.Follows(i) {
			continue
		}
		if !r.admit(ctx, r.requests[i].At) {
			return
		}
		workers.Go(func() { r.converse(ctx, i) })
	}
}

// converse sends request i, which has been admitted, and then each turn that waits for it.
func (r *run) converse(ctx context.Context, i int) {
	due := r.requests[i].At
	for {
		sample, chunks := r.send(ctx, &r.requests[i], due)
		<-r.slots
		if sample.Error != "" && ctx.Err() != nil {
			return // our doing, not the server's
		}
		r.outcomes.add(i, r.requests[i].PromptTokens(), sample, chunks)
		next, ok := r.turns.Next(i)
		if !ok {
			return
		}
		if i, due = next, sample.End+r.requests[next].Think; !r.admit(ctx, due) {
			return
		}
	}
}

// admit waits until a request is due and has a slot, and reports false if ctx ended first.
func (r *run) admit(ctx context.Context, due time.Duration) bool {
	if r.waitUntil(ctx, due); ctx.Err() != nil {
		return false
	}
	select {
	case r.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *run) waitUntil(ctx context.Context, at time.Duration) {
	if wait := at - r.now(); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (r *run) now() time.Duration { return time.Since(r.start) }
