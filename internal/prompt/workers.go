package prompt

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Why a request got no worker.
var (
	ErrBusy = errors.New("the tokenizer's queue is full")
	ErrSlow = errors.New("no tokenizer worker came free in time")
)

// Workers bounds how many requests are tokenized at once, over all models. A worker is only a permit: the request's
// own goroutine does the work, which spares a hand-over.
type Workers struct {
	permits     chan struct{}
	queued      atomic.Int64
	queueLength int64
	maxWait     time.Duration
}

// NewWorkers returns n workers, for which up to queueLength requests wait up to maxWait each.
func NewWorkers(n, queueLength int, maxWait time.Duration) *Workers {
	return &Workers{permits: make(chan struct{}, n), queueLength: int64(queueLength), maxWait: maxWait}
}

func (w *Workers) acquire(ctx context.Context) error {
	select {
	case w.permits <- struct{}{}:
		return nil
	default:
	}
	defer w.queued.Add(-1)
	if w.queued.Add(1) > w.queueLength {
		return ErrBusy
	}
	ctx, cancel := context.WithTimeout(ctx, w.maxWait)
	defer cancel()
	select {
	case w.permits <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ErrSlow
	}
}

func (w *Workers) release() { <-w.permits }

// resized returns n separate workers with the same queue length and wait. For those of nil, nothing waits.
func (w *Workers) resized(n int) *Workers {
	if w == nil {
		return NewWorkers(n, 0, 0)
	}
	return NewWorkers(n, int(w.queueLength), w.maxWait)
}
