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

// lock takes the lock and returns the router's time, which is read under it so that it never goes back.
func (d *Dispatcher) lock() time.Duration {
	if !d.mu.TryLock() {
		d.lockContended()
	}
	return d.now()
}

func (d *Dispatcher) now() time.Duration { return time.Since(d.origin) }

// unlock wakes the requests that the router has answered, sets the timer for the rest, and drops the lock.
func (d *Dispatcher) unlock() {
	defer d.mu.Unlock()
	for _, ticket := range d.core.Ready() {
		close(d.waiters[ticket])
		delete(d.waiters, ticket)
	}
	if deadline, ok := d.core.Deadline(); ok && deadline < d.timerSet {
		d.timerSet = deadline
		d.timer.Reset(deadline - time.Since(d.origin))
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

// AddReplica adds an engine.
func (d *Dispatcher) AddReplica(spec fleet.Spec) *fleet.Replica {
	d.lock()
	defer d.unlock()
	return d.core.AddReplica(spec)
}

// SetMembers replaces a pool's replicas.
func (d *Dispatcher) SetMembers(pool *router.Pool, replicas []*fleet.Replica) {
	d.lock()
	defer d.unlock()
	d.core.SetMembers(pool, replicas)
}

// Probed applies a health check, and reports whether the replica is up after it.
func (d *Dispatcher) Probed(replica *fleet.Replica, result fleet.Probe) bool {
	now := d.lock()
	defer d.unlock()
	return d.core.Probed(now, replica, result)
}

// Up reports whether a replica passes its probes.
func (d *Dispatcher) Up(replica *fleet.Replica) bool {
	d.lock()
	defer d.unlock()
	return replica.Up()
}

// Reported applies a replica's own account of its load, one for each rank, and so says how many it has.
func (d *Dispatcher) Reported(replica *fleet.Replica, loads []fleet.Load) {
	now := d.lock()
	defer d.unlock()
	if d.core.SetRanks(replica, len(loads)); !replica.Removed() {
		for rank, load := range loads {
			d.core.Reported(now, replica.Targets[rank], load)
		}
	}
}

// Serving reports whether some model has a replica that can be sent requests.
func (d *Dispatcher) Serving() bool {
	now := d.lock()
	defer d.unlock()
	return d.core.Serving(now)
}

// RemoveReplica forgets an engine that is in no pool, and reports false if requests still run there.
func (d *Dispatcher) RemoveReplica(replica *fleet.Replica) bool {
	now := d.lock()
	defer d.unlock()
	return d.core.RemoveReplica(now, replica)
}

// Cordon keeps new requests away from a replica, or lets them back.
func (d *Dispatcher) Cordon(replica *fleet.Replica, on bool) {
	now := d.lock()
	defer d.unlock()
	d.core.Cordon(now, replica, on)
}

// Watch takes a replica's latest signs of life, and judges its silence.
func (d *Dispatcher) Watch(replica *fleet.Replica, signs fleet.Signs) router.Verdict {
	now := d.lock()
	defer d.unlock()
	return d.core.Watch(now, replica, signs)
}

// Status describes a replica.
func (d *Dispatcher) Status(replica *fleet.Replica) router.Status {
	now := d.lock()
	defer d.unlock()
	return d.core.Status(now, replica)
}

// InRotation reports whether a replica passes its probes and is neither ejected nor cordoned.
func (d *Dispatcher) InRotation(replica *fleet.Replica) bool {
	now := d.lock()
	defer d.unlock()
	return replica.InRotation(now)
}

// Reconfigure replaces the router's settings. With keepSeed, the new seed is not used.
func (d *Dispatcher) Reconfigure(config router.Config, keepSeed bool) {
	d.lock()
	defer d.unlock()
	d.core.Reconfigure(config, keepSeed)
}

// SetLimits changes a replica's caps and the size of its cache.
func (d *Dispatcher) SetLimits(replica *fleet.Replica, spec fleet.Spec) {
	d.lock()
	defer d.unlock()
	d.core.SetLimits(replica, spec)
}
