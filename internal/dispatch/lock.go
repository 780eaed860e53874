package dispatch

import (
	"runtime"
	"time"
)

// Bounds on the two sides' courtesy, so that neither starves nor spins for long.
const (
	maxYields = 64
	maxSpins  = 1 << 17
)

// lock takes the lock and returns the router's time, which is read under it so that it never goes back.
func (d *Dispatcher) lock() time.Duration {
	if !d.mu.TryLock() {
		d.lockContended()
	}
	return d.now()
}

func (d *Dispatcher) now() time.Duration { return time.Since(d.origin) }

// unlock wakes the requests that the router has answered, sets the timer for the rest, and drops the lock.
func (d *Dispatcher) unlock() {
	defer d.mu.Unlock()
	for _, ticket := range d.core.Ready() {
		close(d.waiters[ticket])
		delete(d.waiters, ticket)
	}
	if deadline, ok := d.core.Deadline(); ok && deadline < d.timerSet {
		d.timerSet = deadline
		d.timer.Reset(deadline - d.now())
	}
}

// turn does a short piece of background work under the lock, after the requests that want it. The work must answer no ticket.
func (d *Dispatcher) turn(work func(now time.Duration)) {
	// Go's mutex favours whoever has just had it, so a long batch would shut requests out for a millisecond.
	for i := 0; i < maxYields && d.urgent.Load() > 0; i++ {
		runtime.Gosched()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.applying.Store(true)
	defer d.applying.Store(false)
	work(d.now())
}

// lockContended waits for the lock. A turn of events is shorter than it takes to put a thread to sleep and wake it, so
// that is waited out on the spot.
func (d *Dispatcher) lockContended() {
	d.urgent.Add(1)
	defer d.urgent.Add(-1)
	for i, free := 0, 0; i < maxSpins && free < maxSpins>>8; i++ {
		if d.applying.Load() {
			free = 0
		} else if free++; d.mu.TryLock() {
			return
		}
	}
	d.mu.Lock()
}
