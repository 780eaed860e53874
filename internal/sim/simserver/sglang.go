package simserver

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/inferrail/inferrail/internal/sim/engine"
)

func (s *Server) addSGLangRoutes(rs routes) {
	for _, prefix := range [...]string{"/", "/get_"} {
		rs.add(http.MethodGet, prefix+"server_info", s.serverInfo)
		rs.add(http.MethodGet, prefix+"model_info", s.modelInfo)
	}
	rs.add(http.MethodGet, "/health_generate", s.health)
	rs.add(http.MethodGet, "/flush_cache", s.flushCache)
	rs.add(http.MethodPost, "/flush_cache", s.flushCache)
	rs.add(http.MethodPost, "/load_lora_adapter", s.changeAdapters(s.loadRequested))
	rs.add(http.MethodPost, "/unload_lora_adapter", s.changeAdapters(s.unloadRequested))
}

func (s *Server) serverInfo(w http.ResponseWriter, _ *http.Request) {
	c, e := &s.config, &s.config.Engine
	info := map[string]any{
		"model_path": c.Root, "tokenizer_path": c.Root, "served_model_name": c.ServedModelNames[0],
		"context_length": e.MaxModelLen, "max_req_input_len": e.MaxModelLen - 1,
		"page_size": e.BlockSize, "max_total_num_tokens": e.CacheTokens(), "disable_radix_cache": !e.PrefixCaching,
		"max_running_requests": e.MaxNumSeqs, "max_queued_requests": c.MaxQueued, "chunked_prefill_size": e.MaxNumBatchedTokens,
		"tp_size": 1, "pp_size": 1, "dp_size": len(s.ranks),
		"disaggregation_mode": c.Disaggregation.Role.String(), "disaggregation_bootstrap_port": cmp.Or(s.SideChannelPort(), DefaultBootstrapPort),
		"enable_metrics": !s.Faults().has(NoMetrics), "enable_cache_report": c.PromptTokensDetails,
		"version": sglangVersion,
	}
	s.describeEvents(info)
	writeValue(w, info)
}

func (s *Server) modelInfo(w http.ResponseWriter, _ *http.Request) {
	writeValue(w, map[string]any{"model_path": s.config.Root, "tokenizer_path": s.config.Root, "is_generation": true})
}

func (s *Server) flushCache(w http.ResponseWriter, _ *http.Request) {
	outcome := "Cache flushed.\n"
	if s.Stats().Waiting > 0 || !s.resetCaches() {
		outcome = "The cache cannot be flushed while requests are running or waiting.\n"
		w.WriteHeader(http.StatusBadRequest)
	} else if s.config.Engine.Offload.CPUBlocks > 0 {
		s.cacheEpoch.Add(1) // SGLang's flush takes the lower tiers too
	}
	_, _ = io.WriteString(w, outcome) // a client that has left needs no answer
}

// writeSGLangMetrics has no counter of cache queries, and counts a request's tokens only when it has finished.
func (s *Server) writeSGLangMetrics(p *page) {
	model, all := label("model_name", s.config.ServedModelNames[0]), newObservations(s.config.Engine.MaxModelLen)
	role, engineType := s.config.Disaggregation.Role, "unified"
	if role != Unified {
		engineType = role.String()
	}
	for rank, d := range s.ranks {
		p.common = []string{label("engine_type", engineType), model, label("moe_ep_rank", "0"), label("pp_rank", "0"), label("tp_rank", "0")}
		if len(s.ranks) > 1 {
			p.common = append(p.common, label("dp_rank", strconv.Itoa(rank)))
		}
		slices.Sort(p.common)
		stats, o := d.snapshot()
		if role == Decode {
			p.gauge("sglang:num_decode_transfer_queue_reqs", "Requests that wait for their KV.", plain(stats.Waiting))
			stats.Waiting = 0
		}
		writeSGLangScheduler(p, s.config.Engine, stats, &o)
		all.whole.add(o.whole)
		all.streamed.add(o.streamed)
		all.firstToken.add(&o.firstToken)
		all.interToken.add(&o.interToken)
		all.total.add(&o.total)
	}
	p.common = []string{model}
	writeSGLangRequests(p, &all)
}

func writeSGLangScheduler(p *page, config engine.Config, stats engine.Stats, o *observations) {
	used := stats.UsedBlocks * config.BlockSize
	p.gauge("sglang:num_running_reqs", "Requests in the running batch.", plain(stats.Running))
	p.gauge("sglang:num_queue_reqs", "Requests in the queue.", plain(stats.Waiting))
	p.gauge("sglang:num_used_tokens", "KV slots that running requests hold.", plain(used))
	p.gauge("sglang:token_usage", "The share of KV slots that running requests hold.", plain(float64(used)/float64(config.CacheTokens())))
	p.gauge("sglang:max_total_num_tokens", "KV slots in all.", plain(config.CacheTokens()))
	p.gauge("sglang:page_size", "Tokens in a KV page.", plain(config.BlockSize))
	p.gauge("sglang:num_pages", "KV pages in all.", plain(config.NumBlocks-1))
	p.gauge("sglang:context_len", "Tokens in a prompt and its output together.", plain(config.MaxModelLen))
	p.gauge("sglang:cache_hit_rate", "The cached share of the latest prompt.", plain(o.latestHitRate))
	p.counter("sglang:num_retracted_requests", "Times that a running request was sent back to the queue.", plain(stats.Preemptions))
	p.counter("sglang:realtime_tokens", "Tokens, counted as they are processed.", labelled("mode", "prefill_cache", o.cachedTokens),
		labelled("mode", "prefill_compute", o.promptTokens-o.cachedTokens), labelled("mode", "decode", o.generatedTokens))
}

// writeSGLangRequests writes what the front end counts, which knows no ranks.
func writeSGLangRequests(p *page, o *observations) {
	byStreaming := func(count func(totals) int64) []series {
		return []series{labelled("is_streaming", "false", count(o.whole)), labelled("is_streaming", "true", count(o.streamed))}
	}
	p.counter("sglang:num_requests", "Finished requests.", byStreaming(func(t totals) int64 { return t.requests })...)
	p.counter("sglang:prompt_tokens", "Prompt tokens of finished requests.", byStreaming(func(t totals) int64 { return t.prompt })...)
	p.counter("sglang:generation_tokens", "Output tokens of finished requests.", byStreaming(func(t totals) int64 { return t.output })...)
	if cached := o.whole.cached + o.streamed.cached; cached > 0 {
		p.counter("sglang:cached_tokens", "Cached prompt tokens of finished requests.", labelled("cache_source", "device", cached))
	}
	p.histogram("sglang:time_to_first_token_seconds", "From before tokenizing to the first token.", &o.firstToken)
	p.histogram("sglang:inter_token_latency_seconds", "From one token of a request to the next.", &o.interToken)
	p.histogram("sglang:e2e_request_latency_seconds", "From before tokenizing to the last token.", &o.total)
}
