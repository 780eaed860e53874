package simserver

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func (s *Server) addVLLMRoutes(rs routes) {
	rs.add(http.MethodGet, "/version", func(w http.ResponseWriter, _ *http.Request) {
		writeValue(w, map[string]string{"version": vllmVersion})
	})
	rs.add(http.MethodGet, "/kv_event_sources", s.listEventSources)
	rs.add(http.MethodPost, "/reset_prefix_cache", s.resetPrefixCache)
	rs.add(http.MethodPost, "/v1/load_lora_adapter", s.changeAdapters(s.loadRequested))
	rs.add(http.MethodPost, "/v1/unload_lora_adapter", s.changeAdapters(s.unloadRequested))
}

// resetPrefixCache answers 200 even when it fails, as vLLM does.
func (s *Server) resetPrefixCache(w http.ResponseWriter, r *http.Request) {
	if preempt, _ := parseFlag(r.URL.Query().Get("reset_running_requests")); preempt {
		s.refuse(w, notSimulated("reset_running_requests"))
		return
	}
	openai.WriteJSON(w, http.StatusOK, []byte(`{"success":`+strconv.FormatBool(s.resetCaches())+`}`))
}

func (s *Server) writeVLLMMetrics(p *page) {
	model := label("model_name", s.config.ServedModelNames[0])
	connected := s.config.Disaggregation.Role != Unified
	var rejected int64
	var running, waiting []string
	for rank, d := range s.ranks {
		stats, observed := d.snapshot()
		p.common, p.created = []string{label("engine", strconv.Itoa(rank)), model}, unixSeconds(s.epoch)
		writeGauges(p, stats, s.config.Engine)
		writeCounters(p, stats, &observed, connected || s.config.Engine.Offload.CPUBlocks > 0)
		if connected {
			p.counter("vllm:nixl_num_kv_expired_reqs", "Prefills whose blocks nobody read within their lease.", plain(stats.ExpiredLeases))
		}
		writeHistograms(p, &observed)
		rejected += observed.rejected
		running, waiting = d.adaptersInUse(running, waiting)
	}
	p.common = []string{model}
	p.counter("vllm:admission_rejections", "Requests turned away by a limit on the queue.",
		labelled("reason", "max_num_queued_reqs", rejected), labelled("reason", "max_num_queued_tokens", 0))
	p.common = nil
	for rank := range s.ranks {
		writeCacheConfig(p, s.config.Engine, rank, len(s.ranks))
	}
	if loaded := len(s.adapters.list()); loaded > 0 {
		p.common = []string{label("max_lora", strconv.Itoa(loaded)), label("running_lora_adapters", strings.Join(running, ","))}
		p.gauge("vllm:lora_requests_info", "The adapters in use, as labels, and when that was so.",
			labelled("waiting_lora_adapters", strings.Join(waiting, ","), unixSeconds(time.Now())))
	}
}

func writeGauges(p *page, stats engine.Stats, config engine.Config) {
	p.gauge("vllm:num_requests_running", "Requests in the running batch.", plain(stats.Running))
	p.gauge("vllm:num_requests_waiting", "Requests in the queue.", plain(stats.Waiting))
	p.gauge("vllm:num_requests_waiting_by_reason", "Requests in the queue, by what they wait for.",
		labelled("reason", "capacity", stats.Waiting), labelled("reason", "deferred", 0))
	p.gauge("vllm:engine_sleep_state", "1 for the state that the engine is in.", labelled("sleep_state", "awake", 1),
		labelled("sleep_state", "weights_offloaded", 0), labelled("sleep_state", "discard_all", 0))
	p.gauge("vllm:kv_cache_usage_perc", "The share of KV blocks that running requests hold, from 0 to 1.",
		plain(float64(stats.UsedBlocks)/float64(config.NumBlocks-1)))
}

