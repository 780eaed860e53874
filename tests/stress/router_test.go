//go:build bench && linux

package stress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// BenchmarkContendedRouter has 16 goroutines route sessions over hot prefixes, while six look prompts up and two have a
// replica's cache forgotten. The last replica is down throughout.
func BenchmarkContendedRouter(b *testing.B) {
	s := newSheet(b, "24 goroutines share one router, for %d decisions by each policy", scaled(100_000))
	for _, name := range policy.Names() {
		errs, left, p99 := contend(b, name, scaled(100_000))
		s.none(name+": decisions that failed, or broke a rule", errs)
		s.exactly(name+": counts left once all is ended and forgotten", left, 0)
		s.note(name+": p99 µs of a lookup, with its wait for the lock", p99)
	}
}

func contend(b *testing.B, name string, decisions int) (errs []error, left int, p99 float64) {
	cfg := config.Default()
	cfg.Routing.SessionAffinity, cfg.Routing.Queue.MaxLength = true, 0
	pool, err := router.NewPool(name, cfg.Routing.PolicySettings(&cfg.Routing.CostModel))
	if err != nil {
		b.Fatal(err)
	}
	d, replicas := dispatch.New(cfg.RouterConfig()), make([]*fleet.Replica, 9)
	for i := range replicas {
		replicas[i] = d.AddReplica(fleet.Spec{ID: fmt.Sprint(i), KVCapacityBlocks: 4096})
	}
	d.SetMembers(pool, replicas)
	up := replicas[:len(replicas)-1]
	for _, r := range up {
		d.Probed(r, fleet.Passed)
	}
	request := func(i int) *router.Request {
		const blocks, shared = 32, 24
		random := rand.New(rand.NewPCG(7, uint64(i)))
		session, prompt := random.Uint64N(300), &kv.Prompt{Exact: true, Tokens: 16*blocks + 1, BlockTokens: 16}
		for at, link := 0, session%7; at < blocks; at++ {
			if link = kv.Mix(link + 1); at == shared {
				link = kv.Mix(link ^ uint64(i))
			}
			prompt.Blocks = append(prompt.Blocks, kv.Hash{Hi: link, Lo: link})
		}
		return &router.Request{Pool: pool, Prompt: prompt, Session: 1 + session}
	}

	ctx, stop := context.WithCancel(b.Context())
	var others sync.WaitGroup
	lookups := make([][]float64, 6)
	for who := range lookups {
		others.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				req, began := request(i), time.Now()
				d.Explain(req)
				lookups[who] = append(lookups[who], time.Since(began).Seconds()*1e6)
				time.Sleep(time.Millisecond)
			}
		})
	}
	for _, r := range up[:2] {
		others.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				d.Probed(r, fleet.Closed)
				d.Probed(r, fleet.Passed)
			}
		})
	}
	errs = make([]error, decisions)
	spread(decisions, 16, func(i int) {
		req := request(i)
		lease, err := d.Acquire(ctx, req)
		if errs[i] = err; err != nil {
			return
		} else if !slices.Contains(up, lease.Replica) || lease.CachedTokens >= req.Prompt.Tokens {
			errs[i] = fmt.Errorf("replica %s, with %d tokens cached", lease.Replica.ID, lease.CachedTokens)
		}
		d.Done(lease, router.Succeeded, fleet.Usage{})
	})
	stop()
	others.Wait()
	for _, r := range up {
		d.Probed(r, fleet.Closed)
		status := d.Status(r)
		left += status.InFlight + status.InFlightTokens + status.Holdings[0].RecordedTokens
	}
	return errs, left, quantile(slices.Concat(lookups...), 0.99)
}
