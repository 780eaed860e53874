package router_test

import (
	"fmt"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// bed is a router with default settings, one pool of healthy replicas and a clock that the test moves.
type bed struct {
	*router.Router
	t        failer
	now      time.Duration
	pool     *router.Pool
	replicas []*fleet.Replica
	fresh    uint64
	offer    *router.Offer // if set, timed decisions fill it in
	name     string        // among gateways
	spare    []kv.Hash     // memory for the next prompt's blocks
}

func newBed(t failer, policy string, replicas int, adjust func(*config.Config, *fleet.Spec)) *bed {
	cfg, spec := config.Default(), fleet.Spec{}
	cfg.Routing.Seed = 1
	if adjust != nil {
		adjust(cfg, &spec)
	}
	pool, err := router.NewPool(policy, cfg.Routing.PolicySettings(&cfg.Routing.CostModel))
	if err != nil {
		t.Fatalf("%v", err)
	}
	b := &bed{Router: router.New(cfg.RouterConfig()), t: t, pool: pool, fresh: 1 << 32}
	for i := range replicas {
		spec.ID = fmt.Sprint("r", i)
		b.replicas = append(b.replicas, b.AddReplica(spec))
		b.Probed(0, b.replicas[i], fleet.Passed)
	}
	b.SetMembers(pool, b.replicas)
	return b
}

// request returns a stream whose prompt is shared tokens of the given family, and then unique ones.
func (b *bed) request(family uint64, shared, unique int) *router.Request {
	b.fresh++
	prompt := &kv.Prompt{Exact: true, Tokens: shared + unique, BlockTokens: 16, Blocks: b.spare}
	for end := 16; end <= prompt.Tokens; end += 16 {
		name := family
		if end > shared {
			name = b.fresh
		}
		h := kv.Mix(kv.Mix(name) + uint64(end))
		prompt.Blocks = append(prompt.Blocks, kv.Hash{Hi: h, Lo: kv.Mix(h)})
	}
	return &router.Request{Pool: b.pool, Prompt: prompt, Stream: true}
}

// lease routes a request that must not wait.
func (b *bed) lease(req *router.Request) *router.Lease {
	b.t.Helper()
	lease, ticket, err := b.Route(b.now, req)
	if lease == nil {
		b.t.Fatalf("no lease: waits %v, error %v", ticket != nil, err)
	}
	return lease
}

// on routes a request to a given replica, by having tried all the others.
func (b *bed) on(replica int, req *router.Request) *router.Lease {
	b.t.Helper()
	req.Tried = append(append(req.Tried, b.replicas[:replica]...), b.replicas[replica+1:]...)
	return b.lease(req)
}

// Done ends a lease with no usage, and returns for how long that ejected its replica.
func (b *bed) Done(now time.Duration, lease *router.Lease, outcome router.Outcome) time.Duration {
	return b.Router.Done(now, lease, outcome, fleet.Usage{}).Ejection
}

func (b *bed) finish(lease *router.Lease) {
	b.FirstToken(b.now, lease)
	b.Done(b.now, lease, router.Succeeded)
}

// cached is what each replica is predicted to hold of a request.
func (b *bed) cached(req *router.Request) (tokens []int) {
	for _, t := range b.Explain(b.now, req).Targets {
		tokens = append(tokens, t.Match[kv.GPU])
	}
	return tokens
}

// teach shows the router that a replica works through prompts one at a time, at about the default speed.
func (b *bed) teach(replica int) {
	for burst := range 20 {
		var leases []*router.Lease
		for range 1 + burst%4 {
			req := b.request(0, 0, 240)
			req.Only = b.replicas[replica]
			leases = append(leases, b.lease(req))
		}
		for _, lease := range leases {
			b.now += 29 * time.Millisecond
			b.finish(lease)
		}
	}
}

func (b *bed) join(name string) *bed {
	b.name = name
	b.Join(name)
	return b
}

// tell gives other gateways this one's news, all of which must make sense to them.
func (b *bed) tell(others ...*bed) {
	b.t.Helper()
	news, _ := b.Export(b.now)
	for _, other := range others {
		if ignored := other.Import(other.now, b.name, news); ignored > 0 {
			b.t.Fatalf("%d entries of %+v were ignored", ignored, news.Loads)
		}
	}
}

func (b *bed) blocksHeld() (blocks int) {
	for _, replica := range b.replicas {
		blocks += replica.Targets[0].Cache.HeldTokens() / 16
	}
	return blocks
}
