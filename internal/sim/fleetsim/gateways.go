package fleetsim

import (
	"fmt"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// A gateway sends its news every shareGap. Each other gateway gets it from 1 ms to shareDelay later, or with a
	// chance of shareLoss never.
	shareGap, shareDelay = 50 * time.Millisecond, 30 * time.Millisecond
	shareLoss            = 0.02
	// For the last outageLength of every outageGap, no news gets through at all.
	outageGap, outageLength = time.Minute, 2 * time.Second
)

// gateway is a router, and what it has seen of the engines.
type gateway struct {
	*router.Router
	name   string
	pool   *router.Pool
	tickAt time.Duration // of the earliest tick on the heap
}

// view is one gateway's handle on one engine. Each gateway scrapes it and follows its events for itself.
type view struct {
	gateway *gateway
	replica *replica
	routed  *fleet.Replica
	scraped fleet.Load // on its way to the router
	feed    feed
}

// letter is news on its way.
type letter struct {
	from string
	news router.News
}

func (r *run) addGateway() error {
	defaults := GatewayConfig(r.Policy, r.Engines[0])
	settings := defaults.RouterConfig()
	settings.Seed, r.scrapeGap = r.Seed, defaults.Load.ScrapeInterval
	if r.Tune != nil {
		r.Tune(&settings)
	}
	pool, err := router.NewPool(r.Policy, defaults.Routing.PolicySettings(&defaults.Routing.CostModel))
	if err != nil {
		return err
	}
	g := &gateway{Router: router.New(settings), name: fmt.Sprint("gateway-", len(r.gateways)), pool: pool, tickAt: fleet.Never}
	r.gateways = append(r.gateways, g)
	members := make([]*fleet.Replica, len(r.fleet))
	for i, p := range r.fleet {
		members[i] = r.addView(g, p).routed
	}
	g.SetMembers(pool, members)
	if r.Gateways > 1 && !r.Isolated {
		g.Join(g.name)
		r.events.push(event{at: time.Duration(r.shareRandom.Int64N(int64(shareGap))), kind: newsLeaves, gateway: g})
	}
	return nil
}

// gatewayOf is the splitter in front of the gateways. It knows nothing of conversations.
func (r *run) gatewayOf(request int) *gateway {
	return r.gateways[kv.Mix(kv.Mix(^r.Seed)+uint64(request))%uint64(len(r.gateways))]
}

func (r *run) share(g *gateway) {
	r.events.push(event{at: r.now + shareGap, kind: newsLeaves, gateway: g})
	news, _ := g.Export(r.now)
	if r.now%outageGap >= outageGap-outageLength {
		return
	}
	l := &letter{g.name, news}
	for _, other := range r.gateways {
		if other != g && r.shareRandom.Float64() >= shareLoss {
			delay := time.Millisecond + time.Duration(r.shareRandom.Int64N(int64(shareDelay-time.Millisecond)))
			r.events.push(event{at: r.now + delay, kind: newsArrives, gateway: other, letter: l})
		}
	}
}

// serveTickets does what a router asks of its caller after every call.
func (r *run) serveTickets(g *gateway) {
	for _, ticket := range g.Ready() {
		c := r.waiting[ticket]
		delete(r.waiting, ticket)
		r.routed(c, ticket.Lease, ticket.Err)
	}
	if deadline, ok := g.Deadline(); ok && deadline < g.tickAt {
		g.tickAt = max(deadline, r.now)
		r.events.push(event{at: g.tickAt, kind: tick, gateway: g})
	}
}
