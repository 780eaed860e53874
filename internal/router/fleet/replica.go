// Package fleet keeps the state of replicas and targets: health, ejection, work in flight and the engines' own load
// reports. It is part of the router core, and imports only kv and the core's other parts.
//
// Every time here is a duration since an origin of the caller's choosing.
package fleet

import "time"

const (
	// lastResortFor is how long an answer vouches for a replica whose probes fail.
	lastResortFor = time.Minute
	// troubledFor is how long a refusal or a failure is held against a replica that has answered since.
	troubledFor = time.Second
	// refusalsInARow is more than bad requests commonly come in.
	refusalsInARow = 8
	// startingShare is the part of a peer's load that a replica may have when it joins.
	startingShare = 0.25
)

// Role is the part of a request that a replica computes.
type Role uint8

// The roles.
const (
	Both Role = iota
	Prefill
	Decode
)

// String returns the role's public name.
func (r Role) String() string {
	return [...]string{Both: "both", Prefill: "prefill", Decode: "decode"}[r]
}

// Spec is what configuration says about a replica. Zero means no cap.
type Spec struct {
	MaxConcurrency   int
	MaxPending       int // streams that have no first event yet
	Role             Role
	ID               string
	Ranks            int // to begin with; 0 is 1
	KVCapacityBlocks int // over all ranks; 0 takes the engine's word
}

// HealthRules say when a replica leaves rotation, and how it comes back.
type HealthRules struct {
	ProbeInterval      time.Duration
	UnhealthyThreshold int // failed probes, or failed requests, in a row
	EjectionBackoff    time.Duration
	MaxEjectionBackoff time.Duration
	MaxEjectionPercent int
	StallTimeout       time.Duration // 0: silence is never held against a replica that passes its probes
	SlowStart          time.Duration
}

// Replica is one engine. Health and caps belong to it; cache and load belong to its targets, one for each
// data-parallel rank. Reports name a replica by pointer, so a late one cannot land on a successor with the same ID.
type Replica struct {
	// Every decision reads these fields of every replica, and the caps in Spec.
	up, cordoned bool
	onTrial      bool          // it has produced nothing since it was ejected
	silent       bool          // for long enough to be passed over
	warmAt       time.Duration // when its slow start ends
	ejectedUntil time.Duration
	refusals     int // since it last answered a request
	Spec
	Targets []*Target

	rules *HealthRules
	ranks []*Target // Targets, and those of ranks that the engine no longer has

	removed      bool
	cold         bool // its process has not been seen to run: it is new, or its port was closed
	failedProbes int
	failingSince time.Duration // the first of failedProbes
	vouchedUntil time.Duration // by output since then

	failedRequests int
	troubled       bool // its latest answer was a failure, or a refusal for lack of room
	calmAt         time.Duration
	lastEjection   time.Duration // its length
	ejections      int

	owed                  owed
	awaiting              int // requests that it will owe output for once another replica has computed their prompts
	progressAt, watchedAt time.Duration

	inFlight, pending         int
	peerInFlight, peerPending int // of other gateways
}

// State says whether a replica can take a request, and if not, why.
type State string

// The states of a replica. Those that are Silent, Ejected or Doubtful are used, in that order, only if no better is left.
const (
	Usable    State = "usable"
	Silent    State = "silent" // it owes output, and has long produced none
	Ejected   State = "ejected"
	Doubtful  State = "doubtful" // it fails its probes, and yet answers requests
	Unhealthy State = "unhealthy"
	Cordoned  State = "cordoned"
	Full      State = "full"
)

// NewReplica returns a replica that stays out of rotation until it passes a probe.
func NewReplica(spec Spec, rules *HealthRules) *Replica {
	return &Replica{Spec: spec, rules: rules, cold: true}
}

// State returns the replica's state for a request that is streamed or not.
func (r *Replica) State(now time.Duration, stream bool) State {
	switch {
	case r.cordoned:
		return Cordoned
	case !r.Alive(now):
		return Unhealthy
	case r.AtCap(stream):
		return Full
	case !r.up:
		return Doubtful
	case now < r.ejectedUntil, r.onTrial && r.owed.count+r.awaiting > 0:
		return Ejected
	case r.silent:
		return Silent
	}
	return Usable
}

// AtCap reports whether one more request, streamed or not, would overshoot a cap. Every prefill leg counts as a stream.
func (r *Replica) AtCap(stream bool) bool {
	stream = stream || r.Role == Prefill
	return r.MaxConcurrency > 0 && r.inFlight+r.peerInFlight >= r.MaxConcurrency ||
		stream && r.MaxPending > 0 && r.pending+r.peerPending >= r.MaxPending
}

// Up reports whether the replica passes its probes.
func (r *Replica) Up() bool { return r.up }

// Alive reports whether the replica passes its probes, or answers requests in spite of them.
func (r *Replica) Alive(now time.Duration) bool { return r.up || now < r.vouchedUntil }

// InRotation reports whether the replica passes its probes and is neither ejected nor cordoned.
func (r *Replica) InRotation(now time.Duration) bool {
	return r.up && !r.cordoned && now >= r.ejectedUntil
}

