// Package dispatch lets many goroutines share the router: it owns the one lock, the clock and the waiters.
// It imports only kv and the router core.
package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Dispatcher is a router that is safe for concurrent use. Its methods mean what the router's do.
type Dispatcher struct {
	origin   time.Time
	timer    *time.Timer
	urgent   atomic.Int32 // callers that wait for the lock, and are not applying events
	applying atomic.Bool  // the lock is held for a turn of events

	// mu guards the router and the fields below. Nothing done under it parses, hashes, logs or blocks.
	mu       sync.Mutex
	core     *router.Router
	waiters  map[*router.Ticket]chan struct{}
	timerSet time.Duration // when the timer will fire, or fleet.Never
}

// New returns a dispatcher around a new router. Waiting requests are served on time only while Run runs.
func New(config router.Config) *Dispatcher {
	return &Dispatcher{
		origin:   time.Now(),
		timer:    time.NewTimer(fleet.Never),
		core:     router.New(config),
		waiters:  map[*router.Ticket]chan struct{}{},
		timerSet: fleet.Never,
	}
}

// Run drives the router's deadlines until ctx is done.
func (d *Dispatcher) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.timer.C:
			now := d.lock()
			d.timerSet = fleet.Never
			d.core.Tick(now)
			d.unlock()
		}
	}
}

// Acquire returns a lease, waiting for it if the router says so. The caller must end it with Done.
// The error is a rejection by the router, or the cause of ctx's end.
func (d *Dispatcher) Acquire(ctx context.Context, req *router.Request) (*router.Lease, error) {
	lease, ticket, answered, err := d.route(req)
	if ticket == nil {
		return lease, err
	}
	select {
	case <-answered:
		return ticket.Lease, ticket.Err
	case <-ctx.Done():
		now := d.lock()
		defer d.unlock()
		delete(d.waiters, ticket)
		d.core.Cancel(now, ticket)
		return nil, context.Cause(ctx)
	}
}

func (d *Dispatcher) route(req *router.Request) (lease *router.Lease, ticket *router.Ticket, answered chan struct{}, err error) {
	now := d.lock()
	defer d.unlock()
	if lease, ticket, err = d.core.Route(now, req); ticket != nil {
		answered = make(chan struct{})
		d.waiters[ticket] = answered
	}
	return lease, ticket, answered, err
}

// FirstToken reports a lease's first output.
func (d *Dispatcher) FirstToken(lease *router.Lease) {
	now := d.lock()
	defer d.unlock()
	d.core.FirstToken(now, lease)
}

// Done ends a lease.
func (d *Dispatcher) Done(lease *router.Lease, outcome router.Outcome, usage fleet.Usage) router.Ending {
	now := d.lock()
	defer d.unlock()
	return d.core.Done(now, lease, outcome, usage)
}

// Explain says what Acquire would do now.
func (d *Dispatcher) Explain(req *router.Request) router.Explanation {
	now := d.lock()
	defer d.unlock()
	return d.core.Explain(now, req)
}

// Reconfigure replaces the router's settings. With keepSeed, the new seed is not used.
func (d *Dispatcher) Reconfigure(config router.Config, keepSeed bool) {
	d.lock()
	defer d.unlock()
	d.core.Reconfigure(config, keepSeed)
}
