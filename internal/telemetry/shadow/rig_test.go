package shadow

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

// memoryLog refuses the lines that refuse says to.
type memoryLog struct {
	lines   [][]byte
	refuse  func() bool
	dropped uint64
}

func (l *memoryLog) Write(line []byte) bool {
	if l.refuse != nil && l.refuse() {
		l.dropped++
		return false
	}
	l.lines = append(l.lines, bytes.Clone(line))
	return true
}

func (l *memoryLog) Dropped() uint64 { return l.dropped }

// rig stands in for a gateway, and does the worker's job when it is asked to.
type rig struct {
	*Shadows
	served     []*catalog.Model
	generation uint64
	random     *rand.Rand
	now        time.Duration
	judge      judge
	spare      *batch
}

func newRig(seed uint64, log Log) *rig {
	r := &rig{random: rand.New(rand.NewPCG(seed, 0)), spare: new(batch)}
	r.Shadows = New(func() []*catalog.Model { return r.served }, log)
	return r
}

// someSettings make cost_model use both of its memories.
func someSettings() policy.Settings {
	routing := config.Default().Routing
	routing.SessionAffinity, routing.HotPrefix.Utilization = true, 0.05
	return routing.PolicySettings(&routing.CostModel)
}

func (r *rig) serve(settings policy.Settings, shadows []string, names ...string) {
	r.generation++
	r.served = nil
	for _, name := range names {
		r.served = append(r.served, &catalog.Model{Name: name, Shadows: shadows, Settings: settings, Config: &config.Config{Generation: r.generation}})
	}
}

// decision is a request of up to so many blocks, from a few families, as some other policy left it.
func (r *rig) decision(m *catalog.Model, targets, blocks int) *telemetry.Decision {
	n := r.random.IntN
	prompt := &kv.Prompt{Exact: n(2) == 0, BlockTokens: 16}
	for h, i := kv.Root(fmt.Sprint(n(3))), n(blocks+1); i > 0; i-- {
		h = h.Next([]byte{byte(n(64) / 63)})
		prompt.Blocks = append(prompt.Blocks, h)
	}
	prompt.Tokens = 16*len(prompt.Blocks) + n(16)
	r.now += time.Duration(n(1e8))
	offer := &router.Offer{View: policy.Request{Prompt: prompt, Session: uint64(n(8)), Now: r.now, Chance: r.random.Uint64()}}
	if n(3) == 0 {
		offer.View.Trunk = kv.Trunk{Blocks: 1 + n(8), Branches: n(64), AddedTokens: n(1e5), Share: r.random.Float64()}
	}
	for slot := range targets {
		c := policy.Candidate{
			Key: kv.Mix(uint64(slot)), Slot: slot, Pace: float64(n(2)) * (0.5 + r.random.Float64()), CacheTokens: 1e5, KVUsage: r.random.Float64(),
			InFlight: n(6), Running: n(6), PinnedTokens: n(1e4), UnpinnedTokens: prompt.Tokens, EngineWaiting: n(2), Outside: n(2),
			Backlog: time.Duration(n(2) * n(1e8)), Queued: time.Duration(n(2) * n(5e9)), Prefilling: n(3), QueuedTokens: n(2) * n(1e4), Waiting: n(2),
			Guard: []policy.Guard{"", policy.BoundedLoad}[n(2)], Score: int64(n(1e9)),
		}
		c.Match[kv.GPU] = 16 * n(2) * n(len(prompt.Blocks)+1)
		c.Match[kv.CPU] = max(c.Match[kv.GPU], 16*n(2)*len(prompt.Blocks))
		c.Prefill, c.Load = m.Settings.Cost.Price(prompt.Tokens, c.Match)
		offer.Candidates = append(offer.Candidates, c)
		offer.Targets = append(offer.Targets, router.Offered{Replica: &fleet.Replica{Spec: fleet.Spec{ID: fmt.Sprint("gpu-", slot)}}, Rank: n(2) - 1})
	}
	offer.Choice.Winner = n(targets)
	return &telemetry.Decision{Request: &telemetry.Request{Model: m, Policy: policy.FleetCost, Attempts: make([]telemetry.Attempt, 1)}, Offer: offer, Prompt: prompt}
}

func (r *rig) catchUp() { r.spare = r.work(&r.judge, r.spare) }

func (r *rig) send(requests int) {
	for range requests {
		r.Decided(r.decision(r.served[r.random.IntN(len(r.served))], 2+r.random.IntN(3), 40))
	}
	r.catchUp()
}
