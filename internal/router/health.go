package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Probed applies a health check, and reports whether the replica is up after it.
func (r *Router) Probed(now time.Duration, replica *fleet.Replica, result fleet.Probe) bool {
	if !replica.Removed() {
		replica.Probed(now, result, r.atWork)
		r.changed(now, replica)
	}
	return replica.Up()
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

// mayEject keeps a request that breaks every engine from emptying a pool: of the replicas that pass their probes, no
// model loses more than MaxEjectionPercent of a role.
func (r *Router) mayEject(now time.Duration, replica *fleet.Replica) bool {
	for _, pool := range r.pools {
		if !slices.Contains(pool.replicas, replica) {
			continue
		}
		up, ejected := 0, 1
		for _, other := range pool.replicas {
			if other.Up() && !other.Cordoned() && other.Role == replica.Role {
				up++
				if !other.InRotation(now) {
					ejected++
				}
			}
		}
		if ejected*100 > up*r.config.Health.MaxEjectionPercent {
			return false
		}
	}
	return true
}
