package simserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// stalled are the faults under which the engine takes no step.
const stalled = NoTokens | KeepAliveOnly | Dead

// driver gives one rank's engine core a lock and a real clock.
type driver struct {
	rank      int
	epoch     time.Time // zero on the engine's timeline
	maxQueued int
	blockSize int
	faults    *switchboard
	arrived   chan struct{} // holds a signal when an idle engine has work

	mu        sync.Mutex // guards the rest
	engine    *engine.Engine
	observed  observations
	history   history
	announcer *announcer               // nil without events
	active    map[*generation]struct{} // those in the engine
}

func newDriver(config engine.Config, maxQueued int, faults *switchboard) (*driver, error) {
	core, err := engine.New(config)
	if err != nil {
		return nil, err
	}
	return &driver{
		epoch:     time.Now(),
		maxQueued: maxQueued,
		blockSize: config.BlockSize,
		arrived:   make(chan struct{}, 1),
		faults:    faults,
		active:    map[*generation]struct{}{},
		engine:    core,
		observed:  newObservations(config.MaxModelLen),
	}, nil
}

func (d *driver) now() time.Duration { return time.Since(d.epoch) }

// run steps the engine until ctx ends. Each step starts when the last was due to end, not when its timer fired, so
// lateness delays tokens but never adds up.
func (d *driver) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var start time.Duration
	for ctx.Err() == nil {
		end, ok, faults := d.beginStep(start)
		if faults.on.has(stalled) {
			d.faults.waitOut(ctx, stalled)
			start = d.now() // or the engine would race to make up the time
			continue
		}
		if !ok {
			select {
			case <-d.arrived:
			case <-ctx.Done():
			}
			continue
		}
		now := d.now()
		if end > now {
			timer.Reset(end - now)
			select {
			case <-timer.C:
			case <-ctx.Done():
			}
		}
		d.endStep()
		if end == start {
			// Free steps would leave the timeline standing, and with it every request that has arrived since.
			end = now
		}
		start = end
	}
}

// beginStep reads the faults under the lock, so that it starts no request that was sent after a stall began.
func (d *driver) beginStep(start time.Duration) (end time.Duration, ok bool, faults *faultState) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if faults = d.faults.Load(); !faults.on.has(stalled) {
		end, ok = d.engine.BeginStep(start)
		d.announceTransfers()
	}
	return end, ok, faults
}

func (d *driver) endStep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	yielded := d.engine.EndStep()
	if d.announcer != nil {
		d.announcer.announce(d.engine.Events(), d.faults.Load().on)
	}
	d.observed.step(yielded)
	for _, r := range yielded {
		g, _ := r.Owner.(*generation)
		if r.Generated() == 1 {
			if g.cached = r.Progress().CachedTokens; r.Remote != engine.Local {
				g.cached = g.leg.senderCached // both engines report the prefill's hit
			}
		}
		if r.Finished() {
			d.retire(g)
		}
		if g.streamed || r.Finished() {
			g.generated.Store(int64(r.Generated()))
			g.announce()
		}
	}
}

func (d *driver) submit(g *generation) *openai.Error {
	g.request.Owner, g.changed = g, make(chan struct{}, 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.engine.Stats().Waiting >= d.maxQueued {
		d.observed.rejected++
		return queueFull()
	}
	// Reading the clock under the lock keeps arrivals in order.
	if err := d.engine.Add(&g.request, d.now()); err != nil {
		return badRequest("", "The engine refused the request: %v.", err)
	}
	d.observed.begun++
	d.active[g] = struct{}{}
	signal(d.arrived)
	return nil
}

// withdraw aborts g, and reports whether it was still in the engine.
func (d *driver) withdraw(g *generation) bool { return d.fail(g, nil) }

// fail is withdraw with an error for g's client.
func (d *driver) fail(g *generation, err *openai.Error) bool {
	if g.finished() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	_, active := d.active[g]
	if active {
		g.failure.Store(err)
		d.abort(g)
	}
	return active
}

// withdrawAll aborts what no handler is waiting for too: the responses that run in the background.
func (d *driver) withdrawAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for g := range d.active {
		d.abort(g)
	}
}

func (d *driver) abort(g *generation) {
	d.engine.Abort(&g.request)
	d.retire(g)
	g.withdrawn.Store(true)
	g.announce()
}

func (d *driver) retire(g *generation) {
	delete(d.active, g)
	if d.history.add(g, d.rank); g.leg != nil {
		g.leg.retire()
	}
}

// follow gives one more reader the signals of g.changed, until it calls stop.
func (d *driver) follow(g *generation) (news <-chan struct{}, stop func()) {
	follower := make(chan struct{}, 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	g.followers = append(g.followers, follower)
	return follower, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		g.followers = slices.DeleteFunc(g.followers, func(c chan struct{}) bool { return c == follower })
	}
}

// adaptersInUse adds the adapters of the requests that have started, and of those that have not, to two sorted sets.
func (d *driver) adaptersInUse(running, waiting []string) (_, _ []string) {
	d.mu.Lock()
	for g := range d.active {
		switch {
		case !g.model.isAdapter():
		case g.request.Progress().Scheduled > 0:
			running = append(running, g.model.Name)
		default:
			waiting = append(waiting, g.model.Name)
		}
	}
	d.mu.Unlock()
	slices.Sort(running)
	slices.Sort(waiting)
	return slices.Compact(running), slices.Compact(waiting)
}

func (d *driver) resetPrefixCache() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.engine.ResetPrefixCache() {
		return false
	}
	d.announceClear()
	return true
}

// announceClear says at once that the cache is empty, if the manner does. vLLM says so with its next step.
func (d *driver) announceClear() {
	if d.announcer != nil && d.announcer.manner == SGLang {
		d.announcer.announce([]engine.Event{{Kind: kv.Cleared}}, d.faults.Load().on)
	}
}

func (d *driver) stats() engine.Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.engine.Expire(d.now())
	return d.engine.Stats()
}

func (d *driver) snapshot() (engine.Stats, observations) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.engine.Expire(d.now())
	return d.engine.Stats(), d.observed
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
