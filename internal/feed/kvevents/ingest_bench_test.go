//go:build linux

package kvevents

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

// A million blocks over 64 replicas. Each prompt is a system prompt that all share, and then blocks of its own.
const (
	ingestReplicas  = 64
	sharedBlocks    = 64
	ownBlocks       = 128
	heldPrompts     = 122
	storedPerSecond = 2_000_000
)

// churn is a fleet whose every step evicts the oldest prompt, block by block as vLLM announces it, and stores another.
type churn struct {
	dispatcher *dispatch.Dispatcher
	pool       *router.Pool
	replicas   []*fleet.Replica
	batches    [][2][]byte // in a cycle of twice what the caches hold
	prompts    []kv.Prompt
	next       int

	decoder    kvevent.Decoder
	translator translator
}

func newChurn(b *testing.B) (c *churn, opening []byte) {
	cfg, random := config.Default(), rand.New(rand.NewPCG(1, 2))
	c = &churn{dispatcher: dispatch.New(cfg.RouterConfig()), translator: translator{keying: catalog.Keying{Model: "m", BlockTokens: 16}}}
	var err error
	if c.pool, err = router.NewPool(cfg.Routing.DefaultPolicy, cfg.Routing.PolicySettings(&cfg.Routing.CostModel)); err != nil {
		b.Fatal(err)
	}
	for i := range ingestReplicas {
		c.replicas = append(c.replicas, c.dispatcher.AddReplica(fleet.Spec{ID: fmt.Sprint(i)}))
		c.dispatcher.Probed(c.replicas[i], fleet.Passed)
		c.dispatcher.Follow(c.replicas[i], 0, fleet.StreamWhole)
	}
	c.dispatcher.SetMembers(c.pool, c.replicas)

	store := func(name, blocks int) kvevent.Event {
		e := kvevent.Event{Type: kvevent.Stored, BlockSize: 16, Medium: "GPU", GroupKind: "full_attention"}
		for i := range 16 * blocks {
			if e.Tokens = append(e.Tokens, random.Uint32N(100_000)); i < blocks {
				e.Hashes = append(e.Hashes, kv.Mix(uint64(name)<<16|uint64(i)))
			}
		}
		return e
	}
	const cycle = 2 * ingestReplicas * heldPrompts
	system, encoder := store(cycle, sharedBlocks), kvevent.Encoder{}
	for n := range cycle {
		var batch kvevent.Batch
		for i := ownBlocks - 1; i >= 0; i-- {
			id := kv.Mix(uint64((n+cycle/2)%cycle)<<16 | uint64(i))
			batch.Events = append(batch.Events, kvevent.Event{Type: kvevent.Removed, Hashes: []uint64{id}, Medium: "GPU"})
		}
		own := store(n, ownBlocks)
		own.Parent, own.HasParent = system.Hashes[sharedBlocks-1], true
		c.batches = append(c.batches, [2][]byte{encoder.Append(nil, &batch), encoder.Append(nil, &kvevent.Batch{Events: []kvevent.Event{own}})})
		if n%7 == 0 {
			tokens := slices.Concat(system.Tokens, own.Tokens)
			c.prompts = append(c.prompts, kv.Prompt{Exact: true, Tokens: len(tokens) + 5, BlockTokens: 16, Blocks: kv.AppendBlocks(nil, kv.Root("m", "", ""), tokens, 16)})
		}
	}
	return c, encoder.Append(nil, &kvevent.Batch{Events: []kvevent.Event{system}})
}

func (c *churn) apply(b *testing.B, replica int, payload []byte) {
	batch, err := c.decoder.Decode(payload)
	if err != nil {
		b.Fatal(err)
	}
	events, err := c.translator.translate(batch.Events)
	if err != nil || !c.dispatcher.Apply(c.replicas[replica], 0, events) {
		b.Fatal("a batch was refused: ", err)
	}
}

// step evicts and stores one prompt, and returns the time that the storing took.
func (c *churn) step(b *testing.B) time.Duration {
	replica, batches := c.next%ingestReplicas, c.batches[c.next%len(c.batches)]
	c.next++
	c.apply(b, replica, batches[0])
	began := time.Now()
	c.apply(b, replica, batches[1])
	return time.Since(began)
}

// decide routes a request every half millisecond until ctx is done, and returns the times that took, in order.
func (c *churn) decide(ctx context.Context, b *testing.B) (times []time.Duration) {
	for n := 0; ctx.Err() == nil; n++ {
		req := &router.Request{Pool: c.pool, Prompt: &c.prompts[n%len(c.prompts)], Stream: true}
		began := time.Now()
		lease, err := c.dispatcher.Acquire(context.Background(), req)
		if times = append(times, time.Since(began)); err != nil {
			b.Error(err)
			break
		}
		c.dispatcher.Done(lease, router.Refused, fleet.Usage{})
		for time.Since(began) < 500*time.Microsecond { //nolint:revive // a thread that slept would measure its own waking
		}
	}
	slices.Sort(times)
	return times
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func threadTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // every Linux has this clock
	return time.Duration(t.Nano())
}

// BenchmarkIngest takes encoded batches into the exact index on one thread, while another routes. Run it with
// -benchtime 1x, on two idle cores.
func BenchmarkIngest(b *testing.B) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c, opening := newChurn(b)
	empty := heapBytes()
	for i := range ingestReplicas {
		c.apply(b, i, opening)
	}
	for range 4 * len(c.batches) {
		c.step(b)
	}
	held := 0
	for _, replica := range c.replicas {
		held += c.dispatcher.Status(replica).Holdings[0].MirroredBlocks
	}
	full := heapBytes()

	// phase ingests at the given rate for a while, and returns the rate that it reached and the decisions' p99.
	phase := func(perSecond float64) (reached, p99Micros float64) {
		ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
		defer cancel()
		var times []time.Duration
		var deciding sync.WaitGroup
		deciding.Go(func() { times = c.decide(ctx, b) })
		began, stored := time.Now(), 0.0
		for ctx.Err() == nil {
			if stored < perSecond*time.Since(began).Seconds() {
				c.step(b)
				stored += ownBlocks
			}
		}
		reached = stored / time.Since(began).Seconds()
		deciding.Wait()
		return reached, float64(times[len(times)*99/100].Nanoseconds()) / 1e3
	}
	for b.Loop() {
		began, storing := threadTime(), time.Duration(0)
		for range len(c.batches) {
			storing += c.step(b)
		}
		b.ReportMetric(float64(len(c.batches)*ownBlocks)/storing.Seconds()/1e6, "Mblocks/s-storing")
		b.ReportMetric(float64(len(c.batches)*ownBlocks)/(threadTime()-began).Seconds()/1e6, "Mblocks/core-s")
		_, quiet := phase(0)
		reached, busy := phase(storedPerSecond)
		b.ReportMetric(reached/1e6, "Mblocks/s")
		b.ReportMetric(busy, "p99-µs")
		b.ReportMetric(quiet, "p99-µs-without-events")
	}
	b.ReportMetric(float64(held), "blocks")
	b.ReportMetric(float64(full-empty)/float64(held), "B/block")
	b.ReportMetric(0, "ns/op")
}
