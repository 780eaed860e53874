// Package kvevents follows the KV cache events that an engine publishes, and feeds them to the router's exact index. It
// finds the sockets, keeps each rank's stream whole or says that it is not, and turns tokens into digests off the
// router's lock. It imports probe, monitor, the services, the router core and wire.
package kvevents

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/monitor"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// reviewEvery is how often the followers are matched with what is known of the engine.
	reviewEvery = 250 * time.Millisecond
	// An engine is asked for its sockets when it joins, and again while one of them cannot be reached, at pauses that
	// double up to this.
	askAgainAfter = 10 * time.Second
	askTimeout    = 5 * time.Second
	// firstContactWait is how long the gateway's start waits for a stream to be taken up.
	firstContactWait = time.Second
)

var (
	errNoModel  = errors.New("the engine has listed no model yet")
	errDisabled = errors.New("index.kv_events is off")
)

// Counters are one rank's, since the replica joined.
type Counters struct {
	Batches, Gaps, Replays, Restarts atomic.Uint64
	Faults                           atomic.Uint64 // frames that were corrupt or too large
	Skipped                          atomic.Uint64 // events of an unknown type or shape
}

// Feed follows one replica's events. Its methods may be called concurrently.
type Feed struct {
	engine    *monitor.Monitor
	config    config.Replica
	enabled   bool
	listeners *Listeners

	// Owned by Run.
	told     []probe.Publisher
	toldErr  error
	askedAt  time.Time
	askPause time.Duration
	askedOf  uint64 // the engine's count of joins then

	mu        sync.Mutex // guards the fields below
	followers []*follower
	counters  []*Counters
	idle      error // why there are no followers
}

// New returns a feed that does nothing until Run.
func New(engine *monitor.Monitor, replica config.Replica, index config.Index, listeners *Listeners) *Feed {
	return &Feed{engine: engine, config: replica, enabled: index.KVEvents, listeners: listeners, idle: errNoModel}
}

// Status is the state of one rank's stream.
type Status struct {
	Endpoint string // "" if there is none
	Trouble  string // what keeps it from being used, if that is known here
	*Counters
}

// Status describes a rank's stream.
func (f *Feed) Status(rank int) Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := Status{Counters: f.countersOf(rank)}
	if rank < len(f.followers) {
		w := f.followers[rank]
		s.Endpoint, s.Trouble = cmp.Or(w.live, w.listen).String(), *w.trouble.Load()
	} else if f.idle != nil {
		s.Trouble = f.idle.Error()
	}
	return s
}

func (f *Feed) countersOf(rank int) *Counters {
	for len(f.counters) <= rank {
		f.counters = append(f.counters, new(Counters))
	}
	return f.counters[rank]
}

// Run follows the events until ctx is done. It calls settled once it has tried to take up each stream.
func (f *Feed) Run(ctx context.Context, settled func()) {
	defer f.replace(ctx, nil, catalog.Keying{}, nil)
	f.review(ctx)
	patience := time.After(firstContactWait)
	for _, w := range f.followers {
		select {
		case <-w.contacted:
		case <-patience:
			patience = time.After(0)
		}
	}
	settled()
	for ticks := time.Tick(reviewEvery); f.enabled; f.review(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// review starts the followers anew if the engine's sockets, ranks, model or block size have changed.
func (f *Feed) review(ctx context.Context) {
	keying, known := f.engine.Entry.Keying()
	sources, err := []source(nil), errNoModel
	if !f.enabled {
		err = errDisabled
	} else if known {
		sources, err = f.sources(ctx)
	}
	same := slices.EqualFunc(f.followers, sources, func(w *follower, s source) bool {
		return w.source == s && w.keying.Model == keying.Model && w.keying.BlockTokens == keying.BlockTokens
	})
	if !same || err != nil {
		f.replace(ctx, sources, keying, err)
	}
	for _, w := range f.followers {
		// SGLang announces an adapter's blocks as though they were the base model's.
		w.setAmbiguous(keying.HasAdapters && f.engine.Kind() == probe.SGLang)
	}
}

func (f *Feed) replace(ctx context.Context, sources []source, keying catalog.Keying, idle error) {
	for _, w := range f.followers {
		w.stop()
	}
	for _, w := range f.followers {
		<-w.stopped
		f.engine.Dispatcher.Follow(f.engine.Replica, w.rank, fleet.StreamEnded)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers, f.idle = nil, idle
	for rank, s := range sources {
		w := newFollower(f, rank, len(sources), s, keying, f.countersOf(rank))
		f.followers = append(f.followers, w)
		w.start(ctx)
	}
}

// sources returns one for each rank.
func (f *Feed) sources(ctx context.Context) ([]source, error) {
	if f.config.KVEvents != (config.KVEvents{}) {
		return configured(f.config, f.engine.Ranks()), nil
	}
	if f.ask(ctx); f.toldErr != nil {
		return nil, f.toldErr
	}
	return announced(f.config, f.engine.Ranks(), f.told)
}

func (f *Feed) ask(ctx context.Context) {
	joins := f.engine.Joins()
	doubtful := f.toldErr != nil && !isAnswer(f.toldErr) || slices.ContainsFunc(f.followers, func(w *follower) bool { return !w.connected.Load() })
	if !doubtful {
		f.askPause = 0
	}
	if !f.askedAt.IsZero() && (!f.engine.Up() || joins == f.askedOf && (!doubtful || time.Since(f.askedAt) < f.askPause)) {
		return
	}
	kind := f.engine.Kind()
	if kind == "" {
		f.toldErr = errUnknown
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	f.askedAt, f.askedOf, f.askPause = time.Now(), joins, min(max(2*f.askPause, reviewEvery), askAgainAfter)
	// A failed question leaves the last answer standing.
	if told, err := publishers(ctx, f.engine.Probe, kind); err == nil || isAnswer(err) || f.told == nil {
		f.told, f.toldErr = told, err
	}
}
