// Package monitor watches one engine: its health, the models it lists, its load, and whether it makes tokens. It passes
// what it learns to the router and the catalog, and logs each change once. It imports probe, the gateway's upstream, the
// services and the router core.
package monitor

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Subject is an engine, and the means to reach it and to report on it.
type Subject struct {
	Replica    *fleet.Replica
	Probe      *probe.Client
	Traffic    *upstream.Client
	Entry      *catalog.Engine
	Dispatcher *dispatch.Dispatcher
	Log        *slog.Logger
	Config     *atomic.Pointer[config.Config] // the one in effect
	// FleetSize counts the engines that are being watched, which share one budget for scrapes.
	FleetSize *atomic.Int64
}

// Monitor watches one engine. Its methods may be called concurrently.
type Monitor struct {
	Subject
	scraping config.Scraping

	up      atomic.Bool
	kind    atomic.Value // of string
	ranks   atomic.Int32
	joins   atomic.Uint64
	health  health
	models  models
	metrics metrics
}

// New returns a monitor that does nothing until Run.
func New(s Subject) *Monitor {
	m := &Monitor{Subject: s, scraping: s.Config.Load().Load}
	m.kind.Store("")
	m.ranks.Store(int32(max(s.Replica.Ranks, 1)))
	m.health.wake, m.models.turn = make(chan struct{}, 1), make(chan struct{}, 1)
	return m
}

func (m *Monitor) rules() *config.Health { return &m.Config.Load().Health }

// Scrapes counts the readings of the engine's metrics.
func (m *Monitor) Scrapes() (ok, failed uint64) {
	return m.metrics.read.Load(), m.metrics.unread.Load()
}

// Up reports whether the engine was up after its last probe.
func (m *Monitor) Up() bool { return m.up.Load() }

// Kind is probe.VLLM or probe.SGLang, or "" if the engine has not shown itself to be either.
func (m *Monitor) Kind() string { return m.kind.Load().(string) }

// Ranks counts the data-parallel ranks that are routed to.
func (m *Monitor) Ranks() int { return int(m.ranks.Load()) }

// Joins counts the times that the engine has come up, each of which may be another process.
func (m *Monitor) Joins() uint64 { return m.joins.Load() }

// Run watches until ctx is done. It calls settled after its first look, whatever that found.
func (m *Monitor) Run(ctx context.Context, settled func()) {
	var loops sync.WaitGroup
	defer m.Probe.HTTP.CloseIdleConnections()
	defer loops.Wait()
	loops.Go(func() { m.Traffic.Run(ctx) })
	m.check(ctx)
	settled()
	loops.Go(func() { m.keepScraping(ctx) })
	loops.Go(func() { m.keepListing(ctx) })
	loops.Go(func() { m.keepWatching(ctx) })
	m.keepChecking(ctx)
}

// signsOfLife is a count that rises whenever the engine is seen to compute.
func (m *Monitor) signsOfLife() uint64 { return m.Traffic.Outputs() + m.metrics.advances.Load() }

// repeat calls step until ctx is done, pausing for as long as step says. The first pause is a random part of first,
// so that the monitors of a fleet do not all wake together.
func repeat(ctx context.Context, first time.Duration, step func() time.Duration) {
	timer := time.NewTimer(rand.N(first))
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			timer.Reset(onBeat(step()))
		}
	}
}

// onBeat moves the end of a long pause to the beat before or after it. Waking an idle process is a good part of a
// scrape's cost, so the monitors of a large fleet wake in groups. Chance picks the beat: groups that met would otherwise
// never part, and the fleet would end up scraped in bursts.
func onBeat(pause time.Duration) time.Duration {
	const beat = 20 * time.Millisecond
	if pause < 5*beat {
		return pause
	}
	end := time.Now().Add(pause)
	return pause + end.Add(rand.N(beat)).Truncate(beat).Sub(end)
}

// trouble is a fault that is logged when it starts and when it ends.
type trouble struct{ lasting bool }

func (t *trouble) note(ctx context.Context, log *slog.Logger, err error, started, ended string) {
	switch {
	case ctx.Err() != nil: // we are stopping, which is no fault of the engine's
		return
	case err != nil && !t.lasting:
		log.Warn(started + ": " + err.Error())
	case err == nil && t.lasting && ended != "":
		log.Info(ended)
	}
	t.lasting = err != nil
}
