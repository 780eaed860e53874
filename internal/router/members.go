package router

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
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
		r.targets[t.Cache.Slot()].name = Offered{replica, t.ShownRank()}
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
		r.peers.remove(now, r.targets[replica.Rank(rank).Cache.Slot()])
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
			pool.targets = append(pool.targets, r.targets[t.Cache.Slot()])
		}
	}
	slices.SortFunc(pool.targets, func(a, b *target) int { return cmp.Compare(a.Cache.Slot(), b.Cache.Slot()) })
	pool.sides.list(pool.targets)
}

// changed gives the requests that wait for a replica another look.
func (r *Router) changed(now time.Duration, replica *fleet.Replica) {
	for _, t := range replica.Targets {
		r.release(now, r.targets[t.Cache.Slot()])
	}
}

// Probed applies a health check, and reports whether the replica is up after it.
func (r *Router) Probed(now time.Duration, replica *fleet.Replica, result fleet.Probe) bool {
	if !replica.Removed() {
		replica.Probed(now, result, r.atWork)
		r.changed(now, replica)
	}
	return replica.Up()
}

// Reported applies a target's own account of its load.
func (r *Router) Reported(now time.Duration, t *fleet.Target, load fleet.Load) {
	if !t.Replica.Removed() {
		r.expirePeers(now)
		t.Report(now, load, r.config.MaxLoadAge)
		r.release(now, r.targets[t.Cache.Slot()])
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

// SharedIndexBytes estimates the memory of the indexes, but for the part that each target's Holdings gives.
func (r *Router) SharedIndexBytes() int {
	return r.index.Bytes() + r.outlines.Bytes() + r.mirrors.Bytes()
}

// Cordon keeps new requests away from a replica, or lets them back. Those that run there finish.
func (r *Router) Cordon(now time.Duration, replica *fleet.Replica, on bool) {
	if !replica.Removed() {
		replica.Cordon(on)
		r.changed(now, replica)
	}
}

// Verdict is what a replica's silence calls for.
type Verdict struct {
	Silence fleet.Silence
	// Abandon tells the caller to give up on the requests that have had no output there.
	Abandon  bool
	Ejection time.Duration // not 0 if the replica has just been ejected
	Resets   int           // how often its cache has been found emptied
}

// Watch takes a replica's latest signs of life, and is to be called about once a probe interval. A replica that makes
// no tokens is ejected whatever MaxEjectionPercent says, but only while another is left to take its requests.
func (r *Router) Watch(now time.Duration, replica *fleet.Replica, signs fleet.Signs) (v Verdict) {
	if replica.Removed() {
		return v
	}
	switch v.Silence = replica.Watch(now, signs); v.Silence {
	case fleet.Stalled:
		v.Abandon = r.hasStandIn(now, replica, (*fleet.Replica).Producing)
	case fleet.Hung:
		v.Abandon = r.hasStandIn(now, replica, (*fleet.Replica).Sound)
	case fleet.Dead:
		v.Abandon = true
	}
	if v.Abandon && replica.InRotation(now) {
		v.Ejection = replica.Eject(now, r.config.Health.StallTimeout/4)
	}
	for _, t := range replica.Targets {
		v.Resets += t.Resets()
	}
	r.changed(now, replica)
	return v
}

// hasStandIn reports whether a fit replica serves one of the models of this one. One that has left its pools may have
// served any.
func (r *Router) hasStandIn(now time.Duration, replica *fleet.Replica, fit func(*fleet.Replica, time.Duration) bool) bool {
	member, anywhere := false, false
	for _, pool := range r.pools {
		in := slices.Contains(pool.replicas, replica)
		found := slices.ContainsFunc(pool.replicas, func(other *fleet.Replica) bool {
			return other != replica && pool.sides.standsIn(other.Role, replica.Role) && fit(other, now)
		})
		if in && found {
			return true
		}
		member, anywhere = member || in, anywhere || found
	}
	return !member && anywhere
}

// Serving reports whether some model has a replica that can answer requests.
func (r *Router) Serving(now time.Duration) bool {
	return slices.ContainsFunc(r.pools, func(p *Pool) bool {
		return slices.ContainsFunc(p.replicas, func(replica *fleet.Replica) bool {
			return replica.Alive(now) && !replica.Cordoned() && replica.Role != fleet.Prefill
		})
	})
}

// Status is a replica as the router sees it, summed over its targets. Its work is this gateway's alone, so that it can be
// summed over gateways.
type Status struct {
	State             fleet.State
	Up, Cordoned      bool
	Ejections         int // so far
	EjectedFor        time.Duration
	Share             float64 // below 1 during its slow start
	InFlight, Waiting int
	Queued            time.Duration    // the price of the prefill that it has yet to do
	WaitingPrice      time.Duration    // that of the requests which wait for it in the router
	Backlog           time.Duration    // both together, at the speed that it has been seen to work
	InFlightTokens    int              // the distinct prompt tokens of its requests, and of other gateways'
	Reports           []Report         // one for each target that has made any
	Holdings          []fleet.Holdings // one for each target
}

// Report is a target's last account of its load.
type Report struct {
	fleet.Load
	Rank    int
	Age     time.Duration
	Fresh   bool
	Outside int
}

// Status describes a replica.
func (r *Router) Status(now time.Duration, replica *fleet.Replica) Status {
	s := Status{
		State: replica.State(now, true), Up: replica.Up(), EjectedFor: replica.EjectedFor(now), Share: replica.Share(now),
		InFlight: replica.InFlight(), Cordoned: replica.Cordoned(), Ejections: replica.Ejections(),
	}
	if replica.Removed() {
		return s
	}
	for _, t := range replica.Targets {
		queued := t.OwnQueued(now)
		waiting := r.targets[t.Cache.Slot()].waitingPrice
		s.WaitingPrice, s.InFlightTokens = s.WaitingPrice+waiting, s.InFlightTokens+t.Cache.PinnedTokens()
		s.Backlog += cost.Scale(queued+waiting, cmp.Or(t.Pace(now), 1))
		s.Holdings = append(s.Holdings, t.Holdings())
		s.Queued, s.Waiting = s.Queued+queued, s.Waiting+r.targets[t.Cache.Slot()].waiting
		if load, age, ok := t.LastReport(now); ok {
			s.Reports = append(s.Reports, Report{Load: load, Rank: t.Rank, Age: age, Fresh: t.Load(now) != nil, Outside: t.Outside()})
		}
	}
	return s
}
