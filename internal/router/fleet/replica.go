// Package fleet keeps the state of replicas and targets: health, ejection, work in flight and the engines' own load
// reports. It is part of the router core, and imports only kv and the core's other parts.
//
// Every time here is a duration since an origin of the caller's choosing.
package fleet

import "time"

// Spec is what configuration says about a replica. Zero means no cap.
type Spec struct {
	ID               string
	MaxConcurrency   int
	MaxPending       int // streams that have no first event yet
	KVCapacityBlocks int // 0 takes the engine's word
}

// HealthRules say when a replica leaves rotation.
type HealthRules struct {
	UnhealthyThreshold int // failed probes, or failed requests, in a row
	EjectionBackoff    time.Duration
	MaxEjectionBackoff time.Duration
	MaxEjectionPercent int
}

// Replica is one engine. Health and caps belong to it; cache and load belong to its targets, one for each
// data-parallel rank. Reports name a replica by pointer, so a late one cannot land on a successor with the same ID.
type Replica struct {
	Spec
	Targets []*Target

	rules *HealthRules

	up             bool
	failedProbes   int
	failedRequests int
	ejectedUntil   time.Duration
	lastEjection   time.Duration // its length

	inFlight, pending int
}

// State says whether a replica can take a request, and if not, why.
type State string

// The states of a replica.
const (
	Usable    State = "usable"
	Unhealthy State = "unhealthy"
	Ejected   State = "ejected"
	Full      State = "full"
)

// NewReplica returns a replica that stays out of rotation until it passes a probe.
func NewReplica(spec Spec, rules *HealthRules) *Replica {
	return &Replica{Spec: spec, rules: rules}
}

// State returns the replica's state for a request that is streamed or not.
func (r *Replica) State(now time.Duration, stream bool) State {
	switch {
	case !r.up:
		return Unhealthy
	case r.MaxConcurrency > 0 && r.inFlight >= r.MaxConcurrency, stream && r.MaxPending > 0 && r.pending >= r.MaxPending:
		return Full
	case now < r.ejectedUntil:
		return Ejected
	}
	return Usable
}

// Up reports whether the replica passes its probes.
func (r *Replica) Up() bool { return r.up }

// InRotation reports whether the replica passes its probes and is not ejected.
func (r *Replica) InRotation(now time.Duration) bool { return r.up && now >= r.ejectedUntil }

// Probe is the result of a health check.
type Probe uint8

// The results of a probe.
const (
	Passed Probe = iota
	Failed
	Closed // nothing listens on the port, which needs no second opinion
)

// Probed applies a health check.
func (r *Replica) Probed(result Probe) {
	switch result {
	case Passed:
		r.up, r.failedProbes = true, 0
	case Failed:
		r.failedProbes++
		r.up = r.up && r.failedProbes < r.rules.UnhealthyThreshold
	case Closed:
		r.up = false
		for _, t := range r.Targets {
			t.forget() // the process is gone, and its memory with it
		}
	}
}

// Succeeded notes a request that the replica answered.
func (r *Replica) Succeeded() { r.failedRequests = 0 }

// Faulted notes a request that the replica failed, and reports whether it is now due for ejection.
func (r *Replica) Faulted(now time.Duration) bool {
	if !r.InRotation(now) {
		return false // requests that were in flight when it left say nothing new
	}
	r.failedRequests++
	return r.failedRequests >= r.rules.UnhealthyThreshold
}

// Eject takes the replica out of rotation, for twice as long as the last time unless it has since behaved for as long
// as the longest ejection. It returns that length.
func (r *Replica) Eject(now time.Duration) time.Duration {
	if now-r.ejectedUntil > r.rules.MaxEjectionBackoff {
		r.lastEjection = 0
	}
	r.lastEjection = min(max(2*r.lastEjection, r.rules.EjectionBackoff), r.rules.MaxEjectionBackoff)
	r.ejectedUntil, r.failedRequests = now+r.lastEjection, 0
	return r.lastEjection
}
