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
