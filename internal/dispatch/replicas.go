package dispatch

import (
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// AddReplica adds an engine.
func (d *Dispatcher) AddReplica(spec fleet.Spec) *fleet.Replica {
	d.lock()
	defer d.unlock()
	return d.core.AddReplica(spec)
}

// SetMembers replaces a pool's replicas.
func (d *Dispatcher) SetMembers(pool *router.Pool, replicas []*fleet.Replica) {
	d.lock()
	defer d.unlock()
	d.core.SetMembers(pool, replicas)
}

// Probed applies a health check, and reports whether the replica is up after it.
func (d *Dispatcher) Probed(replica *fleet.Replica, result fleet.Probe) bool {
	now := d.lock()
	defer d.unlock()
	return d.core.Probed(now, replica, result)
}

// Up reports whether a replica passes its probes.
func (d *Dispatcher) Up(replica *fleet.Replica) bool {
	d.lock()
	defer d.unlock()
	return replica.Up()
}

// Reported applies a replica's own account of its load, one for each rank, and so says how many it has.
func (d *Dispatcher) Reported(replica *fleet.Replica, loads []fleet.Load) {
	now := d.lock()
	defer d.unlock()
	if d.core.SetRanks(replica, len(loads)); !replica.Removed() {
		for rank, load := range loads {
			d.core.Reported(now, replica.Targets[rank], load)
		}
	}
}

// Serving reports whether some model has a replica that can be sent requests.
func (d *Dispatcher) Serving() bool {
	now := d.lock()
	defer d.unlock()
	return d.core.Serving(now)
}

// RemoveReplica forgets an engine that is in no pool, and reports false if requests still run there.
func (d *Dispatcher) RemoveReplica(replica *fleet.Replica) bool {
	now := d.lock()
	defer d.unlock()
	return d.core.RemoveReplica(now, replica)
}

// Cordon keeps new requests away from a replica, or lets them back.
func (d *Dispatcher) Cordon(replica *fleet.Replica, on bool) {
	now := d.lock()
	defer d.unlock()
	d.core.Cordon(now, replica, on)
}

// Watch takes a replica's latest signs of life, and judges its silence.
func (d *Dispatcher) Watch(replica *fleet.Replica, signs fleet.Signs) router.Verdict {
	now := d.lock()
	defer d.unlock()
	return d.core.Watch(now, replica, signs)
}

// Status describes a replica.
func (d *Dispatcher) Status(replica *fleet.Replica) router.Status {
	now := d.lock()
	defer d.unlock()
	return d.core.Status(now, replica)
}

// InRotation reports whether a replica passes its probes and is neither ejected nor cordoned.
func (d *Dispatcher) InRotation(replica *fleet.Replica) bool {
	now := d.lock()
	defer d.unlock()
	return replica.InRotation(now)
}

// SetLimits changes a replica's caps and the size of its cache.
func (d *Dispatcher) SetLimits(replica *fleet.Replica, spec fleet.Spec) {
	d.lock()
	defer d.unlock()
	d.core.SetLimits(replica, spec)
}
