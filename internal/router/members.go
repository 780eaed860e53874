package router

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// AddReplica adds an engine. It gets requests once it is in a pool and has passed a probe.
func (r *Router) AddReplica(spec fleet.Spec) *fleet.Replica {
	replica := fleet.NewReplica(spec, &r.config.Health)
	r.SetRanks(replica, max(spec.Ranks, 1))
	return replica
}

// SetRanks says how many data-parallel ranks a replica has. Requests on one that it has lost finish there.
func (r *Router) SetRanks(replica *fleet.Replica, n int) {
	if n == len(replica.Targets) || replica.Removed() {
		return
	}
	indexes := fleet.Indexes{Blocks: r.index, Outlines: r.outlines, Mirrors: r.mirrors}
	for _, t := range replica.SetRanks(n, indexes, r.config.DefaultCapacityBlocks) {
		added := &target{Target: t, conduct: new(conduct)}
		if slot := t.Cache.Slot(); slot < len(r.targets) {
			r.targets[slot] = added
		} else {
			r.targets = append(r.targets, added)
		}
		r.peers.add(added)
	}
	for _, t := range replica.Targets {
		r.targetOf(t).name = Offered{replica, t.ShownRank()}
	}
	for _, pool := range r.pools {
		if slices.Contains(pool.replicas, replica) {
			r.listTargets(pool)
		}
	}
}

// SetLimits changes a replica's caps and the size of its cache, but never its role. Requests beyond a new cap finish.
func (r *Router) SetLimits(replica *fleet.Replica, spec fleet.Spec) {
	if !replica.Removed() {
		replica.SetLimits(spec)
	}
}

// RemoveReplica forgets an engine that is in no pool, and reports false if requests still run there.
func (r *Router) RemoveReplica(now time.Duration, replica *fleet.Replica) bool {
	if replica.Removed() || replica.InFlight() > 0 {
		return replica.Removed()
	}
	for rank := 0; replica.Rank(rank) != nil; rank++ {
		r.peers.remove(now, r.targetOf(replica.Rank(rank)))
	}
	replica.Remove()
	r.changed(now, replica)
	return true
}

// SetMembers replaces a pool's replicas. Requests on one that leaves finish there.
func (r *Router) SetMembers(pool *Pool, replicas []*fleet.Replica) {
	r.pools = slices.DeleteFunc(r.pools, func(p *Pool) bool { return p == pool })
	if len(replicas) > 0 {
		r.pools = append(r.pools, pool)
	}
	pool.replicas = replicas
	r.listTargets(pool)
}

func (r *Router) listTargets(pool *Pool) {
	pool.targets = nil
	for _, replica := range pool.replicas {
		for _, t := range replica.Targets {
			pool.targets = append(pool.targets, r.targetOf(t))
		}
	}
	slices.SortFunc(pool.targets, func(a, b *target) int { return cmp.Compare(a.Cache.Slot(), b.Cache.Slot()) })
	pool.sides.list(pool.targets)
}

// changed gives the requests that wait for a replica another look.
func (r *Router) changed(now time.Duration, replica *fleet.Replica) {
	for _, t := range replica.Targets {
		r.release(now, r.targetOf(t))
	}
}

// Reported applies a target's own account of its load.
func (r *Router) Reported(now time.Duration, t *fleet.Target, load fleet.Load) {
	if !t.Replica.Removed() {
		r.expirePeers(now)
		t.Report(now, load, r.config.MaxLoadAge)
		r.release(now, r.targetOf(t))
	}
}

// Follow takes news about a target's stream of cache events.
func (r *Router) Follow(now time.Duration, t *fleet.Target, news fleet.Stream) {
	if !t.Replica.Removed() {
		t.Follow(now, news)
	}
}

// Apply takes a target's next cache events, which it does not keep. Its time follows their blocks, so callers that share
// the router give it a few at a time. It reports false if one made no sense, which sets the target back to learning.
func (r *Router) Apply(now time.Duration, t *fleet.Target, events []kv.Event) bool {
	return t.Apply(now, events)
}
