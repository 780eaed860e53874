package fleetsim

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// As with a real store, a gateway leaves its news and collects the others' in one exchange, every defaultShareGap. News
	// can be collected storeDelay after it was left. A share shareLoss of the exchanges fail.
	defaultShareGap, storeDelay = 25 * time.Millisecond, time.Millisecond
	shareLoss                   = 0.02
	// For the last outageLength of every outageGap they all do.
	outageGap, outageLength = time.Minute, 2 * time.Second
)

// gateway is a router, and what it has seen of the engines.
type gateway struct {
	*router.Router
	name   string
	pool   *router.Pool
	tickAt time.Duration // of the earliest tick on the heap
	inbox  []letter      // in the store
}

// view is one gateway's handle on one engine. Each gateway scrapes it and follows its events for itself.
type view struct {
	gateway *gateway
	replica *replica
	routed  *fleet.Replica
	scraped fleet.Load // on its way to the router
	feed    feed
}

// letter is a gateway's news, and when it left.
type letter struct {
	router.News
	from string
	left time.Duration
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
		r.events.push(event{at: time.Duration(r.shareRandom.Int64N(int64(r.ShareGap))), kind: exchanges, gateway: g})
	}
	return nil
}

// gatewayOf is the splitter in front of the gateways. It knows nothing of conversations.
func (r *run) gatewayOf(request int) *gateway {
	return r.gateways[kv.Mix(kv.Mix(^r.Seed)+uint64(request))%uint64(len(r.gateways))]
}

func (r *run) exchange(g *gateway) {
	r.events.push(event{at: r.now + r.ShareGap, kind: exchanges, gateway: g})
	if r.now%outageGap >= outageGap-outageLength || r.shareRandom.Float64() < shareLoss {
		return
	}
	news, _ := g.Export(r.now)
	for _, other := range r.gateways {
		if other != g {
			other.inbox = append(other.inbox, letter{news, g.name, r.now})
		}
	}
	read := 0
	for ; read < len(g.inbox) && g.inbox[read].left+storeDelay <= r.now; read++ {
		l := g.inbox[read]
		l.Placements = slices.Clone(l.Placements)
		for i := range l.Placements {
			l.Placements[i].Age += r.now - l.left
		}
		g.Import(r.now, l.from, l.News)
	}
	g.inbox = slices.Delete(g.inbox, 0, read)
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
