package events_test

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	simengine "github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
	"github.com/inferrail/inferrail/tests/rig"
)

const (
	block      = 16 // tokens
	rankHeader = "X-data-parallel-rank"
)

// engine is a simulator. Unless a test says otherwise it takes no time, holds 256 blocks, and has both event sockets.
type engine struct {
	*rig.Simulator
	t       testing.TB
	config  simserver.Config
	sockets config.KVEvents // what the gateway is told of them
	client  *rig.Client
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
	c := rig.InstantEngine()
	c.Engine.Offload, c.Engine.NumBlocks, c.Engine.MaxModelLen = simengine.Offload{}, 257, 4096
	c.KVEvents.Endpoint, c.KVEvents.ReplayEndpoint = freePort(), freePort()
	for _, adjust := range options {
		adjust(&c)
	}
	return &engine{Simulator: rig.Simulate(t, rig.AnyPort, c), t: t, config: c, client: rig.NewClient(t)}
}

// restart puts a new process on the same HTTP port, and on the same event ports unless it is to choose others.
func (e *engine) restart(samePorts bool) {
	if samePorts {
		bound := e.config.KVEvents.Endpoint.Port == 0 || e.config.KVEvents.Bind
		e.config.KVEvents.PublisherConfig = e.Publisher(0).Config()
		e.config.KVEvents.Bind = bound
	}
	e.Stop()
	e.client.Transport.CloseIdleConnections()
	rig.Until(e.t, func() error { // another test's connection may have borrowed a port
		l, err := net.Listen("tcp", strings.TrimPrefix(e.URL, "http://"))
		if err != nil {
			return err
		}
		sim, err := simserver.New(e.config)
		if err != nil {
			l.Close()
			return err
		}
		e.Simulator = rig.Serve(e.t, sim, l)
		return nil
	})
}

// awaitSubscriber returns once a live batch would reach the gateway.
func (e *engine) awaitSubscriber() {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	for rank := range max(e.config.DataParallelSize, 1) {
		rig.Must(e.t, e.Publisher(rank).AwaitSubscribers(ctx, 1))
	}
}

// send goes past the gateway, which can then learn of the requests by events alone.
func (e *engine) send(rank int, requests ...request) (last answer) {
	e.t.Helper()
	for _, r := range requests {
		var err error
		last, err = ask(e.client, e.URL+completionPath, r.body(), rankHeader, strconv.Itoa(rank))
		rig.Must(e.t, err)
	}
	return last
}

// reset reports whether the engine was idle enough.
func (e *engine) reset() bool {
	path := "/reset_prefix_cache"
	if e.config.Manner == simserver.SGLang {
		path = "/flush_cache"
	}
	r := e.client.Post(e.URL+path, "")
	return r.OK() && !strings.Contains(r.Body, "false")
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
