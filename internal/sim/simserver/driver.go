package simserver

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// generation is a request on its way through the engine. The engine never hands its handler data, only a count of the
// tokens that exist, so a reader that stalls costs it nothing.
type generation struct {
	request   engine.Request
	maxTokens int  // the most that the request allowed
	stops     bool // it ends of its own accord, on a token that has no text
	streamed  bool
	received  time.Duration // before tokenizing, where vLLM starts its clocks
	lastToken time.Duration // the driver's own

	generated atomic.Int64
	cached    int           // may be read once generated is positive
	changed   chan struct{} // holds a signal when generated has grown; unless streamed, only when it is complete
}

// await returns the number of tokens generated once there is news, or false if ctx ends first.
func (g *generation) await(ctx context.Context) (int, bool) {
	select {
	case <-g.changed:
		return int(g.generated.Load()), true
	case <-ctx.Done():
		return 0, false
	}
}

// driver gives the engine core a lock and a real clock.
type driver struct {
	epoch     time.Time // zero on the engine's timeline
	maxQueued int
	arrived   chan struct{} // holds a signal when an idle engine has work

	mu       sync.Mutex // guards engine and observed
	engine   *engine.Engine
	observed observations
}

func newDriver(config engine.Config, maxQueued int) (*driver, error) {
	core, err := engine.New(config)
	if err != nil {
		return nil, err
	}
	return &driver{
		epoch:     time.Now(),
		maxQueued: maxQueued,
		arrived:   make(chan struct{}, 1),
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
		end, ok := d.beginStep(start)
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

func (d *driver) beginStep(start time.Duration) (end time.Duration, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine.BeginStep(start)
}

func (d *driver) endStep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	yielded := d.engine.EndStep()
	d.observed.step(yielded)
	for _, r := range yielded {
		g, _ := r.Owner.(*generation)
		if r.Generated() == 1 {
			g.cached = r.Progress().CachedTokens
		}
		if g.streamed || r.Finished() {
			g.generated.Store(int64(r.Generated()))
			signal(g.changed)
		}
	}
}

func (d *driver) submit(g *generation) *openai.Error {
	g.request.Owner, g.changed = g, make(chan struct{}, 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.engine.Stats().Waiting >= d.maxQueued {
		d.observed.rejected++
		return plainError(http.StatusServiceUnavailable, "The engine's queue is full. Try again later, or on another engine.")
	}
	// Reading the clock under the lock keeps arrivals in order.
	if err := d.engine.Add(&g.request, d.now()); err != nil {
		return badRequest("", "The engine refused the request: %v.", err)
	}
	signal(d.arrived)
	return nil
}

// withdraw aborts g unless it has finished.
func (d *driver) withdraw(g *generation) {
	if int(g.generated.Load()) == g.request.OutputTokens {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.engine.Abort(&g.request)
}

func (d *driver) resetPrefixCache() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine.ResetPrefixCache()
}

func (d *driver) stats() engine.Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine.Stats()
}

func (d *driver) snapshot() (engine.Stats, observations) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine.Stats(), d.observed
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
