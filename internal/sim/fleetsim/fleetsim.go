// Package fleetsim runs a fleet in virtual time: the production router core and the simulator's engine core, driven
// from one heap of events. Equal inputs give equal results. It imports the two cores, config, workload and measure.
//
// The router knows no more than it does in life. Requests, first tokens and completions cross a network, metrics and
// cache events arrive late and now and then not at all, and an answer that is not streamed shows nothing until it ends.
package fleetsim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// defaultHop is the time from the gateway to an engine's scheduler, and again for the way back.
const defaultHop = time.Millisecond

// Config describes a fleet and its clients.
type Config struct {
	Engines []engine.Config // the router keeps an exact index of those that have Events
	Policy  string
	Seed    uint64

	NonStreamed    float64       // the share of requests that are not streamed
	WaitForAnswers bool          // a conversation's next turn follows its last answer, not the schedule
	Curve          bool          // steps take a time that does not follow the router's formula
	Hop            time.Duration // 0 is a millisecond

	// Terms, if set, gives each request its tenant, priority and objective.
	Terms func(request int) router.Terms
	// Watch, if set, sees each request as it ends, and stops the run by returning false.
	Watch func(request int, sample *measure.Sample) bool
}

// Result is a finished run.
type Result struct {
	Samples []measure.Sample // in the order of the requests
	Queued  int              // requests that waited in the router
	Replays int              // gaps in the streams of cache events
}

// ErrStopped is the error of a run that Watch ended.
var ErrStopped = errors.New("the run was stopped early")

// run is the state of one Run.
type run struct {
	Config
	Result
	now    time.Duration
	events events
	random *rand.Rand
	// Cache events have chances of their own, so that they leave the rest of a run's as they were.
	feedRandom *rand.Rand

	router       *router.Router
	pool         *router.Pool
	replicas     map[*fleet.Replica]*replica
	blockSize    int
	scrapeGap    time.Duration
	tickAt       time.Duration // of the earliest tick on the heap
	waiting      map[*router.Ticket]*call
	spareCalls   []*call
	spareBatches []*batch

	requests []workload.Request
	nextTurn []int  // by request: the turn that waits for its answer, or 0
	follows  []bool // by request: it is sent by the turn before it
	open     int    // requests that have not ended
	stopped  bool
}

// Run sends the requests through a cold fleet.
func Run(ctx context.Context, c Config, requests []workload.Request) (*Result, error) {
	r, err := newRun(c, requests)
	if err != nil {
		return nil, err
	}
	r.scheduleArrival(0)
	for n := 0; r.open > 0; n++ {
		if r.stopped {
			return nil, ErrStopped
		}
		if n%(1<<14) == 0 && ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		e := r.events.pop()
		r.now = e.at
		r.handle(e)
	}
	return &r.Result, nil
}

func newRun(c Config, requests []workload.Request) (*run, error) {
	if len(c.Engines) == 0 {
		return nil, errors.New("a fleet needs at least one engine")
	}
	if c.Hop == 0 {
		c.Hop = defaultHop
	}
	defaults := GatewayConfig(c.Policy, c.Engines[0])
	settings := defaults.RouterConfig()
	settings.Seed = c.Seed
	pool, err := router.NewPool(c.Policy, defaults.Routing.PolicySettings(&defaults.Routing.CostModel))
	if err != nil {
		return nil, err
	}
	r := &run{
		Config: c, Result: Result{Samples: make([]measure.Sample, len(requests))},
		random: rand.New(rand.NewPCG(c.Seed, 0)), feedRandom: rand.New(rand.NewPCG(c.Seed, 1)),
		router: router.New(settings), pool: pool, replicas: map[*fleet.Replica]*replica{},
		blockSize: c.Engines[0].BlockSize, scrapeGap: defaults.Load.ScrapeInterval,
		tickAt: fleet.Never, waiting: map[*router.Ticket]*call{},
		requests: requests, open: len(requests),
	}
	var members []*fleet.Replica
	for i, e := range c.Engines {
		if e.BlockSize != r.blockSize {
			return nil, fmt.Errorf("engine %d has blocks of %d tokens, and the first of %d: they must agree", i, e.BlockSize, r.blockSize)
		}
		replica, err := r.addReplica(fmt.Sprint("sim-", i), e)
		if err != nil {
			return nil, err
		}
		members = append(members, replica.routed)
	}
	r.router.SetMembers(pool, members)
	r.linkTurns()
	return r, nil
}

// GatewayConfig is the config that a policy is measured with: the defaults. The default policy runs uncalibrated, as it
// does for a user who gives only URLs. The others do not learn, so in fairness they are told an engine's true speed.
func GatewayConfig(policyName string, e engine.Config) *config.Config {
	c, l := config.Default(), e.Latency
	if c.Routing.DefaultPolicy = policyName; policyName != policy.FleetCost {
		c.Routing.CostModel = config.CostModel{
			PrefillTokenSecs: l.PrefillToken.Seconds(), PrefillPairSecs: l.PrefillPairNanos / 1e9,
			PrefillFixedSecs: l.PrefillFixed.Seconds(), DecodeInterferenceSecs: l.DecodeSeq.Seconds(),
			CPULoadTokenSecs: e.Offload.CPULoadToken.Seconds(), DiskLoadTokenSecs: e.Offload.DiskLoadToken.Seconds(),
		}
	}
	return c
}

func (r *run) handle(e event) {
	switch e.kind {
	case stepEnds:
		r.endStep(e.replica)
		return
	case reachesEngine:
		r.admit(e.call)
		return
	case scrapeStarts:
		r.scrape(e.replica)
		return
	case arrives:
		r.arrive(e.request)
	case firstTokenReturns:
		r.firstToken(e.call)
	case answerReturns:
		r.answered(e.call)
	case scrapeReturns:
		r.router.Reported(r.now, e.replica.routed.Targets[0], e.replica.scraped)
	case batchArrives:
		r.receive(e.replica, e.request)
	case replayReturns:
		r.replayed(e.replica)
	case tick:
		if r.now != r.tickAt {
			return // another deadline has replaced this one
		}
		r.tickAt = fleet.Never
		r.router.Tick(r.now)
	}
	r.serveTickets()
}

// serveTickets does what the router asks of its caller after every call.
func (r *run) serveTickets() {
	for _, ticket := range r.router.Ready() {
		c := r.waiting[ticket]
		delete(r.waiting, ticket)
		r.routed(c, ticket.Lease, ticket.Err)
	}
	if deadline, ok := r.router.Deadline(); ok && deadline < r.tickAt {
		r.tickAt = max(deadline, r.now)
		r.events.push(event{at: r.tickAt, kind: tick})
	}
}
