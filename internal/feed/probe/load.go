package probe

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/inferrail/inferrail/internal/wire/promtext"
)

// The engines whose metrics are understood, as they name themselves in owned_by.
const (
	VLLM   = "vllm"
	SGLang = "sglang"
)

// ErrNoLoad is a metrics page with none of either engine's metrics on it.
var ErrNoLoad = errors.New(metricsPath + " has no load metrics of vLLM or SGLang: start vLLM without " +
	"--disable-log-stats, or SGLang with --enable-metrics")

// Load is an engine's own account of itself, over all of its data-parallel ranks.
type Load struct {
	// Engine is VLLM or SGLang.
	Engine string
	Ranks  int

	Running, Waiting int
	// KVUsage is the share of the cache that live requests hold, from 0 to 1. A full but idle cache reads 0.
	KVUsage float64
	// BlockSize and CapacityTokens are 0 when not published. The capacity leaves out vLLM's null block, which holds
	// nothing.
	BlockSize, CapacityTokens int
	// PrefixQueries and PrefixHits count tokens since the engine started.
	PrefixQueries, PrefixHits float64
	// PrefixCachingOff is set when the engine says so. SGLang's page does not say.
	PrefixCachingOff bool
	// Asleep is set while vLLM sleeps, when it passes its health check and generates nothing.
	Asleep bool
	// StartTime is in Unix seconds, or 0 when not published.
	StartTime float64

	// Progress is a count of tokens that rises as the engine computes, or 0 when not published. Only its changes mean
	// anything. vLLM counts a prompt with its first output token, so one long prefill alone does not move it.
	Progress float64
	// ProgressIsLive is set if Progress moves while a request is being generated, and not only when one finishes.
	ProgressIsLive bool
	// PageBytes is the size of the page that all this was read from.
	PageBytes int
}

// Load reads the engine's metrics page. A page without running, waiting and KV usage is an error, so that a renamed
// metric can never pass for an idle engine.
func (c *Client) Load(ctx context.Context) (Load, error) {
	return fetch(ctx, c, metricsPath, metricsType, parseLoad)
}

const (
	vllmRunning = iota
	vllmWaiting
	vllmUsage
	vllmOldUsage
	vllmQueries
	vllmOldQueries
	vllmHits
	vllmOldHits
	vllmCacheConfig
	vllmPromptTokens
	vllmGeneratedTokens
	vllmSleepState
	sglangRunning
	sglangWaiting
	sglangUsage
	sglangCapacity
	sglangPageSize
	sglangCacheConfig
	sglangPromptTokens
	sglangCachedTokens
	sglangGeneratedTokens
	sglangRealtimeTokens
	startTime
	metricCount
)

func metricNames() []string {
	return []string{
		vllmRunning:           "vllm:num_requests_running",
		vllmWaiting:           "vllm:num_requests_waiting",
		vllmUsage:             "vllm:kv_cache_usage_perc",
		vllmOldUsage:          "vllm:gpu_cache_usage_perc",
		vllmQueries:           "vllm:prefix_cache_queries_total",
		vllmOldQueries:        "vllm:gpu_prefix_cache_queries_total",
		vllmHits:              "vllm:prefix_cache_hits_total",
		vllmOldHits:           "vllm:gpu_prefix_cache_hits_total",
		vllmCacheConfig:       "vllm:cache_config_info",
		vllmPromptTokens:      "vllm:prompt_tokens_total",
		vllmGeneratedTokens:   "vllm:generation_tokens_total",
		vllmSleepState:        "vllm:engine_sleep_state",
		sglangRunning:         "sglang:num_running_reqs",
		sglangWaiting:         "sglang:num_queue_reqs",
		sglangUsage:           "sglang:token_usage",
		sglangCapacity:        "sglang:max_total_num_tokens",
		sglangPageSize:        "sglang:page_size",
		sglangCacheConfig:     "sglang:cache_config_info",
		sglangPromptTokens:    "sglang:prompt_tokens_total",
		sglangCachedTokens:    "sglang:cached_tokens_total",
		sglangGeneratedTokens: "sglang:generation_tokens_total",
		sglangRealtimeTokens:  "sglang:realtime_tokens_total",
		startTime:             "process_start_time_seconds",
	}
}

var scanner = promtext.NewScanner(metricNames()...)

// maxValue is beyond any count an engine reaches, and low enough that a page full of such values has a finite sum.
const maxValue = 1e18

// A tally is a page folded by metric.
type tally struct {
	metrics [metricCount]struct {
		series   int
		sum, max float64
		// invalid is set by a value that is negative, absurd or not a number.
		invalid bool
		// first is kept for its labels.
		first promtext.Sample
	}
	// ranks holds the largest value of each of SGLang's scheduler gauges on each rank.
	ranks     map[rankGauge]float64
	pageBytes int
}

type rankGauge struct {
	metric int
	rank   string
}

func (t *tally) add(s promtext.Sample) {
	m := &t.metrics[s.Name]
	if !(s.Value >= 0 && s.Value <= maxValue) {
		m.invalid = true
		return
	}
	if s.Name == vllmSleepState && string(s.Label("sleep_state")) != "awake" {
		return
	}
	if s.Name >= sglangRunning && s.Name <= sglangCapacity {
		// Series with a priority are parts of the one without. Tensor and pipeline stages repeat their rank's value.
		if len(s.Label("priority")) > 0 {
			return
		}
		if t.ranks == nil {
			t.ranks = map[rankGauge]float64{}
		}
		key := rankGauge{s.Name, string(s.Label("dp_rank"))}
		earlier, seen := t.ranks[key]
		t.ranks[key] = max(earlier, s.Value)
		if seen {
			m.sum += t.ranks[key] - earlier
			return
		}
	}
	if m.series == 0 {
		m.first = s
	}
	m.series++
	m.sum += s.Value
	m.max = max(m.max, s.Value)
}

