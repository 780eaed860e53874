package router

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/exact"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// decision is a pick that has not been acted on. It points into the router's scratch space, so it lasts until the
// next one.
type decision struct {
	policy.Choice
	req    *Request
	target *target
	winner *policy.Candidate

	decoder *target // answers a split request, whose prompt target then only computes
	byLoad  bool    // the pool's policy was not asked
}

// provenNeed is the KV memory that the request is sure to need. An estimate is no grounds for making it wait.
func (d decision) provenNeed() int {
	if !d.req.Prompt.Exact {
		return 0
	}
	return d.winner.UnpinnedTokens
}

// price is the work that the request brings to its target: what is not cached there.
func (d decision) price() time.Duration { return d.winner.Prefill + d.winner.Load }

// decide offers the usable targets to the pool's policy. It changes nothing. If the request is first in line at a
// target, that one is firstAt, and the waiters behind it there do not count against it.
func (r *Router) decide(now time.Duration, req *Request, firstAt *target) (decision, error) {
	pool := req.Pool
	r.expirePeers(now)
	for _, t := range pool.targets {
		t.Drain(now) // before the lookup, since it may evict
	}
	r.candidates, r.quote.match[kv.GPU] = r.candidates[:0], -1
	var trunk kv.Trunk
	r.blocks, trunk = r.index.Lookup(r.blocks, req.Prompt.Blocks)
	r.links, _ = r.outlines.Lookup(r.links, req.Prompt.Outline.Other)
	if r.mirrored = r.mirrored[:0]; req.Prompt.Exact && !r.mirrors.Empty() {
		r.mirrored = r.mirrors.Lookup(r.mirrored, len(r.targets), req.Prompt.Blocks)
	}
	// Chance moves on only with a commit, so an explanation foretells the next pick and a seed replays them all.
	chance := kv.Mix(kv.Mix(r.config.Seed) + r.peers.salt + pool.commits)
	r.view = policy.Request{Prompt: req.Prompt, Trunk: trunk, Session: req.Session, Now: now, Chance: chance}
	if pool.sides.apart && req.Only == nil {
		return r.decideSides(now, req, firstAt)
	}
	return r.decideAmong(now, req, pool.targets, firstAt)
}

func (r *Router) decideAmong(now time.Duration, req *Request, targets []*target, firstAt *target) (decision, error) {
	if err := r.gather(now, req, targets, firstAt); err != nil {
		return decision{}, err
	}
	return r.pick(req), nil
}

func (r *Router) pick(req *Request) decision {
	r.confine(req)
	return r.decided(req, req.arm().policy.Pick(&r.view, r.candidates))
}

func (r *Router) decided(req *Request, choice policy.Choice) decision {
	winner := &r.candidates[choice.Winner]
	return decision{Choice: choice, req: req, target: r.targets[winner.Slot], winner: winner}
}

// describe fills in a target as it stands for the request that was last looked up. It runs for every target of every
// decision, so it writes each field once and copies no struct.
func (r *Router) describe(c *policy.Candidate, now time.Duration, req *Request, t *target, withWaiters bool) {
	slot, prompt := t.Cache.Slot(), req.Prompt
	c.Key, c.Slot, c.CacheTokens, c.Pace = t.Key, slot, t.Cache.CapacityTokens(), t.Pace(now)
	c.Guard, c.Estimate, c.Score = "", policy.Estimate{}, 0

	r.predict(&c.Match, t, prompt)
	if links := r.links[slot].Held; links > 0 {
		c.Match[kv.GPU] = max(c.Match[kv.GPU], t.Reusable(prompt.Outline.Ends[links-1], prompt.Tokens))
	}
	if q := &r.quote; !q.isFor(&c.Match) {
		q.match = c.Match
		q.prefill, q.load = req.arm().cost.Price(prompt.Tokens, q.match)
	}
	c.Prefill, c.Load = r.quote.prefill, r.quote.load
	c.PinnedTokens, c.UnpinnedTokens = t.Cache.PinnedTokens(), prompt.Tokens-int(r.blocks[slot].Pinned)*prompt.BlockTokens

	c.InFlight, c.Backlog = t.InFlight(), t.Backlog(now)
	c.Queued, c.Prefilling = t.Queued(now)
	c.QueuedTokens, c.Running, c.Waiting = t.QueuedTokens(), c.InFlight-c.Prefilling, 0
	if withWaiters {
		waiting, price := r.waitersAhead(t)
		c.Waiting = waiting + t.Peers().Waiting
		c.Queued, c.Prefilling = c.Queued+price+t.Peers().WaitingPrice, c.Prefilling+c.Waiting
	}
	c.EngineWaiting, c.KVUsage, c.Outside = 0, 0, 0
	if load := t.Load(now); load != nil {
		c.Running, c.EngineWaiting, c.KVUsage = max(c.Running, load.Running), load.Waiting, load.KVUsage
		c.Outside = t.Outside()
	}
}

// predict sets m to what a target holds of the prompt that was last looked up, by keys of the prompt's own kind.
// Returning the array would copy it in wider words than it was written in, which stalls the CPU.
func (r *Router) predict(m *kv.Match, t *target, prompt *kv.Prompt) {
	slot := t.Cache.Slot()
	if t.Mirrors(prompt) {
		t.Predict(m, prompt, r.blocks[slot], r.mirroredAt(slot))
		return
	}
	m[kv.GPU], m[kv.CPU], m[kv.Disk] = t.Reusable(int(r.blocks[slot].Held)*prompt.BlockTokens, prompt.Tokens), 0, 0
}

func (r *Router) mirroredAt(slot int) *exact.Depth {
	if len(r.mirrored) == 0 {
		return &r.nothing
	}
	return &r.mirrored[slot]
}

// quote is the last price worked out in a decision. Most targets hold as much of a prompt as the one before.
type quote struct {
	match         kv.Match
	prefill, load time.Duration
}

// isFor compares tier by tier, since == would read the array in wider words than predict has just written.
func (q *quote) isFor(m *kv.Match) bool {
	return q.match[kv.GPU] == m[kv.GPU] && q.match[kv.CPU] == m[kv.CPU] && q.match[kv.Disk] == m[kv.Disk]
}
