package checkup

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"

	"github.com/inferrail/inferrail/internal/feed/probe"
)

// capacityTolerance is how far a configured capacity may be from the engine's own, as a share of that.
const capacityTolerance = 0.1

func (e *exam) checkMetrics(ctx context.Context) {
	limits := e.config.Load
	report, took, err := timed(ctx, limits.ScrapeTimeout, e.engine.Report)
	if err != nil {
		e.warnf("its load, block size and KV capacity are unknown: %s", e.explainMetrics(err))
		return
	}
	if took > limits.MaxAge { // One slow page may be chance.
		if _, again, err := timed(ctx, limits.ScrapeTimeout, e.engine.Load); err == nil {
			took = min(took, again)
		}
	}
	load := report.Load
	e.load, e.kind, e.choosableRanks = load, load.Engine, len(report.ByRank)
	e.noteTime("/metrics", took)
	e.facts[rowProbeTime] += " (" + kilobytes(load.PageBytes) + ")"
	e.notef(rowMetrics, "%s, %s, %d running, %d waiting, %.0f%% of KV in use",
		load.Engine, Counted(load.Ranks, "rank"), load.Running, load.Waiting, 100*load.KVUsage)
	if took > limits.MaxAge {
		e.warnf("/metrics takes longer than load.max_age (%v), so its reports are stale as they arrive: raise that, or "+
			"give the engine's server more CPU", limits.MaxAge)
	}
	if load.Asleep {
		e.warnf("it is asleep, so it passes /health and generates nothing: POST to its /wake_up")
	}
}

func (e *exam) explainMetrics(err error) string {
	absent, empty := status(err) == http.StatusNotFound, errors.Is(err, probe.ErrNoLoad)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "/metrics did not answer within " + e.config.Load.ScrapeTimeout.String() + ": raise load.scrape_timeout"
	case e.kind == probe.SGLang && (absent || empty):
		return "it publishes no metrics: start it with --enable-metrics"
	case e.kind == probe.VLLM && empty:
		return "/metrics has none of vLLM's own: start it without --disable-log-stats"
	case e.kind == probe.VLLM && absent:
		return fact(err) + ", which vLLM never does: let that path through whatever stands in front of it"
	}
	return err.Error()
}

func (e *exam) judgeCache() {
	load := e.load
	if load.Engine == "" {
		return
	}
	blockSize := cmp.Or(load.BlockSize, e.config.ModelNamed(e.subject.ID).BlockSize)
	if load.BlockSize > 0 {
		e.facts[rowBlockSize] = Counted(load.BlockSize, "token")
	} else if blockSize == 0 {
		e.warnf("it publishes no block size: set the model's block_size to its %s", e.pick("--block-size", "--page-size"))
	}
	for _, m := range e.config.Models {
		if m.BlockSize > 0 && load.BlockSize > 0 && m.BlockSize != load.BlockSize && find(e.served, m.Name).ID != "" {
			e.warnf("the config gives %q blocks of %d: remove its block_size, which is learned", m.Name, m.BlockSize)
		}
	}

	configured := float64(e.replica.KVCapacityBlocks) * float64(blockSize)
	switch published := float64(load.CapacityTokens); {
	case published > 0:
		e.facts[rowCapacity] = Counted(load.CapacityTokens, "token")
		if configured > 0 && math.Abs(configured-published) > capacityTolerance*published {
			e.warnf("the config gives it room for %.0f tokens: remove its kv_capacity_blocks, which is learned", configured)
		}
	case e.replica.KVCapacityBlocks == 0:
		e.warnf("it publishes no KV capacity, so %d blocks are assumed: set this replica's kv_capacity_blocks",
			e.config.Index.DefaultCapacityBlocks)
	}

	e.judgeRanks()
}

func (e *exam) prefixCachingOff() bool {
	return e.load.PrefixCachingOff || e.about.prefixCaching == off
}

func (e *exam) judgePrefixCaching(tried trial) {
	load := e.load
	fix := e.pick("with --enable-prefix-caching", "without --disable-radix-cache")
	switch {
	case e.prefixCachingOff() && e.about.mode == "decode":
		e.notef(rowPrefixCaching, "off, as is usual for decode")
	case e.prefixCachingOff():
		e.notef(rowPrefixCaching, "off")
		e.warnf("prefix caching is off, so no routing can save it any prefill: start it %s", fix)
	case load.PrefixHits > 0 && load.PrefixQueries > 0:
		e.notef(rowPrefixCaching, "on, %.0f%% of prompt tokens hit so far", 100*load.PrefixHits/load.PrefixQueries)
	case tried.cachedTokens > 0:
		e.notef(rowPrefixCaching, "on, a repeated prompt hit")
	// A hit can lose its last block to a draft model, and another rank has another cache.
	case tried.answers == 2 && tried.hasDetails && load.Ranks == 1 && load.BlockSize > 0 && tried.promptTokens > 2*load.BlockSize:
		e.notef(rowPrefixCaching, "no hits so far")
		e.warnf("a repeated prompt did not hit its cache: check that the URL names one engine and not a load balancer, "+
			"and that it runs %s", fix)
	case e.about.prefixCaching == on:
		e.notef(rowPrefixCaching, "on, no hits so far")
	case e.kind == probe.SGLang:
		e.notef(rowPrefixCaching, "no hits so far; it is on unless the engine has --disable-radix-cache")
	case load.Engine != "":
		e.notef(rowPrefixCaching, "no hits so far; the engine does not report it as off")
	}
}
