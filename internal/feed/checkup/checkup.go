// Package checkup examines a fleet once, for a person: what each engine is, what would weaken routing to it, and the
// flag or key that fixes that.
//
// An error is what keeps the gateway from using an engine at all. Anything else is at most a warning. The package may
// import config, catalog, prompt, the other feeds and wire.
package checkup

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/roster"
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
	encoders map[catalog.Recipe]loadEncoder
}

// New returns a Checkup that has loaded nothing and opened no connection.
func New(cfg *config.Config) *Checkup {
	return &Checkup{config: cfg, encoders: map[catalog.Recipe]loadEncoder{}}
}

// Engines examines the replicas and the members of the groups, reaching them as the gateway would and with its
// timeouts. trialTimeout bounds the one-token generations of each engine together, and 0 leaves them out. The only
// error is that ctx ended.
func (c *Checkup) Engines(ctx context.Context, trialTimeout time.Duration) (*Report, error) {
	members, warnings := c.discover(ctx)
	report := &Report{warnings: warnings}
	for _, replica := range slices.Concat(c.config.Replicas, members) {
		report.exams = append(report.exams, &exam{Checkup: c, replica: replica})
	}
	each(ctx, report.exams, func(e *exam) { e.run(ctx, trialTimeout) })
	if err := context.Cause(ctx); err != nil {
		return nil, fmt.Errorf("stopped before every engine had answered: %w", err)
	}
	warnings, report.errors = compare(report.exams, c.config)
	report.warnings = append(report.warnings, warnings...)
	return report, nil
}

// discover returns the members of the groups. A group with none is only a warning, as it may be scaled to zero.
func (c *Checkup) discover(ctx context.Context) (members []config.Replica, warnings []string) {
	type lookup struct {
		group   string
		resolve func() ([]config.Replica, error)
		members []config.Replica
		err     error
	}
	var lookups []*lookup
	for _, g := range c.config.Discovery.DNS {
		lookups = append(lookups, &lookup{group: "DNS group " + g.Name, resolve: func() ([]config.Replica, error) { return roster.Resolve(ctx, g) }})
	}
	for _, g := range c.config.Discovery.Kubernetes {
		lookups = append(lookups, &lookup{group: "Kubernetes group " + g.Name, resolve: func() ([]config.Replica, error) { return roster.ReadyPods(ctx, g) }})
	}
	each(ctx, lookups, func(l *lookup) { l.members, l.err = l.resolve() })
	for _, l := range lookups {
		if members = append(members, l.members...); l.err != nil && len(l.members) == 0 {
			warnings = append(warnings, fmt.Sprintf("the %s gives no engine: %v", l.group, l.err))
		} else if l.err != nil {
			warnings = append(warnings, fmt.Sprintf("the %s needs a fix: %v", l.group, l.err))
		}
	}
	return members, warnings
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
