package simserver_test

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// family is what the tests need of a metric family, as Prometheus's own parser reads it.
type family struct {
	sum       float64 // over its series
	labels    map[string]string
	histogram observed
}

type observed interface {
	GetSampleCount() uint64
	GetSampleSum() float64
}

type metrics struct {
	t        testing.TB
	families map[string]family
}

func (s *sim) scrape() metrics {
	s.t.Helper()
	_, page := s.fetch(http.MethodGet, "/metrics", "")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	parsed, err := parser.TextToMetricFamilies(strings.NewReader(page))
	if err != nil {
		s.t.Fatal(err)
	}
	m := metrics{s.t, map[string]family{}}
	for name, p := range parsed {
		f := family{labels: map[string]string{}}
		for _, series := range p.GetMetric() {
			f.sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
			f.histogram = series.GetHistogram()
			for _, label := range series.GetLabel() {
				f.labels[label.GetName()] = label.GetValue()
			}
		}
		m.families[name] = f
	}
	return m
}

func (m metrics) get(name string) family {
	m.t.Helper()
	f, ok := m.families[name]
	if !ok {
		m.t.Fatalf("the page has no %s", name)
	}
	return f
}

func (m metrics) sum(name string) float64        { return m.get(name).sum }
func (m metrics) histogram(name string) observed { return m.get(name).histogram }

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-9 {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestMetricsFollowTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := timed()
		config.Engine.MaxNumSeqs = 1
		s := startInMemory(t, config)
		for range 2 {
			defer s.open(http.MethodPost, completionPath, completion(0, 100, `,"max_tokens":11,"stream":true`)).Body.Close()
		}
		synctest.Wait()
		m := s.scrape()
		near(t, "running", m.sum("vllm:num_requests_running"), 1)
		near(t, "waiting", m.sum("vllm:num_requests_waiting"), 1)
		near(t, "usage", m.sum("vllm:kv_cache_usage_perc"), 7.0/4095)
		near(t, "prompt tokens before the first output", m.sum("vllm:prompt_tokens_total"), 0)

		time.Sleep(time.Second)
		m = s.scrape()
		for name, want := range map[string]float64{
			"num_requests_running": 0, "kv_cache_usage_perc": 0, "request_success_total": 2,
			"prefix_cache_queries_total": 200, "prefix_cache_hits_total": 96, "generation_tokens_total": 22,
			"prompt_tokens_total": 200, "prompt_tokens_by_source_total": 200, "prompt_tokens_cached_total": 96,
		} {
			near(t, name, m.sum("vllm:"+name), want)
		}
		cold, warm := config.Engine.Latency.Prefill(100, 0).Seconds(), config.Engine.Latency.Prefill(4, 96).Seconds()
		queued := cold + 0.2
		for name, want := range map[string][2]float64{ // count and sum
			"request_queue_time_seconds":            {2, queued},
			"request_prefill_time_seconds":          {2, cold + warm},
			"request_decode_time_seconds":           {2, 0.4},
			"request_inference_time_seconds":        {2, cold + warm + 0.4},
			"time_to_first_token_seconds":           {2, queued + cold + warm},
			"e2e_request_latency_seconds":           {2, queued + cold + warm + 0.4},
			"inter_token_latency_seconds":           {20, 0.4},
			"request_time_per_output_token_seconds": {2, 0.04},
			"request_prefill_kv_computed_tokens":    {2, 104},
			"iteration_tokens_total":                {22, 104 + 22},
		} {
			near(t, name+" count", float64(m.histogram("vllm:"+name).GetSampleCount()), want[0])
			near(t, name+" sum", m.histogram("vllm:"+name).GetSampleSum(), want[1])
		}
		_, page := s.fetch(http.MethodGet, "/metrics", "")
		for _, line := range []string{
			`vllm:request_prompt_tokens_bucket{engine="0",le="50.0",model_name="m"} 0.0`,
			`vllm:request_prompt_tokens_bucket{engine="0",le="100.0",model_name="m"} 2.0`,
			`vllm:request_success_total{engine="0",finished_reason="length",model_name="m"} 2.0`,
		} {
			if !strings.Contains(page, line+"\n") {
				t.Errorf("the page lacks %s", line)
			}
		}
	})
}

func TestMetricsCarryTheSettings(t *testing.T) {
	config := instant()
	config.Model = "a \"b\"\\\n{c}"
	config.Engine.BlockSize, config.Engine.NumBlocks, config.Engine.PrefixCaching = 1024, 20000, false
	config.Engine.MaxModelLen = 1 << 24 // the most buckets
	m := start(t, config).scrape()
	equal(t, "model", m.get("vllm:num_requests_running").labels["model_name"], config.Model)
	info := m.get("vllm:cache_config_info").labels
	equal(t, "block_size", info["block_size"], "1024")
	equal(t, "num_gpu_blocks", info["num_gpu_blocks"], "20000")
	equal(t, "enable_prefix_caching", info["enable_prefix_caching"], "False")
	equal(t, "model_name", info["model_name"], "")
}
