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

// BenchmarkDecision times Route, which is lookup, choice, booking and the eviction it causes, for prompts of 8,000
// tokens on 64 full caches of 16,384 blocks. Every replica holds the prompts' first 1,000 tokens. Nine prompts in ten
// go on with one of 1,500 system prompts, and the tenth is new from there on. 512 requests are always in flight.
// least_request, which books as much and chooses with no arithmetic, is the baseline.
func BenchmarkDecision(b *testing.B) {
	for _, name := range []string{policy.FleetCost, policy.CostModel, policy.LeastRequest} {
		b.Run(name, func(b *testing.B) {
			bed, random := newBed(b, name, 64, nil), rand.New(rand.NewPCG(1, 2))
			opening := bed.request(1<<20, 1000, 0).Prompt.Blocks
			for i := range 33 * len(bed.replicas) {
				req := bed.request(0, 0, 8000)
				copy(req.Prompt.Blocks, opening)
				bed.Done(bed.now, bed.on(i%len(bed.replicas), req), router.Succeeded)
			}
			bed.spare = make([]kv.Hash, 0, 500) // the gateway reuses this memory too
			var flying [512]*router.Lease
			route := func(i int) time.Duration {
				req := bed.request(random.Uint64N(1500), 7700, 300)
				if random.IntN(10) == 0 {
					req = bed.request(0, 0, 8000)
				}
				copy(req.Prompt.Blocks, opening)
				bed.now += 2 * time.Millisecond
				if l := flying[(i+len(flying)-32)%len(flying)]; l != nil {
					bed.FirstToken(bed.now, l)
				}
				if l := flying[i%len(flying)]; l != nil {
					bed.Done(bed.now, l, router.Succeeded)
				}
				start := time.Now()
				lease, ticket, err := bed.Route(bed.now, req)
				took := time.Since(start)
				if err != nil {
					b.Fatal(err)
				} else if ticket != nil {
					b.Fatal("a request waited, so its booking was not timed")
				}
				flying[i%len(flying)] = lease
				return took
			}
			i := 0
			for ; i < 20_000; i++ {
				route(i)
			}
			var took []time.Duration
			for ; b.Loop(); i++ {
				took = append(took, route(i))
			}
			reportQuantiles(b, took)
			blocks := 0
			for _, replica := range bed.replicas {
				blocks += replica.Targets[0].Cache.HeldTokens() / 16
			}
			b.ReportMetric(float64(blocks), "blocks")
		})
	}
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
