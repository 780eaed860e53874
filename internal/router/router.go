// Package router decides where and when each request goes. It is a core: it does no I/O, reads no clock, starts no
// goroutine and takes no lock, so the same code runs behind sockets and in virtual time. It imports only kv and its
// own subpackages.
//
// One caller at a time drives it, passing a time that never goes back. After each call that caller collects Ready,
// and arranges to call Tick at Deadline.
package router

import (
	"errors"
	"time"

	"github.com/inferrail/inferrail/internal/router/admit"
	"github.com/inferrail/inferrail/internal/router/exact"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/index"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Why a request was rejected.
var (
	ErrNoReplica = errors.New("no replica that serves it is healthy")
	ErrFleetFull = errors.New("every healthy replica is at its max_concurrency or max_pending")
	ErrQueueFull = errors.New("the router's queue is at routing.queue.max_length")
	ErrNoBudget  = errors.New("the retries that retry.budget_percent allows are used up")

	// These are for a request that only one replica can answer.
	ErrOwnerLeft = errors.New("the replica that holds the previous response does not serve it")
	ErrOwnerDown = errors.New("the replica that holds the previous response is not healthy")
	ErrOwnerFull = errors.New("the replica that holds the previous response is at its max_concurrency or max_pending")
)

// Config holds the settings that all models share.
type Config struct {
	Seed                  uint64
	Health                fleet.HealthRules
	DefaultCapacityBlocks int
	MaxLoadAge            time.Duration
	RetryBudgetPercent    int

	MaxQueueLength int           // 0: nothing ever waits
	MaxQueueWait   time.Duration // after which a request goes to its best target, shut or not

	// MinSplitTokens is the least that a request must have to compute for its prefill to go to a replica of its own.
	MinSplitTokens int
}

// Router holds the fleet, the index and the queue.
type Router struct {
	config   Config
	index    *index.Index
	outlines *index.Index // with the same slots
	mirrors  *exact.Index // and again
	targets  []*target    // by cache slot
	pools    []*Pool
	queue    queue
	peers    peers
	atWork   bool // some request has been booked

	// Scratch space of the latest offer.
	asker         *admit.Tenant
	candidates    []policy.Candidate
	blocks, links []index.Depth
	mirrored      []exact.Depth // empty if no mirror has anything
	nothing       exact.Depth
	view          policy.Request
	quote         quote
}

// target adds the requests that wait for it to a target of the fleet.
type target struct {
	*fleet.Target
	name         Offered
	waiting      int
	lanes        []*lane
	waitingPrice time.Duration
	recheckAt    time.Duration // meaningful while there are waiters

	// The pool that last gave it a request, and that one's count of commits then.
	pickedIn *Pool
	pickedAt uint64

	*conduct // kept apart for its size, so that the targets which a decision walks lie close together
}

func (r *Router) targetOf(t *fleet.Target) *target { return r.targets[t.Cache.Slot()] }

// New returns a router with no replica.
func New(config Config) *Router {
	return &Router{config: config, index: index.New(), outlines: index.New(), mirrors: exact.New()}
}

// Reconfigure replaces the settings. With keepSeed, the new seed is not used.
func (r *Router) Reconfigure(config Config, keepSeed bool) {
	if keepSeed {
		config.Seed = r.config.Seed
	}
	r.config = config
}

// Route answers with exactly one of a lease, a ticket that waits for one, and a rejection.
func (r *Router) Route(now time.Duration, req *Request) (*Lease, *Ticket, error) {
	r.advance(now)
	d, err := r.ask(now, req, tenantOf(req), nil)
	if err != nil {
		return nil, nil, err
	}
	v := r.judge(now, d)
	if r.noteArrival(now, d); v.err != nil {
		return nil, nil, v.err
	}
	if !v.waits {
		return r.grant(now, d, 0), nil, nil
	}
	ticket := &Ticket{req: req, tenant: r.asker, arrived: now, turn: v.turn, expires: now + r.config.MaxQueueWait}
	r.enqueue(now, ticket, d, v.displaced)
	return nil, ticket, nil
}

// verdict is what is to become of a newcomer.
type verdict struct {
	err       error
	waits     bool
	turn      time.Duration
	displaced *Ticket // gives up its place in a full queue
}

// judge changes nothing.
func (r *Router) judge(now time.Duration, d decision) verdict {
	v := verdict{turn: now + d.Yield}
	if terms := &d.req.Terms; terms.Objective > 0 {
		v.turn = now - max(terms.Elapsed, 0) // a wait can be foretold only if nobody of the same tenant will pass
	}
	if v.err = r.shed(now, d, nil); v.err != nil {
		return v
	}
	if v.waits = r.mustWait(now, d, v.turn, nil); v.waits && r.queue.round.Len() >= r.config.MaxQueueLength {
		if v.displaced = r.queue.displacedBy(r.asker, d.req.Terms.Weight); v.displaced == nil {
			v.err = ErrQueueFull
		}
	}
	return v
}
