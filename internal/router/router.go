// Package router decides where and when each request goes. It is a core: it does no I/O, reads no clock, starts no
// goroutine and takes no lock, so the same code runs behind sockets and in virtual time. It imports only kv and its
// own subpackages.
//
// One caller at a time drives it, passing a time that never goes back. After each call that caller collects Ready,
// and arranges to call Tick at Deadline.
package router

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/index"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Why a request was rejected.
var (
	ErrNoReplica = errors.New("no replica that serves it is healthy")
	ErrFleetFull = errors.New("every healthy replica is at its max_concurrency or max_pending")
	ErrQueueFull = errors.New("the router's queue is at routing.queue.max_length")
)

// Config holds the settings that all models share.
type Config struct {
	Seed                  uint64
	Health                fleet.HealthRules
	DefaultCapacityBlocks int
	MaxLoadAge            time.Duration

	MaxQueueLength int           // 0: nothing ever waits
	MaxQueueWait   time.Duration // after which a request goes to its best target, shut or not
}

// Router holds the fleet, the index and the queue.
type Router struct {
	config   Config
	index    *index.Index
	outlines *index.Index // with the same slots
	targets  []*target    // by cache slot
	pools    []*Pool
	queue    queue

	// Scratch space of the latest offer.
	candidates    []policy.Candidate
	blocks, links []index.Depth
	view          policy.Request
	quote         quote
}

// target adds the requests that wait for it to a target of the fleet.
type target struct {
	*fleet.Target
	waiters      waiters
	waitingPrice time.Duration
	recheckAt    time.Duration // meaningful while there are waiters
}

// New returns a router with no replica.
func New(config Config) *Router {
	return &Router{config: config, index: index.New(), outlines: index.New()}
}

// AddReplica adds an engine. It gets requests once it is in a pool and has passed a probe.
func (r *Router) AddReplica(spec fleet.Spec) *fleet.Replica {
	replica := fleet.NewReplica(spec, &r.config.Health)
	r.targets = append(r.targets, &target{Target: replica.AddTarget(r.index, r.outlines, r.config.DefaultCapacityBlocks)})
	return replica
}

// Pool is the replicas that serve one model, and the policy that chooses among them.
type Pool struct {
	policyName string
	policy     policy.Policy
	cost       cost.Model

	replicas []*fleet.Replica
	targets  []*target
	commits  uint64
}

// NewPool returns an empty pool, which a router adopts at the first SetMembers.
func NewPool(policyName string, settings policy.Settings) (*Pool, error) {
	p, err := policy.New(policyName, settings)
	if err != nil {
		return nil, err
	}
	return &Pool{policyName: policyName, policy: p, cost: settings.Cost}, nil
}

// Policy returns the name of the pool's policy. It may be called at any time, from any goroutine.
func (p *Pool) Policy() string { return p.policyName }

// SetMembers replaces a pool's replicas. Requests on one that leaves finish there.
func (r *Router) SetMembers(pool *Pool, replicas []*fleet.Replica) {
	r.pools = slices.DeleteFunc(r.pools, func(p *Pool) bool { return p == pool })
	if len(replicas) > 0 {
		r.pools = append(r.pools, pool)
	}
	pool.replicas, pool.targets = replicas, nil
	for _, replica := range replicas {
		for _, t := range replica.Targets {
			pool.targets = append(pool.targets, r.targets[t.Cache.Slot()])
		}
	}
	slices.SortFunc(pool.targets, func(a, b *target) int { return cmp.Compare(a.Cache.Slot(), b.Cache.Slot()) })
}

// Request is one attempt's question. The router reads it until it has answered with a lease or a rejection.
type Request struct {
	Pool    *Pool
	Prompt  *kv.Prompt
	Session uint64 // a digest of the conversation's name, or 0
	Stream  bool
	Tried   []*fleet.Replica // by earlier attempts; offered again only if no other is usable
}

// Route answers with exactly one of a lease, a ticket that waits for one, and a rejection.
func (r *Router) Route(now time.Duration, req *Request) (*Lease, *Ticket, error) {
	r.advance(now)
	d, err := r.decide(now, req, nil)
	if err != nil {
		return nil, nil, err
	}
	turn := now + d.Yield
	if !r.mustWait(now, d, turn) {
		return r.book(now, d), nil, nil
	}
	if r.queue.round.Len() >= r.config.MaxQueueLength {
		return nil, nil, ErrQueueFull
	}
	ticket := &Ticket{req: req, turn: turn, expires: now + r.config.MaxQueueWait}
	r.park(now, ticket, d)
	return nil, ticket, nil
}

// Probed applies a health check, and reports whether the replica is up after it.
func (r *Router) Probed(now time.Duration, replica *fleet.Replica, result fleet.Probe) bool {
	replica.Probed(result)
	for _, t := range replica.Targets {
		r.release(now, r.targets[t.Cache.Slot()])
	}
	return replica.Up()
}

// Reported applies a target's own account of its load.
func (r *Router) Reported(now time.Duration, t *fleet.Target, load fleet.Load) {
	t.Report(load, now+r.config.MaxLoadAge)
	r.release(now, r.targets[t.Cache.Slot()])
}

// Serving reports whether some model has a replica that is up.
func (r *Router) Serving() bool {
	return slices.ContainsFunc(r.pools, func(p *Pool) bool { return slices.ContainsFunc(p.replicas, (*fleet.Replica).Up) })
}
