// Package fleetsim runs a fleet in virtual time: the production router core and the simulator's engine core, driven
// from one heap of events. Equal inputs give equal results. It imports the two cores, config, workload and measure.
//
// The router knows no more than it does in life. Requests, first tokens and completions cross a network, metrics and
// cache events arrive late and now and then not at all, and an answer that is not streamed shows nothing until it ends.
// So does the news of other gateways.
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
	Roles   []fleet.Role // one for each engine; nil if all have both

	Gateways int           // behind a random splitter; 0 is 1
	Isolated bool          // they tell one another nothing
	ShareGap time.Duration // between their exchanges of news; 0 is 25 ms
	// Tune, if set, changes each router's settings from the defaults.
	Tune func(*router.Config)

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
	Split   int              // requests that had a prefill leg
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
	// Cache events and gateways' news have chances of their own, so that they leave the rest of a run's as they were.
	feedRandom, shareRandom *rand.Rand

	gateways     []*gateway
	fleet        []*replica
	replicas     map[*fleet.Replica]*replica // by every gateway's handle
	blockSize    int
	scrapeGap    time.Duration
	waiting      map[*router.Ticket]*call
	spareCalls   []*call
	spareBatches []*batch

	requests []workload.Request
	turns    workload.Turns
	open     int // requests that have not ended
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
	switch {
	case len(c.Engines) == 0:
		return nil, errors.New("a fleet needs at least one engine")
	case c.Roles != nil && len(c.Roles) != len(c.Engines):
		return nil, fmt.Errorf("there are %d roles for %d engines", len(c.Roles), len(c.Engines))
	case c.Gateways < 0 || c.Gateways > router.MaxPeers+1:
		return nil, fmt.Errorf("a fleet has from 1 to %d gateways, not %d", router.MaxPeers+1, c.Gateways)
	}
	if c.Hop == 0 {
		c.Hop = defaultHop
	}
	if c.ShareGap <= 0 {
		c.ShareGap = defaultShareGap
	}
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(c.Seed, n)) }
	r := &run{
		Config: c, Result: Result{Samples: make([]measure.Sample, len(requests))},
		random: stream(0), feedRandom: stream(1), shareRandom: stream(2),
		replicas: map[*fleet.Replica]*replica{}, blockSize: c.Engines[0].BlockSize, waiting: map[*router.Ticket]*call{},
		requests: requests, open: len(requests),
	}
	for i, e := range c.Engines {
		if e.BlockSize != r.blockSize {
			return nil, fmt.Errorf("engine %d has blocks of %d tokens, and the first of %d: they must agree", i, e.BlockSize, r.blockSize)
		}
		spec := fleet.Spec{ID: fmt.Sprint("sim-", i)}
		if c.Roles != nil {
			spec.Role = c.Roles[i]
		}
		if err := r.addReplica(spec, e); err != nil {
			return nil, err
		}
	}
	for range max(c.Gateways, 1) {
		if err := r.addGateway(); err != nil {
			return nil, err
		}
	}
	if c.WaitForAnswers {
		r.turns = workload.LinkTurns(requests)
	}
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
	case reachesEngine:
		r.admit(e.call, e.call.lease, &e.call.work, answerReturns)
	case reachesPrefill:
		r.admit(e.call, e.call.lease.Prefill, &e.call.prefill, prefillReturns)
	case scrapeStarts:
		r.scrape(e.view)
	default:
		g := r.gatewayFor(&e)
		r.tell(g, &e)
		r.serveTickets(g)
	}
}

func (r *run) gatewayFor(e *event) *gateway {
	switch {
	case e.call != nil:
		return e.call.gateway
	case e.view != nil:
		return e.view.gateway
	case e.gateway != nil:
		return e.gateway
	}
	return r.gatewayOf(e.request)
}

// tell handles an event that reaches a gateway.
func (r *run) tell(g *gateway, e *event) {
	switch e.kind {
	case arrives:
		r.arrive(g, e.request)
	case prefillReturns:
		r.prefilled(e.call)
	case firstTokenReturns:
		r.firstToken(e.call)
	case answerReturns:
		r.answered(e.call)
	case scrapeReturns:
		g.Reported(r.now, e.view.routed.Targets[0], e.view.scraped)
	case batchArrives:
		r.receive(e.view, e.request)
	case replayReturns:
		r.replayed(e.view)
	case exchanges:
		r.exchange(g)
	case tick:
		if r.now == g.tickAt { // otherwise another deadline has replaced this one
			g.tickAt = fleet.Never
			g.Tick(r.now)
		}
	}
}
