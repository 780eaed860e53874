// Package monitor watches one engine: its health, the models it lists and its load. It passes what it learns to the
// router and the catalog, and logs each change once. It imports probe, the services and the router core.
package monitor

import (
	"context"
	"errors"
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

const (
	// listEveryProbes is how many health checks pass between two readings of an engine's model list.
	listEveryProbes = 5
	// maxScrapeBackoff is the longest pause after a metrics page that could not be read.
	maxScrapeBackoff = 5 * time.Second
)

var errNoModels = errors.New("it lists no model yet")

// Monitor watches one engine. Set its exported fields, then call Run once.
type Monitor struct {
	Health   config.Health
	Scraping config.Scraping

	Replica    *fleet.Replica
	Probe      *probe.Client
	Traffic    *upstream.Client
	Entry      *catalog.Engine
	Dispatcher *dispatch.Dispatcher
	Log        *slog.Logger

	up atomic.Bool

	// Owned by the health loop.
	checked   bool
	outputs   uint64 // the engine's count of them at the last probe
	silentFor int    // probes since that last rose
	listIn    int    // probes until the models are read again
	listing   trouble

	mu        sync.Mutex // guards what follows, and keeps reports in the order they were read
	scraping  trouble
	blockSize int
	uncached  bool
}

// Run watches until ctx is done. It calls settled after its first look, whatever that found.
func (m *Monitor) Run(ctx context.Context, settled func()) {
	m.check(ctx)
	settled()
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() {
		pause := m.Scraping.ScrapeInterval
		repeat(ctx, pause, func() time.Duration {
			if !m.up.Load() || m.scrape(ctx) {
				pause = m.Scraping.ScrapeInterval
			} else {
				pause = max(min(2*pause, maxScrapeBackoff), m.Scraping.ScrapeInterval)
			}
			return pause
		})
	})
	repeat(ctx, m.Health.Interval, func() time.Duration {
		m.check(ctx)
		return m.Health.Interval
	})
}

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
			timer.Reset(step())
		}
	}
}

// check probes the engine. One that is joining is asked what it serves and how large its cache is before it gets a
// request: another engine may have taken over the address.
func (m *Monitor) check(ctx context.Context) {
	wasUp := m.Dispatcher.Up(m.Replica)
	if m.up.Load() && !wasUp {
		m.Log.Warn("replica is down, and joins once it answers: a request found its port closed")
	}
	probeCtx, cancel := context.WithTimeout(ctx, m.Health.Timeout)
	err := m.Probe.Health(probeCtx)
	slow := probeCtx.Err() != nil
	cancel()
	if ctx.Err() != nil {
		return
	}
	if outputs := m.Traffic.Outputs(); outputs != m.outputs {
		m.outputs, m.silentFor = outputs, 0
	} else {
		m.silentFor++
	}
	result := fleet.Failed
	switch {
	case err == nil:
		result = fleet.Passed
		if !wasUp {
			m.scrape(ctx)
		}
		if m.listIn--; !wasUp || m.listIn <= 0 {
			m.list(ctx)
		}
	case probe.Refused(err):
		result = fleet.Closed
	case slow && m.silentFor == 0:
		result = fleet.Passed // an engine that is too busy for a probe, and yet answers requests, is alive
	}

	up := m.Dispatcher.Probed(m.Replica, result)
	// An engine that has closed its port may be finishing its requests; if it died, they have failed by themselves.
	if !up && result == fleet.Failed && m.silentFor >= m.Health.UnhealthyThreshold {
		m.Traffic.Abandon()
	}
	if up && !wasUp {
		m.Log.Info("replica is up")
	} else if !up && (wasUp || !m.checked) {
		m.Log.Warn("replica is down, and joins once it answers: " + err.Error())
	}
	m.checked = true
	m.up.Store(up)
}

func (m *Monitor) list(ctx context.Context) {
	listCtx, cancel := context.WithTimeout(ctx, m.Health.Timeout)
	defer cancel()
	listed, err := m.Probe.Models(listCtx)
	if err == nil {
		cards := make([]catalog.Card, len(listed))
		for i, card := range listed {
			cards[i] = catalog.Card(card)
		}
		m.Entry.Lists(cards)
		if len(cards) == 0 {
			err = errNoModels
		} else {
			m.listIn = listEveryProbes
		}
	}
	m.listing.note(ctx, m.Log, err, "cannot learn the replica's models", "the replica lists its models again")
}

// scrape reads the engine's metrics, and reports whether it could.
func (m *Monitor) scrape(ctx context.Context) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	scrapeCtx, cancel := context.WithTimeout(ctx, m.Scraping.ScrapeTimeout)
	defer cancel()
	load, err := m.Probe.Load(scrapeCtx)
	if probe.Refused(err) {
		return false // the health check says so
	}
	m.scraping.note(ctx, m.Log, err, "routing to the replica without its metrics", "the replica's metrics can be read again")
	if err != nil {
		return false
	}
	m.Dispatcher.Reported(m.Replica.Targets[0], fleet.Load{
		Running: load.Running, Waiting: load.Waiting, KVUsage: load.KVUsage,
		BlockSize: load.BlockSize, CapacityTokens: load.CapacityTokens, PrefixCachingOff: load.PrefixCachingOff,
		PrefixQueries: load.PrefixQueries, StartTime: load.StartTime,
	})
	if load.BlockSize != m.blockSize {
		m.blockSize = load.BlockSize
		m.Entry.UsesBlocksOf(load.BlockSize)
	}
	if load.PrefixCachingOff && !m.uncached {
		m.Log.Warn("the replica caches no prefixes; start it with --enable-prefix-caching")
	}
	m.uncached = load.PrefixCachingOff
	return true
}

// trouble is a fault that is logged when it starts and when it ends.
type trouble struct{ lasting bool }

func (t *trouble) note(ctx context.Context, log *slog.Logger, err error, started, ended string) {
	switch {
	case ctx.Err() != nil: // we are stopping, which is no fault of the engine's
	case err != nil && !t.lasting:
		log.Warn(started + ": " + err.Error())
	case err == nil && t.lasting:
		log.Info(ended)
	}
	t.lasting = err != nil
}
