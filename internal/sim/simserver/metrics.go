package simserver

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

func (s *Server) metrics(w http.ResponseWriter, r *http.Request) {
	s.traffic.scrapes.Add(1)
	faults := s.Faults()
	if faults.has(NoMetrics) {
		notFound(w)
		return
	}
	p := new(page)
	if s.config.Manner == SGLang {
		s.writeSGLangMetrics(p)
	} else {
		s.writeVLLMMetrics(p)
	}
	text := p.bytes()
	if faults.has(OldMetricNames) {
		text = withOldNames(text)
	}
	if faults.has(LargeMetrics) {
		text = padded(text, s.config.FaultSizes.MetricsBytes)
	}
	if faults.has(SlowMetrics) && !sleep(r.Context(), s.config.FaultSizes.MetricsDelay) {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "text/plain; version=1.0.0; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	_, _ = w.Write(text) // a scraper that has left needs no page
}

func withOldNames(text []byte) []byte {
	return []byte(strings.NewReplacer(
		"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc",
		"vllm:prefix_cache_", "vllm:gpu_prefix_cache_",
		"vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds",
	).Replace(string(text)))
}

// padded puts its filler first, so that a scraper has to read through it.
func padded(text []byte, size int) []byte {
	b := append(make([]byte, 0, size+256), "# TYPE sim_filler gauge\n"...)
	for i := 0; len(b)+len(text) < size; i++ {
		b = append(appendCount(b, `sim_filler{handler="/v1/chat/completions",method="POST",series="`, i), "\"} 1.0\n"...)
	}
	return append(b, text...)
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
