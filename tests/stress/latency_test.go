//go:build bench && linux

package stress

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/report"
	"github.com/inferrail/inferrail/internal/router/policy"
)

const simTokenizer = "tokenizer: {default: 'builtin:sim'}\n"

// hop is an open loop through the gateway, and before it the same straight to the engines.
type hop struct {
	title                       string
	rate, replicas, systemWords int
	settings                    string
}

func (h hop) measure(b *testing.B) (s sheet, g gateway, requests int) {
	s = newSheet(b, "%d requests a second over %d engines, %s", scaled(h.rate), h.replicas, h.title)
	engines := startEngines(b, h.replicas, "--zero-latency")
	g = startGateway(b, engines, h.settings)
	c, systems := newClient(b, false), make([]string, 8)
	for i := range systems {
		systems[i] = words(-1-i, h.systemWords)
	}
	request := func(i int) chat {
		r := brief(i)
		r.system = systems[i%len(systems)]
		return r
	}
	direct := c.offer(b, inTurn(engines), h.rate, 3*time.Second/2, func(i int) chat { return request(i + 1<<20) })
	before := g.cpu()
	l := c.offer(b, g.at, h.rate, 5*time.Second/2, request)
	s.carried(l)
	s.atMost("ms added at p50", l.ms(0.5)-direct.ms(0.5), 1)
	s.note("baseline: p50 straight to the engines", direct.ms(0.5))
	s.note("ms added at p99", l.ms(0.99)-direct.ms(0.99))
	s.note("baseline: p99 straight to the engines", direct.ms(0.99))
	s.note("µs of the gateway's CPU for a request", float64((g.cpu()-before).Microseconds())/float64(len(l.answers)))
	return s, g, len(l.answers)
}

