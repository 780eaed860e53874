//go:build bench && linux

package rivals

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/measure"
)

// startRun starts `bench run`, whose flags it takes as one would type them.
func startRun(b *testing.B, to entrant, engines []process, flags string) (wait func() measure.Summary) {
	args := append([]string{
		"bench", "run", "--base-url", to.url, "--model", model, "--tokenizer", *tokenizer, "--engines", strings.Join(urls(engines), ","),
		"--text-seed", "101", "--out", "result.json",
	}, strings.Fields(flags)...)
	if to.route == completions {
		args = append(args, "--completions")
	}
	cmd := command(b, *binary, args...)
	var printed bytes.Buffer
	cmd.Stdout, cmd.Stderr = &printed, &printed
	must(b, cmd.Start())
	return func() measure.Summary {
		if err := cmd.Wait(); err != nil {
			b.Fatalf("bench run through %s: %v: %s", to.program, err, &printed)
		}
		result, err := loadgen.ReadFile(filepath.Join(cmd.Dir, "result.json"))
		must(b, err)
		return result.Summary
	}
}

// traffic is offered to three engines at about nine tenths of the most that `inferrail plan` finds Inferrail to carry.
type traffic struct {
	row, engine, flags string
	rate               float64
}

// largeEngine is the preset of that name.
const largeEngine = "--block-size 512 --num-gpu-blocks-override 2048 --max-num-batched-tokens 8192 --max-model-len 262144 " +
	"--prefill-token-us 25 --prefill-pair-ns 0.8"

func traffics() (w1, w3, agents traffic) {
	trace := filepath.Join(*traces, "coding_agent.jsonl.gz")
	return traffic{rowW1, "", "--workload w1 --requests 2400", 33},
		traffic{rowW3, "", "--workload w3 --requests 1000", 4.2},
		traffic{rowAgents, largeEngine, "--trace " + trace + " --requests 400 --slo-ttft 5s", 4}
}

// offer gives each entrant engines of its own. They mostly sleep, so all run at once.
func (t traffic) offer(b *testing.B, s *sheet, seed int, all []entrant) (wait func()) {
	fleets := make([][]process, len(all))
	for i, e := range all {
		fleets[i] = startEngines(b, 3, "--enable-prompt-tokens-details "+t.engine)
		all[i] = e.started(b, fleets[i])
	}
	var runs []func() measure.Summary
	for i, e := range all {
		runs = append(runs, startRun(b, e, fleets[i], fmt.Sprintf("%s --rate %v --seed %d", t.flags, t.rate, seed)))
	}
	return func() {
		for i, e := range all {
			result := runs[i]()
			s.add(t.row, e, result.Attainment*result.OfferedRPS)
			s.add(t.row+hitRate, e, result.HitRate)
			s.add(t.row+medianTTFT, e, result.TTFT.P50Secs)
			s.note(t.row, "%.2f requests a second were offered.", result.OfferedRPS)
			for _, p := range append(fleets[i], e.process) {
				p.stop()
			}
		}
	}
}

// BenchmarkGoodput runs each router with its defaults, and with the setting that did best in BenchmarkSettings.
func BenchmarkGoodput(b *testing.B) {
	s := newSheet(b)
	start := func(t traffic) (wait func()) { return t.offer(b, s, 101, finalists(b, t.row)) }
	w1, w3, agents := traffics()
	start(w1)()
	longer := start(w3)
	start(agents)()
	longer()
}