func writeCounters(p *page, stats engine.Stats, o *observations, hasConnector bool) {
	local, external, missed := o.cachedTokens, stats.CPUHitTokens+stats.DiskHitTokens+stats.TransferredTokens, int64(0)
	if hasConnector {
		local, missed = stats.PrefixHitTokens, stats.PrefixQueryTokens-stats.PrefixHitTokens
	}
	p.counter("vllm:prefix_cache_queries", "Prompt tokens looked up in the prefix cache.", plain(stats.PrefixQueryTokens))
	p.counter("vllm:prefix_cache_hits", "Prompt tokens found in the prefix cache.", plain(stats.PrefixHitTokens))
	p.counter("vllm:external_prefix_cache_queries", "Prompt tokens looked up through a KV connector.", plain(missed))
	p.counter("vllm:external_prefix_cache_hits", "Prompt tokens found through a KV connector.", plain(external))
	p.counter("vllm:num_preemptions", "Times that a running request was sent back to the queue.", plain(stats.Preemptions))
	p.counter("vllm:prompt_tokens", "Prompt tokens of requests that reached their first token.", plain(o.promptTokens))
	p.counter("vllm:prompt_tokens_by_source", "Prompt tokens, by where their KV came from.",
		labelled("source", "local_compute", o.promptTokens-o.cachedTokens),
		labelled("source", "local_cache_hit", local), labelled("source", "external_kv_transfer", external))
	p.counter("vllm:prompt_tokens_cached", "Prompt tokens that were not computed.", plain(o.cachedTokens))
	p.counter("vllm:prompt_tokens_cached_by_source", "Prefix cache hits, by the tier that held them.",
		labelled("source", "device", stats.PrefixHitTokens), labelled("source", "host", stats.CPUHitTokens), labelled("source", "p2p", stats.TransferredTokens),
		labelled("source", "disk", stats.DiskHitTokens), labelled("source", "external_unspecified", 0))
	p.counter("vllm:generation_tokens", "Output tokens.", plain(o.generatedTokens))
	const reason = "finished_reason"
	p.counter("vllm:request_success", "Finished requests. One whose client left is not counted.",
		labelled(reason, "stop", o.stopped), labelled(reason, "length", o.reachedLimit),
		labelled(reason, "abort", 0), labelled(reason, "error", 0), labelled(reason, "repetition", 0))
}

func writeHistograms(p *page, o *observations) {
	p.histogram("vllm:request_prompt_tokens", "A request's prompt tokens.", &o.prompt)
	p.histogram("vllm:request_generation_tokens", "A request's output tokens.", &o.output)
	p.histogram("vllm:iteration_tokens_total", "Tokens that a step accounted for.", &o.stepTokens)
	p.histogram("vllm:request_max_num_generation_tokens", "Tokens in a request's longest choice.", &o.output)
	p.histogram("vllm:request_params_n", "Choices that a request asked for.", &o.choices)
	p.histogram("vllm:request_params_max_tokens", "A request's limit on output tokens.", &o.maxTokens)
	p.histogram("vllm:time_to_first_token_seconds", "From before tokenizing to the first token.", &o.firstToken)
	p.histogram("vllm:inter_token_latency_seconds", "From one token of a request to the next.", &o.interToken)
	p.histogram("vllm:request_time_per_output_token_seconds", "A request's mean time between tokens.", &o.perOutputToken)
	p.histogram("vllm:e2e_request_latency_seconds", "From before tokenizing to the last token.", &o.total)
	p.histogram("vllm:request_queue_time_seconds", "From joining the queue to the first step.", &o.queue)
	p.histogram("vllm:request_inference_time_seconds", "From the first step to the last token.", &o.inference)
	p.histogram("vllm:request_prefill_time_seconds", "From the first step to the first token.", &o.prefill)
	p.histogram("vllm:request_decode_time_seconds", "From the first token to the last.", &o.decode)
	p.histogram("vllm:request_num_preemptions", "Times that a request was preempted.", &o.preemptions)
	p.histogram("vllm:request_prefill_kv_computed_tokens", "A request's prompt tokens that were not cached.", &o.computed)
}

// writeCacheConfig spells its values as Python prints them. Each rank gives the blocks of all, but its own tokens.
func writeCacheConfig(p *page, config engine.Config, rank, ranks int) {
	caching := "False"
	if config.PrefixCaching {
		caching = "True"
	}
	p.gauge("vllm:cache_config_info", "The KV cache's settings, as labels.", series{value: 1, labels: strings.Join([]string{
		label("block_size", strconv.Itoa(config.BlockSize)),
		label("cache_dtype", "auto"),
		label("enable_prefix_caching", caching),
		label("engine", strconv.Itoa(rank)),
		label("kv_cache_size_tokens", strconv.Itoa(config.NumBlocks*config.BlockSize)),
		label("num_cpu_blocks", "None"),
		label("num_gpu_blocks", strconv.Itoa(config.NumBlocks*ranks)),
		label("num_gpu_blocks_override", strconv.Itoa(config.NumBlocks)),
		label("sliding_window", "None"),
	}, ",")})
}