// BenchmarkAddedLatency runs on the same cores as the client and the engines, whose own pauses make most of the p99.
func BenchmarkAddedLatency(b *testing.B) {
	b.Run("plain", func(b *testing.B) { hop{"with the defaults", 2000, 3, 0, ""}.measure(b) })
	b.Run("200words", func(b *testing.B) {
		hop{"tokenized, with system prompts of 200 words", 2000, 3, 200, simTokenizer}.measure(b)
	})
	b.Run("2000words", func(b *testing.B) {
		hop{"tokenized, with system prompts of 2,000 words", 1000, 3, 2000, simTokenizer}.measure(b)
	})
	for _, name := range []string{policy.FleetCost, policy.CostModel, policy.KVAware, policy.PrefixHash} {
		b.Run(name, func(b *testing.B) {
			s, g, _ := hop{"by " + name, 2000, 8, 200, simTokenizer + "routing: {default_policy: " + name + "}"}.measure(b)
			p := g.metrics()
			s.atLeast("share of the decisions that took 100 µs or less", p.sum("routing_decision_seconds_bucket", "0.0001")/p.sum("routing_decision_seconds_count"), 0.99)
		})
	}
	b.Run("logged", func(b *testing.B) {
		log := filepath.Join(b.TempDir(), "decisions.jsonl")
		collector := serve(b, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		settings := fmt.Sprintf("observability: {otlp_endpoint: %q, decision_log: {path: %q, sample_rate: 1}}", collector.url, log)
		s, g, requests := hop{"with every decision logged, and traces for a collector that hangs up", 2000, 3, 0, settings}.measure(b)
		s.exactly("decisions in the log", awaitLines(log, "\n", requests), requests)
		s.atMost("decisions dropped", g.metrics().sum("telemetry_dropped_total", "decision_log"), 0)
	})
	b.Run("shadowed", func(b *testing.B) {
		log, shadows := filepath.Join(b.TempDir(), "shadow.jsonl"), policy.Names()[1:7]
		settings := fmt.Sprintf("observability: {shadow_log: %q}\nrouting: {shadow: [%s]}", log, strings.Join(shadows, ", "))
		s, g, requests := hop{"with six shadows and their log", 2000, 3, 0, settings}.measure(b)
		awaitLines(log, `"type":"decision"`, requests)
		out, took := run(b, "", "replay-shadow", "--strict", log)
		derived := 0
		if match := regexp.MustCompile(`picks derived +(\d+)`).FindStringSubmatch(out); match != nil {
			derived, _ = strconv.Atoi(match[1])
		}
		s.atMost("requests that the shadows missed", g.metrics().sum("shadow_dropped_total"), 0)
		s.exactly("picks derived again from the log", derived, len(shadows)*requests)
		s.note("seconds of CPU for that", took.Seconds())
	})
}

// awaitLines returns how often a log has the mark, once that is as wanted or it has had its time.
func awaitLines(path, mark string, want int) (got int) {
	within(10*time.Second, func() bool {
		text, _ := os.ReadFile(path) // a missing log has no lines
		got = strings.Count(string(text), mark)
		return got >= want
	})
	return got
}

// BenchmarkMostRequests finds what this machine can carry at all, with the client and the engines on its cores too.
func BenchmarkMostRequests(b *testing.B) {
	requests := scaled(10_000)
	s := newSheet(b, "%d requests, 64 at a time", requests)
	engines := startEngines(b, 3, "--zero-latency")
	g, c := startGateway(b, engines, ""), newClient(b, false)
	errs := make([]error, 2*requests)
	rate := func(first int, url func(int) string) float64 {
		began := time.Now()
		spread(requests, 64, func(i int) { errs[first+i] = c.send(b.Context(), url(i), brief(first+i), nil).err })
		return float64(requests) / time.Since(began).Seconds()
	}
	s.note("requests a second", rate(0, g.at))
	s.note("baseline: the same, straight to the engines", rate(requests, inTurn(engines)))
	s.none("failed requests", errs)
}

// BenchmarkHarnessLag has `bench run` keep to its schedule.
func BenchmarkHarnessLag(b *testing.B) {
	rate := scaled(300)
	s := newSheet(b, "bench run at %d requests a second", rate)
	g, result := startGateway(b, startEngines(b, 3, "--zero-latency"), ""), filepath.Join(b.TempDir(), "run.json")
	run(b, "", "bench", "run", "--base-url", g.url, "--workload", "w6", "--non-streamed", "--rate", fmt.Sprint(rate), "--requests", fmt.Sprint(4*rate), "--out", result)
	var file loadgen.File
	if text, err := os.ReadFile(result); err != nil {
		b.Fatal(err)
	} else if err := json.Unmarshal(text, &file); err != nil {
		b.Fatal(err)
	}
	s.atLeast("requests measured", float64(file.Summary.Requests), 3*float64(rate))
	s.exactly("failed requests", file.Summary.Errors, 0)
	s.atMost("p99 ms by which a request left late", file.Summary.SendLag.P99Secs*1e3, 10)
	s.note("baseline: p99 ms that a request took", file.Summary.E2E.P99Secs*1e3)
}

// BenchmarkRepeatedRun runs one point over sockets twice, each time on a fresh fleet. The two mostly wait, so they share the time.
func BenchmarkRepeatedRun(b *testing.B) {
	s := newSheet(b, "One point of bench compare --live, twice")
	var runs [2]*report.Row
	dirs := []string{b.TempDir(), b.TempDir()}
	errs := make([]error, len(runs))
	paced(len(runs), 0, func(i int) {
		errs[i] = exec.Command(*binary, "bench", "compare", "--live", "--workload", "w5", "--policy", policy.RoundRobin, "--rate", "12",
			"--requests", fmt.Sprint(max(scaled(120), 20)), "--out", dirs[i]).Run()
	})()
	for i, dir := range dirs {
		r, _, err := report.Read(dir)
		if err = errors.Join(errs[i], err); err != nil {
			b.Fatal(err)
		}
		runs[i] = r.Cases[0].Rows[0]
	}
	for _, figure := range []struct {
		name string
		a, b float64
	}{
		{"mean TTFT", runs[0].TTFTMeanSecs, runs[1].TTFTMeanSecs}, {"mean TPOT", runs[0].TPOTMeanSecs, runs[1].TPOTMeanSecs},
		{"hit rate", runs[0].HitRate, runs[1].HitRate}, {"goodput", runs[0].GoodputRPS, runs[1].GoodputRPS},
	} {
		s.atMost("percent by which they differ in "+figure.name, 100*math.Abs(figure.a/figure.b-1), 3)
	}
}
