package router_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func reportQuantiles(b *testing.B, took []time.Duration) {
	slices.Sort(took)
	b.ReportMetric(0, "ns/op") // it would count the making of requests
	b.ReportMetric(float64(took[len(took)/2].Nanoseconds())/1e3, "p50-µs")
	b.ReportMetric(float64(took[len(took)*99/100].Nanoseconds())/1e3, "p99-µs")
	b.ReportMetric(float64(steadyP99(took[len(took)/2], len(took)).Nanoseconds())/1e3, "p99-µs-of-steady-work")
}

// steadyP99 is the p99 of n spells of work that each take the same time unless the machine interrupts them. On a
// virtual machine that alone can be several times the median.
func steadyP99(work time.Duration, n int) time.Duration {
	var x uint64
	spell := func(steps int) time.Duration {
		start := time.Now()
		for range steps {
			x = kv.Mix(x + 1)
		}
		return time.Since(start)
	}
	const trial = 2000
	quickest := spell(trial)
	for range 100 {
		quickest = min(quickest, spell(trial))
	}
	took := make([]time.Duration, n)
	for i := range took {
		took[i] = spell(int(trial * work / quickest))
	}
	slices.Sort(took)
	return took[n*99/100]
}

// BenchmarkDecision times Route on 64 replicas. least_request, which books as much and chooses with no arithmetic, is the
// baseline.
func BenchmarkDecision(b *testing.B) {
	for _, name := range []string{policy.FleetCost, policy.CostModel, policy.LeastRequest} {
		b.Run(name, func(b *testing.B) { timeDecisions(b, newBed(b, name, 64, nil), nil) })
	}
}

// timeDecisions times Route, which is lookup, choice, booking and the eviction it causes, for prompts of 8,000 tokens on
// full caches of 16,384 blocks. Every replica holds the prompts' first 1,000 tokens. Nine prompts in ten go on with one of
// 1,500 system prompts for each 64 replicas, and the tenth is new from there on. Each replica has 8 requests in flight on
// average. If there is a peer, it routes three requests in four, and the two exchange news every 50 ms.
func timeDecisions(b *testing.B, own, peer *bed) {
	n, random := len(own.replicas), rand.New(rand.NewPCG(1, 2))
	opening := own.request(1<<20, 1000, 0).Prompt.Blocks
	own.spare = make([]kv.Hash, 0, 500) // the gateway reuses this memory too
	for i := range 33 * n {
		req := own.request(0, 0, 8000)
		copy(req.Prompt.Blocks, opening)
		req.Only = own.replicas[i%n]
		own.Done(own.now, own.lease(req), router.Succeeded)
	}
	type flight struct {
		*bed
		lease *router.Lease
	}
	flying, i, toldAt := make([]flight, 8*n), 0, own.now
	route := func(at *bed) time.Duration {
		family, shared := random.Uint64N(uint64(1500*n/64)), 7700
		if random.IntN(10) == 0 {
			shared = 0
		}
		req := own.request(family, shared, 8000-shared)
		copy(req.Prompt.Blocks, opening)
		req.Pool, req.Split, req.Offer = at.pool, router.SplitIfWorthIt, own.offer
		own.now += 128 * time.Millisecond / time.Duration(n)
		if f := flying[(i+len(flying)-n/2)%len(flying)]; f.bed != nil {
			f.FirstToken(own.now, f.lease)
		}
		if f := flying[i%len(flying)]; f.bed != nil {
			f.Done(own.now, f.lease, router.Succeeded)
		}
		start := time.Now()
		lease, ticket, err := at.Route(own.now, req)
		took := time.Since(start)
		if err != nil {
			b.Fatal(err)
		} else if ticket != nil {
			b.Fatal("a request waited, so its booking was not timed")
		}
		flying[i%len(flying)], i = flight{at, lease}, i+1
		return took
	}
	next := func() time.Duration {
		if peer != nil {
			route(peer)
			route(peer)
			route(peer)
			if own.now-toldAt >= 50*time.Millisecond {
				toldAt, peer.now = own.now, own.now
				own.tell(peer)
				peer.tell(own)
			}
		}
		return route(own)
	}
	for i < 20_000*n/64 {
		next()
	}
	var took []time.Duration
	for b.Loop() {
		took = append(took, next())
	}
	reportQuantiles(b, took)
	b.ReportMetric(float64(own.blocksHeld()), "blocks")
}

// BenchmarkQueueEvent times every call to a router of 64 replicas while 1,000 requests wait in it: arrivals, first
// tokens, completions and ticks. The same events with 10 waiting are the baseline.
func BenchmarkQueueEvent(b *testing.B) {
	for _, waiting := range []int{10, 1000} {
		b.Run(fmt.Sprint("waiting=", waiting), func(b *testing.B) {
			bed, random := newBed(b, policy.FleetCost, 64, nil), rand.New(rand.NewPCG(1, 2))
			for i := range bed.replicas {
				bed.teach(i)
			}
			// Each replica works through its leases in order, at their price.
			type job struct {
				lease *router.Lease
				end   time.Duration
			}
			var jobs []job
			var took []time.Duration
			busyUntil, queued := map[*fleet.Replica]time.Duration{}, 0
			start := func(lease *router.Lease) {
				end := max(busyUntil[lease.Replica], bed.now) + 5*time.Millisecond + time.Duration(8000-lease.CachedTokens)*110*time.Microsecond
				busyUntil[lease.Replica] = end
				at, _ := slices.BinarySearchFunc(jobs, end, func(j job, end time.Duration) int { return cmp.Compare(j.end, end) })
				jobs = slices.Insert(jobs, at, job{lease, end})
			}
			timed := func(event func()) {
				begin := time.Now()
				event()
				took = append(took, time.Since(begin))
				for _, ticket := range bed.Ready() {
					queued--
					start(ticket.Lease)
				}
			}
			for b.Loop() {
				switch deadline, _ := bed.Deadline(); {
				case queued < waiting:
					req := bed.request(random.Uint64N(4000), 7700, 300)
					var lease *router.Lease
					if timed(func() { lease, _, _ = bed.Route(bed.now, req) }); lease != nil {
						start(lease)
					} else {
						queued++
					}
				case deadline < jobs[0].end:
					bed.now = max(bed.now, deadline)
					timed(func() { bed.Tick(bed.now) })
				default:
					lease := jobs[0].lease
					bed.now, jobs = jobs[0].end, jobs[1:]
					timed(func() { bed.FirstToken(bed.now, lease) })
					timed(func() { bed.Done(bed.now, lease, router.Succeeded) })
				}
			}
			reportQuantiles(b, took)
		})
	}
}
