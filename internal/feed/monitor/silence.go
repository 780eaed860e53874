package monitor

import (
	"context"
	"errors"
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
)

// keepWatching tells the router whether the engine makes tokens, and acts on its verdict. It has a loop of its own,
// because probes of a stuck engine take long.
func (m *Monitor) keepWatching(ctx context.Context) {
	errOwing := errors.New("requests wait there, and it has long produced nothing; see the engine's log")
	errProbes := errors.New("see why its /health fails")
	var silent, doubtful trouble
	seen, resets := m.signsOfLife(), 0
	repeat(ctx, m.rules().Interval, func() time.Duration {
		signs := m.signsOfLife()
		verdict := m.Dispatcher.Watch(m.Replica, fleet.Signs{Progressed: signs != seen, Counts: m.metrics.counts.Load()})
		seen = signs

		silent.note(ctx, m.Log, when(verdict.Silence >= fleet.Suspect, errOwing), "replica is passed over while others can serve", "")
		if verdict.Ejection > 0 {
			m.Log.Warn("replica ejected for making no tokens, and its waiting requests moved", "for", verdict.Ejection)
		}
		if verdict.Abandon {
			m.Traffic.Abandon()
		}
		if verdict.Resets > resets {
			m.Log.Info("replica's cache has been emptied, judging by its misses; forgetting what it held")
		}
		resets = verdict.Resets
		doubtful.note(ctx, m.Log, when(!m.Up() && m.Dispatcher.Status(m.Replica).State == fleet.Doubtful, errProbes),
			"replica fails its probes but answers requests, so it is still used when no other is healthy", "")
		return m.rules().Interval
	})
}

func when(condition bool, err error) error {
	if condition {
		return err
	}
	return nil
}
