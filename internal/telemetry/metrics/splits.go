package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
)

// Nothing writes to this.
var splitResults = [...]telemetry.Split{
	telemetry.SplitAnswered, telemetry.SplitSkipped, telemetry.NoTransfer,
	telemetry.PrefillFailed, telemetry.DecodeFailed, telemetry.SplitDropped,
}

// splitSeries belongs to a model that has had prefill or decode replicas.
type splitSeries struct {
	results [len(splitResults)]atomic.Uint64
	prefill prometheus.Histogram
}

func (m *modelSeries) countSplits(attempts []telemetry.Attempt) {
	for i := range attempts {
		a := &attempts[i]
		if a.Split == "" {
			continue
		}
		if m.splits.Load() == nil {
			m.splits.CompareAndSwap(nil, &splitSeries{
				prefill: histogram("inferrail_prefill_leg_seconds", "From a split attempt's lease to its prefill replica's answer.", ttftBuckets(), "model", m.model),
			})
		}
		s := m.splits.Load()
		count(s.results[:], splitResults[:], a.Split)
		if leg := a.Prefill; leg != nil && leg.Outcome == router.Succeeded {
			s.prefill.Observe(leg.Ended.Sub(leg.Leased).Seconds())
		}
	}
}

func (p page) modelSplits(m *modelSeries) {
	if s := m.splits.Load(); s != nil {
		putEach(p, p.splits, m.model, splitResults[:], s.results[:])
		p.out <- s.prefill
	}
}
