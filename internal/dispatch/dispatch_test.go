package dispatch_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// newDispatcher has one replica, and returns a request for it.
func newDispatcher(t *testing.T, spec fleet.Spec) (*dispatch.Dispatcher, *fleet.Replica, *router.Request) {
	cfg := config.Default()
	cfg.Load.MaxAge = time.Hour
	pool, err := router.NewPool(policy.FleetCost, cfg.Routing.PolicySettings(&cfg.Routing.CostModel))
	if err != nil {
		t.Fatal(err)
	}
	d := dispatch.New(cfg.RouterConfig())
	replica := d.AddReplica(spec)
	d.SetMembers(pool, []*fleet.Replica{replica})
	d.Probed(replica, fleet.Passed)
	return d, replica, &router.Request{Pool: pool, Prompt: &kv.Prompt{Exact: true, Tokens: 600, BlockTokens: 600}}
}

func TestAWaiterIsWokenByAnEventByTimeOrByItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, replica, first := newDispatcher(t, fleet.Spec{})
		go d.Run(t.Context())
		for range 12 { // the router holds nothing back until it has seen the engine at work
			stream := *first
			stream.Stream = true
			lease, _ := d.Acquire(t.Context(), &stream)
			d.FirstToken(lease)
			d.Done(lease, router.Succeeded, fleet.Usage{})
		}
		d.Reported(replica, []fleet.Load{{KVUsage: 0.6, CapacityTokens: 1000}}) // room for one prompt
		second := *first
		first.Prompt = &kv.Prompt{Tokens: 600, BlockTokens: 600, Blocks: []kv.Hash{{Hi: 1}}}
		holder, _ := d.Acquire(t.Context(), first)
		wait := func(ctx context.Context) (time.Duration, error) {
			start := time.Now()
			lease, err := d.Acquire(ctx, &second)
			if err == nil {
				d.Done(lease, router.Succeeded, fleet.Usage{})
			}
			return time.Since(start), err
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if took, err := wait(ctx); took != time.Second || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a deadline: %v, %v", took, err)
		}
		if took, err := wait(t.Context()); took != config.Default().Routing.Queue.MaxWait || err != nil {
			t.Errorf("left alone: %v, %v", took, err)
		}
		time.AfterFunc(1234*time.Millisecond, func() { d.Done(holder, router.Succeeded, fleet.Usage{}) })
		if took, err := wait(t.Context()); took != 1234*time.Millisecond || err != nil {
			t.Errorf("behind a request that ends: %v, %v", took, err)
		}
		if view := d.Explain(first).Targets[0]; view.InFlight != 0 || view.Waiting != 0 {
			t.Errorf("%+v", view)
		}
	})
}

func TestACapHoldsUnderARace(t *testing.T) {
	d, _, req := newDispatcher(t, fleet.Spec{MaxConcurrency: 10})
	leases := make(chan *router.Lease, 200)
	var clients sync.WaitGroup
	for range cap(leases) {
		clients.Go(func() {
			if lease, err := d.Acquire(t.Context(), req); err == nil {
				leases <- lease
			}
		})
	}
	if clients.Wait(); len(leases) != 10 {
		t.Errorf("%d leases", len(leases))
	}
}
