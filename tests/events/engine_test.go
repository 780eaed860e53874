package events_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	simengine "github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

const (
	block      = 16 // tokens
	rankHeader = "X-data-parallel-rank"
)

// engine is a simulator. Unless a test says otherwise it takes no time, holds 256 blocks, and has both event sockets.
type engine struct {
	*simserver.Server
	t       testing.TB
	config  simserver.Config
	url     string
	sockets config.KVEvents // what the gateway is told of them
	client  *http.Client
	kill    func()
}

type option = func(*simserver.Config)

func freePort() zmtp.Endpoint { return zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"} }

func withoutEvents(c *simserver.Config) { c.KVEvents = simserver.KVEvents{} }

func withoutReplay(c *simserver.Config) { c.KVEvents.ReplayEndpoint = zmtp.Endpoint{} }

func replaying(batches int) option {
	return func(c *simserver.Config) { c.KVEvents.BufferSteps = batches }
}

func withRanks(n int) option { return func(c *simserver.Config) { c.DataParallelSize = n } }

func withTiers(cpuBlocks, diskBlocks int) option {
	return func(c *simserver.Config) {
		c.Engine.Offload.CPUBlocks, c.Engine.Offload.DiskBlocks = cpuBlocks, diskBlocks
	}
}

func withBlocks(n, size int) option {
	return func(c *simserver.Config) { c.Engine.NumBlocks, c.Engine.BlockSize = n+1, size }
}

func withFault(f simserver.Fault) option { return func(c *simserver.Config) { c.Faults |= f } }

// asRelease also chooses the manner.
func asRelease(name string) option {
	return func(c *simserver.Config) {
		if c.KVEvents.Release = name; strings.HasPrefix(name, "sglang") {
			c.Manner = simserver.SGLang
		}
	}
}

func startEngine(t testing.TB, options ...option) *engine {
	c := simserver.DefaultConfig()
	c.Model, c.PromptTokensDetails = "m", true
	c.Engine.Latency, c.Engine.Offload, c.Engine.NumBlocks, c.Engine.MaxModelLen = simengine.Latency{}, simengine.Offload{}, 257, 4096
	c.KVEvents.Endpoint, c.KVEvents.ReplayEndpoint = freePort(), freePort()
	for _, adjust := range options {
		adjust(&c)
	}
	l := listen(t)
	e := &engine{t: t, config: c, url: "http://" + l.Addr().String(), client: newClient(t)}
	must(t, e.serve(l))
	return e
}

func (e *engine) serve(l net.Listener) error {
	sim, err := simserver.New(e.config)
	if err != nil {
		l.Close()
		return err
	}
	e.Server, e.kill = sim, background(e.t, func(ctx context.Context) error { return sim.Serve(ctx, l) })
	return nil
}

// restart puts a new process on the same HTTP port, and on the same event ports unless it is to choose others.
func (e *engine) restart(samePorts bool) {
	if samePorts {
		bound := e.config.KVEvents.Endpoint.Port == 0 || e.config.KVEvents.Bind
		e.config.KVEvents.PublisherConfig = e.Publisher(0).Config()
		e.config.KVEvents.Bind = bound
	}
	e.kill()
	e.client.CloseIdleConnections()
	eventually(e.t, func() error { // another test's connection may have borrowed a port
		l, err := net.Listen("tcp", strings.TrimPrefix(e.url, "http://"))
		if err != nil {
			return err
		}
		return e.serve(l)
	})
}

// awaitSubscriber returns once a live batch would reach the gateway.
func (e *engine) awaitSubscriber() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for rank := range max(e.config.DataParallelSize, 1) {
		must(e.t, e.Publisher(rank).AwaitSubscribers(ctx, 1))
	}
}

// send goes past the gateway, which can then learn of the requests by events alone.
func (e *engine) send(rank int, requests ...request) (last answer) {
	e.t.Helper()
	for _, r := range requests {
		var err error
		last, err = ask(e.client, e.url+completionPath, r.body(), rankHeader, strconv.Itoa(rank))
		must(e.t, err)
	}
	return last
}