func (t *tally) has(metric int) bool {
	return t.metrics[metric].series > 0 || t.metrics[metric].invalid
}

// either prefers a metric's current name. Some releases publish both.
func (t *tally) either(current, old int) int {
	if !t.has(current) && t.has(old) {
		return old
	}
	return current
}

func parseLoad(page []byte) (Load, error) {
	t := tally{pageBytes: len(page)}
	if err := scanner.Scan(page, t.add); err != nil {
		return Load{}, fmt.Errorf("%s is malformed (%w): check what stands between here and the engine", metricsPath, err)
	}
	for metric := range startTime {
		switch {
		case !t.has(metric):
		case metric < sglangRunning:
			return t.vllm()
		default:
			return t.sglang()
		}
	}
	return Load{}, ErrNoLoad
}

// required starts a Load from the three gauges that it cannot do without.
func (t *tally) required(engine string, running, waiting, usage int) (Load, error) {
	for _, metric := range [...]int{running, waiting, usage} {
		switch m := &t.metrics[metric]; {
		case m.invalid:
			return Load{}, fmt.Errorf("%s gives %s an impossible value: see the engine's log", metricsPath, metricNames()[metric])
		case m.series == 0:
			return Load{}, fmt.Errorf("%s lacks %s: if it still does once the engine has served a request, this engine "+
				"version needs a newer Inferrail", metricsPath, metricNames()[metric])
		}
	}
	return Load{
		Engine:    engine,
		Ranks:     t.metrics[running].series,
		Running:   count(t.metrics[running].sum),
		Waiting:   count(t.metrics[waiting].sum),
		KVUsage:   min(1, t.metrics[usage].sum/float64(t.metrics[usage].series)),
		StartTime: t.metrics[startTime].max,
		PageBytes: t.pageBytes,
	}, nil
}

func (t *tally) vllm() (Load, error) {
	load, err := t.required(VLLM, vllmRunning, vllmWaiting, t.either(vllmUsage, vllmOldUsage))
	if err != nil {
		return Load{}, err
	}
	load.PrefixQueries = t.metrics[t.either(vllmQueries, vllmOldQueries)].sum
	load.PrefixHits = t.metrics[t.either(vllmHits, vllmOldHits)].sum
	load.Progress = t.metrics[vllmPromptTokens].sum + t.metrics[vllmGeneratedTokens].sum
	load.ProgressIsLive = t.metrics[vllmGeneratedTokens].series > 0
	load.Asleep = t.metrics[vllmSleepState].series > 0 && t.metrics[vllmSleepState].max == 0

	info := t.metrics[vllmCacheConfig].first
	load.PrefixCachingOff = string(info.Label("enable_prefix_caching")) == "False"
	blockSize, ranks := labelNumber(info, "block_size"), float64(load.Ranks)
	load.BlockSize = count(blockSize)
	// kv_cache_size_tokens is one rank's, and is right for hybrid models, whose layers share the blocks.
	// num_gpu_blocks is already the sum over ranks. Each rank keeps one null block.
	tokens := labelNumber(info, "kv_cache_size_tokens") * ranks
	if tokens == 0 {
		tokens = labelNumber(info, "num_gpu_blocks") * blockSize
	}
	load.CapacityTokens = count(tokens - ranks*blockSize)
	return load, nil
}

func (t *tally) sglang() (Load, error) {
	load, err := t.required(SGLang, sglangRunning, sglangWaiting, sglangUsage)
	if err != nil {
		return Load{}, err
	}
	// Every rank publishes its capacity as it starts, but its load only after a batch or half a minute of idling.
	load.Ranks = max(load.Ranks, t.metrics[sglangCapacity].series)
	load.KVUsage = min(1, t.metrics[sglangUsage].sum/float64(load.Ranks))
	// A request's cached tokens are counted by tier, or under "total" when their tier is unknown, never under both.
	load.PrefixQueries = t.metrics[sglangPromptTokens].sum
	load.PrefixHits = t.metrics[sglangCachedTokens].sum
	load.Progress = t.metrics[sglangPromptTokens].sum + t.metrics[sglangGeneratedTokens].sum
	if realtime := t.metrics[sglangRealtimeTokens]; realtime.series > 0 {
		load.Progress, load.ProgressIsLive = realtime.sum, true
	}

	info := t.metrics[sglangCacheConfig].first
	load.BlockSize = count(max(t.metrics[sglangPageSize].max, labelNumber(info, "page_size")))
	load.CapacityTokens = count(t.metrics[sglangCapacity].sum)
	return load, nil
}

// labelNumber reads a label that holds a count, giving 0 for "None" and anything else that is not one.
func labelNumber(s promtext.Sample, name string) float64 {
	text := s.Label(name)
	if len(text) == 0 {
		return 0
	}
	n, err := strconv.ParseFloat(string(text), 64)
	if err != nil || !(n >= 1 && n <= maxValue) {
		return 0
	}
	return n
}

// count rounds to an int that fits on every platform.
func count(v float64) int { return int(math.Round(min(max(v, 0), math.MaxInt32))) }
