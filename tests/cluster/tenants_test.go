//go:build outside

package cluster_test

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

// tenants lists two, whose keys are their names. The first has the given limits.
func tenants(limits string) string {
	return fmt.Sprintf("tenants:\n  - {name: search, keys_sha256: [%q], %s}\n  - {name: chat, keys_sha256: [%q]}\n",
		config.KeyDigest("search"), limits, config.KeyDigest("chat"))
}

// press has the first tenant ask every gateway for more than its whole limit, and returns for how long it did. It goes on
// until each client has been refused after the least time, so that no quota is left unused however busy the machine is.
func press(all []*gateway, least time.Duration) time.Duration {
	var clients sync.WaitGroup
	var refused atomic.Int64
	n, start := 2*len(all), time.Now()
	for i := range n {
		clients.Go(func() {
			g, count := all[i%len(all)], sync.OnceFunc(func() { refused.Add(1) })
			for ; refused.Load() < int64(n) && time.Since(start) < rig.Patience; time.Sleep(30 * time.Millisecond) {
				switch r := g.Chat(chat(4, rig.Words(i, 150)), as("search")...); {
				case r.Status != http.StatusTooManyRequests && !served(r):
					g.T.Errorf("a request failed: %+v", r)
				case r.Status == http.StatusTooManyRequests && time.Since(start) > least:
					count()
				}
			}
		})
	}
	clients.Wait()
	return time.Since(start)
}

func TestATenantsLimitHoldsAcrossGateways(t *testing.T) {
	t.Parallel()
	requests := func(r simserver.Record) int64 { return r.Finished }
	tokens := func(r simserver.Record) int64 { return r.PromptTokens + r.GeneratedTokens }
	const (
		burstSecs  = 3
		byRequests = "requests_per_minute: 900, burst_requests: 45"
		byTokens   = "tokens_per_minute: 120000, burst_tokens: 6000"
	)
	for name, c := range map[string]struct {
		limits    string
		perSecond float64
		count     func(simserver.Record) int64
		storeDies bool
	}{
		"requests":                    {byRequests, 15, requests, false},
		"tokens":                      {byTokens, 2000, tokens, false},
		"requests, without the store": {byRequests, 15, requests, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, store := newFleet(t, 2, engine.Latency{}), startStore(t)
			all := f.startCluster(3, store.config()+tenants(c.limits))
			if c.storeDies {
				store.kill()
				awaitAlone(all, "")
			}
			allowed := c.perSecond * (burstSecs + press(all, 7*time.Second).Seconds())
			got := float64(f.total(c.count))
			t.Logf("the engines counted %.0f of the %.0f allowed: %+.1f%%", got, allowed, 100*(got/allowed-1))
			if math.Abs(got/allowed-1) > 0.1 {
				t.Error("that is not within 10%")
			}
		})
	}
}

func TestReplacingGatewaysDoesNotRefillATenantsBurst(t *testing.T) {
	t.Parallel()
	f, settings := newFleet(t, 1, quick), startStore(t).config()+tenants("requests_per_minute: 1, burst_requests: 20")
	granted, start := 0, time.Now()
	for range 3 {
		g := f.start(settings)
		for range 15 {
			if served(g.Chat(chat(1, "Hello"), as("search")...)) {
				granted++
			}
		}
		g.Stop()
	}
	if refilled := int(math.Ceil(time.Since(start).Minutes())); granted < 20 || granted > 20+refilled {
		t.Errorf("%d requests were served, with a burst of 20", granted)
	}
}

func TestATenantsConcurrencyIsCountedAcrossGateways(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, slow)
	all := f.startCluster(3, startStore(t).config()+tenants("max_concurrency: 4"))
	for _, i := range []int{0, 0, 0, 1} {
		if status := f.hold(all[i].URL, "Hello", as("search")...); status != http.StatusOK {
			t.Fatalf("got a %d below the cap", status)
		}
	}
	awaitLoadKnown(all, []int{3, 1, 0}, 4)
	for _, g := range all {
		if status := f.hold(g.URL, "Hello", as("search")...); status != http.StatusTooManyRequests {
			t.Errorf("got a %d at the cap", status)
		}
	}
}
