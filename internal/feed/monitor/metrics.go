package monitor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// maxScrapeBackoff is the longest pause after a metrics page that could not be read.
	maxScrapeBackoff = 5 * time.Second
	// restPerScrape is how many times as long as a page took the engine is left alone afterwards. It renders the page
	// on the thread that streams its tokens.
	restPerScrape = 10
	// The whole fleet's scrapes stay within these, which bounds what watching costs the gateway.
	maxScrapesPerSecond     = 700
	maxScrapeBytesPerSecond = 128 << 20
)

type metrics struct {
	advances     atomic.Uint64 // the reports in which its token counters had moved
	read, unread atomic.Uint64
	asleep       atomic.Bool
	counts       atomic.Bool // those counters can be read, and are known to move while it works

	mu      sync.Mutex // guards the rest, and keeps reports in the order they were read
	last    probe.Load
	reading trouble
}

func (m *Monitor) keepScraping(ctx context.Context) {
	interval := m.scraping.ScrapeInterval
	pause := interval
	repeat(ctx, max(interval, m.fairPause(0)), func() time.Duration {
		if !m.Up() {
			pause = interval
			return max(interval, m.fairPause(0))
		}
		began := time.Now()
		if pageBytes, ok := m.scrape(ctx); ok {
			pause = max(interval, m.fairPause(pageBytes))
		} else {
			pause = max(min(2*pause, maxScrapeBackoff), interval)
		}
		return max(pause, restPerScrape*time.Since(began))
	})
}

// fairPause is the pause between scrapes that keeps a fleet of engines like this one within the budget.
func (m *Monitor) fairPause(pageBytes int) time.Duration {
	each := max(time.Second/maxScrapesPerSecond, time.Duration(pageBytes)*time.Second/maxScrapeBytesPerSecond)
	return each * time.Duration(m.FleetSize.Load())
}

// scrape reads the engine's metrics, and reports whether it could.
func (m *Monitor) scrape(ctx context.Context) (pageBytes int, ok bool) {
	s := &m.metrics
	s.mu.Lock()
	defer s.mu.Unlock()
	scrapeCtx, cancel := context.WithTimeout(ctx, m.scraping.ScrapeTimeout)
	defer cancel()
	began := time.Now()
	report, err := m.Probe.Report(scrapeCtx)
	load := report.Load
	if s.asleep.Store(load.Asleep); load.Asleep && m.Up() {
		m.Inquire()
	}
	if probe.Refused(err) {
		m.Dispatcher.Probed(m.Replica, fleet.Closed)
		m.Inquire()
	} else {
		s.reading.note(ctx, m.Log, err, "routing to the replica without its metrics", "the replica's metrics can be read again")
	}
	if err != nil {
		s.unread.Add(1)
		s.counts.Store(false)
		return 0, false
	}
	s.read.Add(1)
	m.kind.Store(load.Engine)
	m.report(report, time.Since(began))

	last := s.last
	s.last = load
	if last.Engine != "" && load.Progress > last.Progress {
		s.advances.Add(1)
	}
	s.counts.Store(load.ProgressIsLive && s.advances.Load() > 0)
	if load.BlockSize != last.BlockSize {
		m.Entry.UsesBlocksOf(load.BlockSize)
	}
	if load.PrefixCachingOff && !last.PrefixCachingOff {
		m.Log.Warn("the replica caches no prefixes; start it with --enable-prefix-caching")
	}
	if m.Up() && last.Engine != "" && (load.StartTime != last.StartTime || load.Progress < last.Progress) {
		_ = m.list(ctx, time.Now()) // it has restarted between two probes, perhaps with other models
		m.joins.Add(1)
	}
	return load.PageBytes, true
}

// report passes on the load of each rank. If the config gives another number of ranks than the page, the page's are not used.
func (m *Monitor) report(r probe.Report, took time.Duration) {
	ranks := r.ByRank
	if ranks == nil || m.Replica.Ranks == 1 {
		ranks = []probe.Load{r.Load}
	}
	if want := m.Replica.Ranks; want > 0 && want != len(ranks) {
		return
	}
	loads := make([]fleet.Load, len(ranks))
	for i, l := range ranks {
		loads[i] = fleet.Load{
			Running: l.Running, Waiting: l.Waiting, KVUsage: l.KVUsage,
			BlockSize: l.BlockSize, CapacityTokens: l.CapacityTokens, PrefixCachingOff: l.PrefixCachingOff,
			PrefixQueries: l.PrefixQueries, PrefixHits: l.PrefixHits, StartTime: l.StartTime, Took: took,
		}
	}
	m.Dispatcher.Reported(m.Replica, loads)
	if int(m.ranks.Swap(int32(len(loads)))) != len(loads) {
		m.Log.Info("routing to each data-parallel rank by header", "ranks", len(loads))
	}
}
