// Package fleet keeps the state of replicas and targets: health, ejection, work in flight and the engines' own load
// reports. It is part of the router core, and imports only kv and the core's other parts.
//
// Every time here is a duration since an origin of the caller's choosing.
package fleet

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/exact"
	"github.com/inferrail/inferrail/internal/router/index"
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

// Indexes are the trees that all targets share. A target has the same slot in each.
type Indexes struct {
	Blocks, Outlines *index.Index
	Mirrors          *exact.Index
}

// SetRanks gives the replica a target for each of n data-parallel ranks, with a cache of defaultBlocks until a better
// figure is known. It returns those that it had to make.
func (r *Replica) SetRanks(n int, x Indexes, defaultBlocks int) (made []*Target) {
	for _, t := range r.Targets {
		t.forget() // the engine has restarted, or was taken for one cache
	}
	for len(r.ranks) < n {
		t := &Target{Replica: r, Rank: len(r.ranks), BlockSize: DefaultBlockSize, capacityKnown: r.KVCapacityBlocks > 0}
		t.Key = kv.Root(r.ID).Lo + uint64(t.Rank)
		t.Cache, t.Outlines = x.Blocks.NewCache(0), x.Outlines.NewCache(0)
		t.stream.mirror = x.Mirrors.NewMirror(t.Cache.Slot())
		if t.capacityKnown {
			defaultBlocks = r.KVCapacityBlocks / n
		}
		t.resize(defaultBlocks * t.BlockSize)
		r.ranks, made = append(r.ranks, t), append(made, t)
	}
	r.Targets = r.ranks[:n]
	return made
}

// Rank returns the target of a rank that the replica has or once had, and otherwise nil.
func (r *Replica) Rank(rank int) *Target {
	if rank >= len(r.ranks) || r.removed {
		return nil
	}
	return r.ranks[rank]
}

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
