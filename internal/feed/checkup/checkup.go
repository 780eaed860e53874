// Package checkup examines a fleet once, for a person: what each engine is, what would weaken routing to it, and the
// flag or key that fixes that.
//
// An error is what keeps the gateway from using an engine at all. Anything else is at most a warning. The package may
// import config, prompt, the other feeds and wire.
package checkup

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

const (
	// parallelism is how many engines are examined at once.
	parallelism = 64
	// DefaultTrialTimeout leaves a busy engine time to get through its queue.
	DefaultTrialTimeout = 15 * time.Second
)

// A Checkup is one config under examination. Its methods may be called concurrently.
type Checkup struct {
	config *config.Config

	mu       sync.Mutex // guards encoders
	encoders map[encoderKey]loadEncoder
}

// New returns a Checkup that has loaded nothing and opened no connection.
func New(cfg *config.Config) *Checkup {
	return &Checkup{config: cfg, encoders: map[encoderKey]loadEncoder{}}
}

// Engines examines the replicas, reaching them as the gateway would and with its timeouts. trialTimeout bounds the
// one-token generations of each engine together, and 0 leaves them out. The only error is that ctx ended.
func (c *Checkup) Engines(ctx context.Context, trialTimeout time.Duration) (*Report, error) {
	report := &Report{}
	for _, replica := range c.config.Replicas {
		report.exams = append(report.exams, &exam{Checkup: c, replica: replica})
	}
	each(ctx, report.exams, func(e *exam) { e.run(ctx, trialTimeout) })
	if err := context.Cause(ctx); err != nil {
		return nil, fmt.Errorf("stopped before every engine had answered: %w", err)
	}
	report.warnings = append(report.warnings, compare(report.exams, c.config)...)
	return report, nil
}

// each visits items concurrently, and starts no more once ctx has ended.
func each[T any](ctx context.Context, items []T, visit func(T)) {
	slots := make(chan struct{}, parallelism)
	var wg sync.WaitGroup
	for _, item := range items {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		wg.Go(func() {
			defer func() { <-slots }()
			visit(item)
		})
	}
	wg.Wait()
}