// reset reports whether the engine was idle enough.
func (e *engine) reset() bool {
	path := "/reset_prefix_cache"
	if e.config.Manner == simserver.SGLang {
		path = "/flush_cache"
	}
	_, text, err := exchange(e.client, http.MethodPost, e.url+path, "")
	return err == nil && !strings.Contains(string(text), "false")
}

// request is a completion of token ids.
type request struct {
	tokens        []uint32
	adapter, salt string
	output        int // 0 means 1
}

// text returns a prompt of so many of our blocks and one more token, which shares nothing with that of another topic.
func text(topic, blocks int) request { return request{tokens: []uint32{1}}.then(topic, blocks) }

// then continues r's whole blocks.
func (r request) then(topic, blocks int) request {
	r.tokens = slices.Clone(r.tokens[:len(r.tokens)/block*block])
	for i := range blocks*block + 1 {
		r.tokens = append(r.tokens, uint32(kv.Mix(uint64(topic)<<32|uint64(i))%30000)+10)
	}
	return r
}

// texts returns prompts on n topics.
func texts(firstTopic, n, blocks int) (all []request) {
	for i := range n {
		all = append(all, text(firstTopic+i, blocks))
	}
	return all
}

func (r request) body() string {
	fields := map[string]any{"model": cmp.Or(r.adapter, "m"), "prompt": r.tokens, "max_tokens": max(r.output, 1)}
	if r.salt != "" {
		fields["cache_salt"] = r.salt
	}
	body, _ := json.Marshal(fields)
	return string(body)
}

// cache is a copy of what one rank holds.
type cache struct {
	engine *engine
	tiers  [3][]uint64
}

func (e *engine) cache(rank int) cache {
	c := cache{engine: e}
	for tier := range c.tiers {
		c.tiers[tier] = slices.Compact(e.Held(rank, kv.Tier(tier)))
	}
	return c
}

// match is how far a prompt reaches with no block missing, in the GPU and then with each lower tier's help. Pages that
// are smaller than the gateway's blocks count only where they fill one.
func (c cache) match(r request) match {
	size, ids := c.engine.config.Engine.BlockSize, c.engine.BlockIDs(r.adapter, r.salt, r.tokens[:len(r.tokens)-1])
	var reach [3]int
	n := 0
	for tier := range reach {
		for n < len(ids) && slices.ContainsFunc(c.tiers[:tier+1], func(held []uint64) bool {
			_, found := slices.BinarySearch(held, ids[n])
			return found
		}) {
			n++
		}
		reach[tier] = n * size / block * block
	}
	return match{reach[0], reach[1] - reach[0], reach[2] - reach[1]}
}

// mirrorsAll waits until each target is exact, has its idle engine's count of blocks in each tier, and gives its
// engine's match for each prompt.
func (g *gateway) mirrorsAll(prompts ...request) {
	g.t.Helper()
	var caches []cache
	for _, e := range g.engines {
		for rank := range max(e.config.DataParallelSize, 1) {
			caches = append(caches, e.cache(rank))
		}
	}
	g.awaitExact()
	for i, c := range caches {
		if want := [3]int{len(c.tiers[0]), len(c.tiers[1]), len(c.tiers[2])}; c.engine.config.Engine.BlockSize >= block {
			g.await(i, fmt.Sprint("to have these blocks: ", want), func(t target) bool {
				return isExact(t) && want == [3]int{t.Blocks, t.CPUBlocks, t.DiskBlocks}
			})
		}
	}
	eventually(g.t, func() error {
		for n, r := range prompts {
			views := g.explain(r).Replicas
			for i, c := range caches {
				if want := c.match(r); views[i].match != want {
					return fmt.Errorf("target %d is thought to hold %+v of prompt %d, and holds %+v", i, views[i].match, n, want)
				}
			}
		}
		return nil
	})
}
