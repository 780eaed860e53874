//go:build bench && linux

package rivals

import (
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"
)

const (
	wantedStreams = 10_000
	// spareFiles are those that a proxy has open besides two for each stream.
	spareFiles = 100
)

var soak = flag.Duration("soak", 30*time.Minute, "how long BenchmarkSoak lasts")

// BenchmarkMemory opens 10,000 streams, or as many as the limit on open files allows, and keeps them flowing. A program
// is charged the rise of its peak resident memory. Each has new engines, since it leaves them full.
func BenchmarkMemory(b *testing.B) {
	var files syscall.Rlimit
	must(b, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	files.Cur = files.Max
	must(b, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)) // which Go then leaves in place for other programs
	streams := int(min(wantedStreams, (files.Max-spareFiles)/2))

	s, w := newSheet(b), newWriter(b)
	// vllm-router did not get 8,000 streams flowing. It opens further connections, on which it asks for tokens.
	fewer := min(streams, 2000)
	s.note(rowMemory, "%d streams were open, and %d through vllm-router.", streams, fewer)
	requests := longAnswers(w, streams, 500)
	for _, e := range field() {
		if e.route != chat {
			continue
		}
		engines := startEngines(b, 3, "--max-num-seqs 10000 --max-num-batched-tokens 1000000 --num-gpu-blocks-override 131072 "+
			"--prefill-fixed-ms 0 --prefill-token-us 0.1 --prefill-pair-ns 0 --decode-token-ms 1000 --decode-seq-us 0")
		e = e.started(b, engines)
		e.forgetPeak()
		idle := e.memory("VmRSS")
		held := requests
		if e.program == vllmRouter {
			held = requests[:fewer]
		}
		open := holdOpen(b, e, held)
		s.add(rowMemory, e, (e.memory("VmHWM")-idle)/1e3/float64(len(held)))
		open.hangUp()
		for _, p := range append(engines, e.process) {
			p.stop()
		}
	}
}

// BenchmarkSoak has `bench run` stream 25 requests a second through Inferrail. Half of them share nothing, so the index and
// the tokenizer's cache fill within minutes and then keep evicting. No more than 32 are open when the machine stalls, so
// that a backlog is not taken for a leak.
func BenchmarkSoak(b *testing.B) {
	const rate, samples = 25, 60
	s := newSheet(b)
	engines := startEngines(b, 3, "--zero-latency --num-gpu-blocks-override 32768")
	e := entrant{program: inferrail, route: chat}.started(b, engines)
	requests := int(rate * soak.Seconds())
	wait := startRun(b, e, engines, fmt.Sprintf("--workload mix --max-in-flight 32 --rate %d --requests %d", rate, requests))
	for range samples {
		time.Sleep(*soak / samples)
		s.add(rowSoak, e, e.memory("VmRSS")/1e6)
	}
	result, err := wait()
	if must(b, err); result.Errors > 0 {
		b.Fatalf("%d requests failed: %v", result.Errors, result.ErrorsByKind)
	}
	s.note(rowSoak, "%d requests in %.0f minutes, with memory read %d times.", requests, soak.Minutes(), samples)
}
