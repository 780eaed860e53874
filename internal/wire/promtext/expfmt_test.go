package promtext_test

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/wire/promtext"
)

type fataler interface{ Fatalf(string, ...any) }

// render writes a page as Prometheus's own client does.
func render(t fataler, registry *prometheus.Registry) []byte {
	families, err := registry.Gather()
	var page bytes.Buffer
	for _, family := range families {
		if err == nil {
			_, err = expfmt.MetricFamilyToText(&page, family)
		}
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	return page.Bytes()
}

// enginePage has the size and shape of vLLM's: a few gauges among many histograms. Five of the names are on it.
func enginePage(t fataler) (page []byte, names []string) {
	registry := prometheus.NewRegistry()
	labels := prometheus.Labels{"engine": "0", "model_name": "Qwen/Qwen3-8B"}
	for _, name := range []string{
		"vllm:num_requests_running", "vllm:num_requests_waiting", "vllm:kv_cache_usage_perc",
		"vllm:prefix_cache_queries_total", "vllm:prefix_cache_hits_total",
	} {
		gauge := prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: "A gauge.", ConstLabels: labels})
		gauge.Set(1234.5)
		registry.MustRegister(gauge)
		names = append(names, name, strings.Replace(name, "vllm:", "vllm:gpu_", 1), strings.Replace(name, "vllm:", "sglang:", 1))
	}
	for i := range 24 {
		registry.MustRegister(prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: fmt.Sprintf("vllm:request_phase_%d_time_seconds", i), Help: "A histogram.", ConstLabels: labels,
			Buckets: prometheus.LinearBuckets(0.25, 0.25, 21),
		}))
	}
	return render(t, registry), names
}

func BenchmarkScan(b *testing.B) {
	page, names := enginePage(b)
	b.Run("promtext", func(b *testing.B) {
		scanner := promtext.NewScanner(names...)
		b.SetBytes(int64(len(page)))
		b.ReportAllocs()
		for b.Loop() {
			if err := scanner.Scan(page, func(promtext.Sample) {}); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(len(page)), "page-bytes")
	})
	b.Run("expfmt", func(b *testing.B) {
		b.SetBytes(int64(len(page)))
		b.ReportAllocs()
		for b.Loop() {
			parser := expfmt.NewTextParser(model.UTF8Validation)
			if _, err := parser.TextToMetricFamilies(bytes.NewReader(page)); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// agree checks that a page which expfmt accepts gives the same samples here. It reports whether expfmt accepted it.
func agree(t fataler, page []byte, names ...string) bool {
	got := make([][]promtext.Sample, len(names))
	err := promtext.NewScanner(names...).Scan(page, func(s promtext.Sample) {
		s.Label("absent")
		got[s.Name] = append(got[s.Name], s)
	})
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, theirs := parser.TextToMetricFamilies(bytes.NewReader(page))
	if theirs != nil {
		return false
	}
	if err != nil {
		t.Fatalf("expfmt accepts %q, but: %v", page, err)
	}
	for i, name := range names {
		if kind := families[name].GetType().String(); strings.Contains(kind, "HISTOGRAM") || kind == "SUMMARY" {
			continue // expfmt folds the lines of these into one.
		}
		want := families[name].GetMetric()
		if len(got[i]) != len(want) {
			t.Fatalf("%q: %d samples of %s, expfmt has %d", page, len(got[i]), name, len(want))
		}
		for j, metric := range want {
			sample := got[i][j]
			value := metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + metric.GetUntyped().GetValue()
			if sample.Value != value && (!math.IsNaN(value) || !math.IsNaN(sample.Value)) {
				t.Fatalf("%q: %s is %v, expfmt has %v", page, name, sample.Value, value)
			}
			for _, label := range metric.GetLabel() {
				if text := sample.Label(label.GetName()); string(text) != label.GetValue() {
					t.Fatalf("%q: label %q is %q, expfmt has %q", page, label.GetName(), text, label.GetValue())
				}
			}
		}
	}
	return true
}

func TestPagesFromPrometheussClientReadAsInExpfmt(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("ab\"\\\n{},= #é")))
	rapid.Check(t, func(t *rapid.T) {
		registry := prometheus.NewRegistry()
		for _, name := range []string{"a:b", "a:b_c", "a:", "a.b", "up"} {
			gauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: text.Draw(t, "help")}, []string{"k", "k.2"})
			for range rapid.IntRange(0, 3).Draw(t, "series") {
				gauge.WithLabelValues(text.Draw(t, "k"), text.Draw(t, "k.2")).Set(rapid.Float64().Draw(t, "value"))
			}
			registry.MustRegister(gauge)
		}
		if page := render(t, registry); !agree(t, page, "a:b", "a.b", "up") {
			t.Fatalf("expfmt refuses %q", page)
		}
	})
}

func FuzzScanAgainstExpfmt(f *testing.F) {
	f.Add([]byte("# TYPE a:b gauge\na:b{k=\"v\",l=\"\\\"\\n\\\\\"} 1e3\na:b_c 2 17\n  up {} NaN\n"))
	f.Add([]byte("{\"up\",\"k.2\"=\"v\",} -Inf\n{k=\"v\",\"a:b\"} 1\n"))
	f.Add([]byte("# HELP h x\n# TYPE h histogram\nh_bucket{le=\"1\"} 1\nh_sum 1\nup\t1\n"))
	f.Fuzz(func(t *testing.T, page []byte) {
		agree(t, page, "a:b", "a:b_c", "up")
	})
}
