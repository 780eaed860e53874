package probe

import (
	"context"
	"strconv"

	"github.com/inferrail/inferrail/internal/wire/promtext"
)

// MaxRanks is the most data-parallel ranks that are told apart behind one port.
const MaxRanks = 512

// Report is an engine's load as a whole, and on each rank.
type Report struct {
	Load
	// ByRank is nil unless there are several ranks that a request can choose among. That takes numbers from 0 on: a
	// server that has only some of a deployment's ranks is one cache to us.
	ByRank []Load
}

// Report is Load with the ranks told apart.
func (c *Client) Report(ctx context.Context) (Report, error) {
	return fetch(ctx, c, metricsPath, metricsType, parseReport)
}

func parseReport(page []byte) (Report, error) {
	whole, err := parseLoad(page)
	if err != nil || whole.Ranks < 2 || whole.Ranks > MaxRanks {
		return Report{Load: whole}, err
	}
	// SGLang counts its hits for all ranks together, which is no less than any one's.
	each, label := whole, "dp_rank"
	each.Ranks, each.Running, each.Waiting, each.KVUsage, each.CapacityTokens = 1, 0, 0, 0, whole.CapacityTokens/whole.Ranks
	if whole.Engine == VLLM {
		each.PrefixQueries, each.PrefixHits, label = 0, 0, "engine"
	}
	ranks := make([]Load, whole.Ranks)
	for i := range ranks {
		ranks[i] = each
	}
	numbered := true
	err = scanner.Scan(page, func(s promtext.Sample) {
		rank, err := strconv.Atoi(string(s.Label(label)))
		if err != nil || rank < 0 || rank >= len(ranks) {
			numbered = numbered && s.Name != vllmRunning && s.Name != sglangRunning
			return
		}
		if !(s.Value >= 0 && s.Value <= maxValue) || len(s.Label("priority")) > 0 {
			return
		}
		// A value may be repeated, under an old name or by a pipeline stage.
		switch l := &ranks[rank]; s.Name {
		case vllmRunning, sglangRunning:
			l.Running = max(l.Running, count(s.Value))
		case vllmWaiting, sglangWaiting:
			l.Waiting = max(l.Waiting, count(s.Value))
		case vllmUsage, vllmOldUsage, sglangUsage:
			l.KVUsage = max(l.KVUsage, min(s.Value, 1))
		case vllmQueries, vllmOldQueries:
			l.PrefixQueries = max(l.PrefixQueries, s.Value)
		case vllmHits, vllmOldHits:
			l.PrefixHits = max(l.PrefixHits, s.Value)
		}
	})
	if !numbered {
		ranks = nil
	}
	return Report{whole, ranks}, err
}