// InFlight counts the requests that hold a lease on the replica.
func (r *Replica) InFlight() int { return r.inFlight }

// SetLimits takes a spec's caps and capacity.
func (r *Replica) SetLimits(spec Spec) {
	r.MaxConcurrency, r.MaxPending = spec.MaxConcurrency, spec.MaxPending
	if r.KVCapacityBlocks = spec.KVCapacityBlocks; r.KVCapacityBlocks > 0 {
		for _, t := range r.Targets {
			t.resize(r.KVCapacityBlocks / len(r.Targets) * t.BlockSize)
			t.capacityKnown = true
		}
	}
}

// Cordon keeps new requests away from the replica, or lets them back.
func (r *Replica) Cordon(on bool) { r.cordoned = on }

// Cordoned reports whether the replica was taken out by hand.
func (r *Replica) Cordoned() bool { return r.cordoned }

// Remove takes the replica out for good.
func (r *Replica) Remove() {
	r.Probed(0, Closed, false)
	for _, t := range r.ranks {
		t.Follow(0, StreamEnded)
		t.Cache.Close()
		t.Outlines.Close()
	}
	r.removed = true
}

// Removed reports whether the replica has left the fleet.
func (r *Replica) Removed() bool { return r.removed }

// Probe is the result of a health check.
type Probe uint8

// The results of a probe.
const (
	Passed Probe = iota
	Failed
	Closed // nothing listens on the port, which needs no second opinion
)

// Probed applies a health check. A new process starts slowly if the fleet is already at work.
func (r *Replica) Probed(now time.Duration, result Probe, atWork bool) {
	switch result {
	case Passed:
		if r.cold && atWork {
			r.warmAt = now + r.rules.SlowStart
		}
		r.up, r.cold, r.failedProbes, r.vouchedUntil = true, false, 0, 0
	case Failed:
		if r.failedProbes++; r.failedProbes == 1 {
			r.failingSince = now
		}
		r.up = r.up && r.failedProbes < r.rules.UnhealthyThreshold
	case Closed:
		r.up, r.cold, r.vouchedUntil = false, true, 0
		for _, t := range r.Targets {
			t.forget() // the process is gone, and its memory with it
			t.doubtMirror()
		}
	}
}

// Share is the part of a peer's load that the replica may have: 1, but for its slow start.
func (r *Replica) Share(now time.Duration) float64 {
	if now >= r.warmAt || r.rules.SlowStart == 0 {
		return 1
	}
	return 1 - (1-startingShare)*min(float64(r.warmAt-now)/float64(r.rules.SlowStart), 1)
}

// Produced notes output for a request.
func (r *Replica) Produced(now time.Duration) {
	r.troubled, r.refusals = false, 0
	r.progressed(now, now)
}

// Succeeded notes a request that the replica answered.
func (r *Replica) Succeeded() { r.failedRequests = 0 }

// Refused notes a request that the replica said no to.
func (r *Replica) Refused() { r.refusals++ }

// Refusing reports whether the replica has said no to so many requests in a row that the fault may be its own.
func (r *Replica) Refusing() bool { return r.refusals >= refusalsInARow }

// Overloaded notes a request that the replica had no room for.
func (r *Replica) Overloaded(now time.Duration) { r.troubled, r.calmAt = true, now+troubledFor }

// Calm reports whether the replica has of late neither failed a request nor lacked room for one.
func (r *Replica) Calm(now time.Duration) bool { return !r.troubled && now >= r.calmAt }

// Failing reports whether the replica has failed a request, and not answered one since.
func (r *Replica) Failing() bool { return r.failedRequests > 0 || r.onTrial }

// Faulted notes a request that the replica failed, and reports whether it is now due for ejection.
func (r *Replica) Faulted(now time.Duration) bool {
	r.Overloaded(now)
	if r.vouchedUntil = 0; !r.InRotation(now) {
		return false // requests that were in flight when it left say nothing new
	}
	r.failedRequests++
	return r.onTrial || r.failedRequests >= r.rules.UnhealthyThreshold
}

// Eject takes the replica out of rotation, for twice as long as the last time unless it has since behaved for as long
// as the longest ejection, and for no less than atLeast. It returns that length. Afterwards the replica is on trial: it
// gets one request at a time until it has produced output.
func (r *Replica) Eject(now, atLeast time.Duration) time.Duration {
	if !r.onTrial && now-r.ejectedUntil > r.rules.MaxEjectionBackoff {
		r.lastEjection = 0
	}
	r.lastEjection = min(max(2*r.lastEjection, r.rules.EjectionBackoff, atLeast), r.rules.MaxEjectionBackoff)
	r.ejectedUntil, r.failedRequests, r.onTrial = now+r.lastEjection, 0, true
	r.ejections++
	return r.lastEjection
}

// Ejections counts the times that the replica has been ejected.
func (r *Replica) Ejections() int { return r.ejections }

// EjectedFor is the rest of the replica's ejection, or 0.
func (r *Replica) EjectedFor(now time.Duration) time.Duration { return max(r.ejectedUntil-now, 0) }
