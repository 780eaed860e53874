package sweep

import (
	"context"
	"fmt"
	"reflect"
	"sync"
)

// MaxJobs is the most runs that may be in progress at once.
const MaxJobs = 1024

// Runner does the runs that are not done yet.
type Runner struct {
	// Execute does one run. It is called from Jobs goroutines.
	Execute func(context.Context, *Run) (Outcome, error)
	Jobs    int
	Store   *Store // nil keeps nothing
	Redo    bool   // a saved result is replaced, not reused
	// Progress, if set, is told how many runs are finished: once before any starts, and then after each is saved.
	// Its calls do not overlap.
	Progress func(finished int)
}

// Run returns the results in the order of the runs. After a failure no further run starts, but those in progress
// finish and are saved. When ctx ends they are dropped.
func (r *Runner) Run(ctx context.Context, runs []Run) ([]Result, error) {
	results := make([]Result, len(runs))
	pending, err := r.reuse(runs, results)
	if err != nil {
		return nil, err
	}

	var (
		mu       sync.Mutex // guards pending, finished, err and Progress
		finished = len(runs) - len(pending)
		workers  sync.WaitGroup
	)
	next := func() (i int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if len(pending) == 0 || err != nil || ctx.Err() != nil {
			return 0, false
		}
		i, pending = pending[0], pending[1:]
		return i, true
	}
	r.report(finished)
	for range min(max(r.Jobs, 1), len(pending)) {
		workers.Go(func() {
			for i, ok := next(); ok; i, ok = next() {
				failure := r.do(ctx, &runs[i], &results[i])
				mu.Lock()
				if failure == nil {
					finished++
					r.report(finished)
				} else if err == nil {
					err = fmt.Errorf("%v: %w", &runs[i], failure)
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	switch {
	case finished == len(runs):
		return results, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, err
}

// reuse fills in the saved results, and returns the indices of the runs that have none.
func (r *Runner) reuse(runs []Run, results []Result) (pending []int, err error) {
	for i := range runs {
		found := false
		if r.Store != nil && !r.Redo {
			results[i], found = r.Store.Find(runs[i].Spec)
		}
		if !found {
			pending = append(pending, i)
		} else if !reflect.DeepEqual(results[i].Label, runs[i].Label) {
			results[i].Label = runs[i].Label
			if err := r.Store.Save(results[i]); err != nil {
				return nil, err
			}
		}
	}
	return pending, nil
}

func (r *Runner) do(ctx context.Context, run *Run, result *Result) error {
	outcome, err := r.Execute(ctx, run)
	if err != nil {
		return err
	}
	*result = Result{Format: Format, Label: run.Label, Spec: run.Spec, Outcome: outcome}
	if r.Store == nil {
		return nil
	}
	return r.Store.Save(*result)
}

func (r *Runner) report(finished int) {
	if r.Progress != nil {
		r.Progress(finished)
	}
}
