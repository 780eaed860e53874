//go:build outside

package cluster_test

import (
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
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
			for ; refused.Load() < int64(n) && time.Since(start) < patience; time.Sleep(30 * time.Millisecond) {
				switch r := g.do(http.MethodPost, g.url+chatPath, "search", chat(4, words(i, 150))); {
				case r.status != http.StatusTooManyRequests && !r.served():
					g.t.Errorf("a request failed: %+v", r)
				case r.status == http.StatusTooManyRequests && time.Since(start) > least:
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
	served, start := 0, time.Now()
	for range 3 {
		g := f.start(settings)
		for range 15 {
			if g.do(http.MethodPost, g.url+chatPath, "search", chat(1, "Hello")).served() {
				served++
			}
		}
		g.stop()
	}
	if refilled := int(math.Ceil(time.Since(start).Minutes())); served < 20 || served > 20+refilled {
		t.Errorf("%d requests were served, with a burst of 20", served)
	}
}

func TestATenantsConcurrencyIsCountedAcrossGateways(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, slow)
	all := f.startCluster(3, startStore(t).config()+tenants("max_concurrency: 4"))
	for _, i := range []int{0, 0, 0, 1} {
		if status := f.hold(all[i].url, "search", "Hello"); status != http.StatusOK {
			t.Fatalf("got a %d below the cap", status)
		}
	}
	awaitLoadKnown(all, []int{3, 1, 0}, 4)
	for _, g := range all {
		if status := f.hold(g.url, "search", "Hello"); status != http.StatusTooManyRequests {
			t.Errorf("got a %d at the cap", status)
		}
	}
}

func TestAResponseIsFetchedThroughAnyGatewayByItsTenantAlone(t *testing.T) {
	t.Parallel()
	f, settings := newFleet(t, 4, quick), startStore(t).config()+tenants("weight: 1")
	all := f.startCluster(2, settings)
	respond := func(g *gateway, key, more string) response {
		return f.do(http.MethodPost, g.url+"/v1/responses", key, `{"model":"m","input":"Hello","max_output_tokens":2`+more+`}`)
	}
	check := func(g *gateway, id, replica string) {
		t.Helper()
		previous := fmt.Sprintf(`,"previous_response_id":%q`, id)
		for _, r := range []response{f.do(http.MethodGet, g.url+"/v1/responses/"+id, "chat", ""), respond(g, "chat", previous)} {
			if r.status != http.StatusNotFound {
				t.Errorf("another tenant got %+v", r)
			}
		}
		for _, r := range []response{f.do(http.MethodGet, g.url+"/v1/responses/"+id, "search", ""), respond(g, "search", previous)} {
			if r.status != http.StatusOK || r.replica != replica {
				t.Errorf("its own tenant got %+v, and it is on %s", r, replica)
			}
		}
	}
	var made struct{ ID string }
	first := respond(all[0], "search", "")
	first.into(t, &made)
	check(all[1], made.ID, first.replica) // at once, before the news can have come

	all[0].stop()
	all[1].stop()
	check(f.start(settings), made.ID, first.replica)
}

// A gateway can also find a response by asking every engine. That it was told shows in that only the owner is asked.
func TestAResponsesReplicaIsKnownWithoutAskingTheEngines(t *testing.T) {
	t.Parallel()
	f, store := newFleet(t, 4, quick), startStore(t)
	asked := f.countFetches()
	first := f.start(store.config())
	var made struct{ ID string }
	answer := f.do(http.MethodPost, first.url+"/v1/responses", "", `{"model":"m","input":"Hello","max_output_tokens":2}`)
	answer.into(t, &made)
	stored := func() error { return unless(store.do("xlen", "inferrail:{inferrail}:owners").Val() != int64(0), nil) }
	eventually(t, "the store has it", stored)
	store.kill()
	store.start()
	eventually(t, "the emptied store has it again", stored)

	r := f.do(http.MethodGet, f.start(store.config()).url+"/v1/responses/"+made.ID, "", "")
	if r.status != http.StatusOK || r.replica != answer.replica || asked.Load() != 1 {
		t.Errorf("the engines were asked %d times, and the answer is %+v", asked.Load(), r)
	}
}

// countFetches puts a proxy before each engine, which counts the requests for stored responses.
func (f *fleet) countFetches() *atomic.Int64 {
	var count atomic.Int64
	for i, address := range f.urls {
		target, err := url.Parse(address)
		must(f.t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport, proxy.ErrorLog = f.client.Transport, log.New(io.Discard, "", 0)
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/v1/responses/") {
				count.Add(1)
			}
			proxy.ServeHTTP(w, r)
		}))
		f.t.Cleanup(front.Close)
		f.urls[i] = front.URL
	}
	return &count
}
