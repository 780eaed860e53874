package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// decision is a pick that has not been acted on. It points into the router's scratch space, so it lasts until the
// next one.
type decision struct {
	policy.Choice
	req     *Request
	target  *target
	winner  *policy.Candidate
	untried int // candidates that no earlier attempt went to
}

// decide offers the usable targets to the pool's policy. It changes nothing. If the request is first in line at a
// target, that one is firstAt, and the waiters behind it there do not count against it.
func (r *Router) decide(now time.Duration, req *Request, firstAt *target) (decision, error) {
	pool := req.Pool
	for _, t := range pool.targets {
		t.Drain(now) // before the lookup, since it may evict
	}
	r.quote.match[kv.GPU] = -1
	var trunk kv.Trunk
	r.blocks, trunk = r.index.Lookup(r.blocks, req.Prompt.Blocks)
	r.links, _ = r.outlines.Lookup(r.links, req.Prompt.Outline.Other)
	full := r.offer(now, req, fleet.Usable, req.Tried, firstAt)
	untried := len(r.candidates)
	if untried == 0 && len(req.Tried) > 0 {
		full = r.offer(now, req, fleet.Usable, nil, firstAt)
	}
	if len(r.candidates) == 0 && !full {
		// The others have gone down since these were ejected, and a doubtful replica is better than none.
		r.offer(now, req, fleet.Ejected, nil, firstAt)
	}
	switch {
	case len(r.candidates) > 0:
	case full:
		return decision{}, ErrFleetFull
	default:
		return decision{}, ErrNoReplica
	}
	// Chance moves on only with a commit, so an explanation foretells the next pick and a seed replays them all.
	chance := kv.Mix(kv.Mix(r.config.Seed) + pool.commits)
	r.view = policy.Request{Prompt: req.Prompt, Trunk: trunk, Session: req.Session, Now: now, Chance: chance}
	choice := pool.policy.Pick(&r.view, r.candidates)
	winner := &r.candidates[choice.Winner]
	return decision{Choice: choice, req: req, target: r.targets[winner.Slot], winner: winner, untried: untried}, nil
}

// offer fills r.candidates with the targets in the wanted state, and reports whether it passed over a replica for being full.
func (r *Router) offer(now time.Duration, req *Request, want fleet.State, skip []*fleet.Replica, firstAt *target) (full bool) {
	r.candidates = slices.Grow(r.candidates[:0], len(req.Pool.targets))
	for _, t := range req.Pool.targets {
		if state := t.Replica.State(now, req.Stream); state != want {
			full = full || state == fleet.Full
		} else if !slices.Contains(skip, t.Replica) {
			r.candidates = r.candidates[:len(r.candidates)+1]
			r.describe(&r.candidates[len(r.candidates)-1], now, req, t, t != firstAt)
		}
	}
	return full
}

// describe fills in a target as it stands for the request that was last looked up. It runs for every target of every
// decision, so it writes each field once and copies no struct.
func (r *Router) describe(c *policy.Candidate, now time.Duration, req *Request, t *target, withWaiters bool) {
	slot, prompt := t.Cache.Slot(), req.Prompt
	c.Key, c.Slot, c.CacheTokens, c.Pace = t.Key, slot, t.Cache.CapacityTokens(), t.Pace(now)
	c.Guard, c.Estimate, c.Score = "", policy.Estimate{}, 0

	matched := int(r.blocks[slot].Held) * prompt.BlockTokens
	if links := r.links[slot].Held; links > 0 {
		matched = max(matched, prompt.Outline.Ends[links-1])
	}
	c.Match[kv.GPU] = t.Reusable(matched, prompt.Tokens)
	if q := &r.quote; q.match[kv.GPU] != c.Match[kv.GPU] {
		q.match[kv.GPU] = c.Match[kv.GPU]
		q.prefill, q.load = req.Pool.cost.Price(prompt.Tokens, q.match)
	}
	c.Prefill, c.Load = r.quote.prefill, r.quote.load
	c.PinnedTokens, c.UnpinnedTokens = t.Cache.PinnedTokens(), prompt.Tokens-int(r.blocks[slot].Pinned)*prompt.BlockTokens

	c.InFlight, c.Backlog = t.InFlight(), t.Backlog(now)
	c.Queued, c.Prefilling = t.Queued(now)
	c.QueuedTokens, c.Running, c.Waiting = t.QueuedTokens(), c.InFlight-c.Prefilling, 0
	if withWaiters {
		c.Waiting = len(t.waiters)
		c.Queued, c.Prefilling = c.Queued+t.waitingPrice, c.Prefilling+c.Waiting
	}
	c.EngineWaiting, c.KVUsage = 0, 0
	if load := t.Load(now); load != nil {
		c.Running, c.EngineWaiting, c.KVUsage = max(c.Running, load.Running), load.Waiting, load.KVUsage
	}
}

// quote is the last price worked out in a decision. Most targets hold as much of a prompt as the one before.
type quote struct {
	match         kv.Match
	prefill, load time.Duration
}
