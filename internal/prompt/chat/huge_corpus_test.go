//go:build corpus && unix

package chat

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
)

// cpuTime is what the process has used, its garbage collector included.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkCorpusHuge prepares outsize requests with every template. It reports the CPU time of the slowest, and how
// many a limit stopped.
func BenchmarkCorpusHuge(b *testing.B) {
	const (
		user     = `{"role":"user","content":"And then?"}`
		schema   = `{"type":"object","properties":{"city":{"type":"string","description":"A city"}},"required":["city"]}`
		exchange = `{"role":"assistant","content":[{"type":"tool_use","id":"call00001","name":"f","input":{"city":"Oslo"}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"call00001","content":"Rain."}]}`
		items = `{"type":"function_call","call_id":"call00001","name":"f","arguments":"{\"city\":\"Oslo\"}"},` +
			`{"type":"function_call_output","call_id":"call00001","output":"Rain."}`
	)
	var tools []string
	for i := range 1000 {
		tools = append(tools, fmt.Sprintf(`{"type":"function","function":{"name":"f%d","description":"Finds.","parameters":%s}}`, i, schema))
	}
	paths, _ := filepath.Glob(corpusPath(b, "templates/*.jinja"))
	for _, c := range []struct {
		name string
		api  API
		body string
	}{
		{"4MB-message", Chat, `{"messages":[{"role":"user","content":"` + strings.Repeat(`It rained <é>.\n`, 4<<20/16) + `"}]}`},
		{"1000-tools", Chat, `{"messages":[` + user + `],"tools":[` + strings.Join(tools, ",") + `]}`},
		{"50000-messages", Chat, manyTurns(50_000)},
		{"50000-blocks", Messages, `{"messages":[` + user + strings.Repeat(","+exchange, 25_000) + `]}`},
		{"50000-items", Responses, `{"input":[` + user + strings.Repeat(","+items, 25_000) + `]}`},
	} {
		for dialect, engine := range []string{VLLM: "vllm", SGLang: "sglang"} {
			b.Run(c.name+"/"+engine, func(b *testing.B) {
				body, out := parse(b, c.body), Prompt{}
				var slowest time.Duration
				stopped := map[string]bool{}
				for b.Loop() {
					for _, path := range paths {
						r, start := newRenderer(b, string(readFile(b, path)), Options{Dialect: Dialect(dialect)}), cpuTime(b)
						var err error
						if out, err = r.Prepare(out.Text[:0], c.api, body); errors.Is(err, jinja.ErrLimit) {
							stopped[path] = true
						}
						took := cpuTime(b) - start
						if took > time.Second/2 {
							b.Logf("%s: %v, %v", filepath.Base(path), took, err)
						}
						slowest = max(slowest, took)
					}
				}
				b.ReportMetric(float64(slowest.Milliseconds()), "slowest-cpu-ms")
				b.ReportMetric(float64(len(stopped)), "stopped")
			})
		}
	}
}
