//go:build bench && linux

package rivals

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/measure"
)

// startRun starts `bench run`, whose flags it takes as one would type them.
func startRun(b *testing.B, to entrant, engines []process, flags string) (wait func() measure.Summary) {
	args := append([]string{
		"bench", "run", "--base-url", to.url, "--model", model, "--tokenizer", *tokenizer, "--engines", strings.Join(urls(engines), ","),
		"--seed", "101", "--text-seed", "101", "--out", "result.json",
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
	sessions           bool // its requests name their conversation in x-session-id
}

// largeEngine is the preset of that name.
const largeEngine = "--block-size 512 --num-gpu-blocks-override 2048 --max-num-batched-tokens 8192 --max-model-len 262144 " +
	"--prefill-token-us 25 --prefill-pair-ns 0.8"

// BenchmarkGoodput runs each router with its defaults and with other settings, of which the report takes the best.
// No more fleets are awake at once than two cores can keep on time.
func BenchmarkGoodput(b *testing.B) {
	s := newSheet(b)
	w1 := traffic{rowW1, "", "--workload w1 --requests 2000 --rate 33", false}
	w3 := traffic{rowW3, "", "--workload w3 --requests 1000 --rate 4.2", true}
	agents := traffic{rowAgents, largeEngine, "--trace " + filepath.Join(*traces, "coding_agent.jsonl.gz") + " --requests 400 --rate 4 --slo-ttft 5s", true}
	inBatches := func(t traffic) {
		for batch := range slices.Chunk(t.entrants(), 5) {
			t.offer(b, s, batch)()
		}
	}
	inBatches(w1)
	wait := w3.offer(b, s, w3.entrants())
	inBatches(agents)
	wait()
}

func (t traffic) entrants() []entrant {
	// By default smg steers away from an engine whose cache is four fifths in use, and towards one that it has just met.
	const steady = "--disable-worker-overload-protection --worker-warmup-secs 0 --load-monitor-interval 1"
	all := []entrant{
		{program: inferrail, route: chat},
		{program: nginx, route: chat},
		{program: vllmRouter, route: completions},
		{program: vllmRouter, route: completions, flags: "--cache-threshold 0.7 --balance-abs-threshold 16"},
		{program: smg, route: chat},
		{program: smg, route: chat, flags: steady + " --cache-threshold 0.7"},
		{program: smg, route: completions, flags: steady},
	}
	if t.sessions {
		return chosen(append(all,
			entrant{program: vllmRouter, route: chat, flags: "--policy sticky_least_loaded"},
			entrant{program: smg, route: chat, flags: steady + " --policy manual --assignment-mode min_load --routing-key-headers x-session-id"}))
	}
	return chosen(append(all,
		entrant{program: vllmRouter, route: chat},
		entrant{program: smg, route: chat, flags: steady + " --balance-rel-threshold 3"},
		entrant{program: smg, route: chat, flags: steady + " --policy prefix_hash"}))
}

// offer gives each entrant engines of its own. They mostly sleep, so all run at once.
func (t traffic) offer(b *testing.B, s *sheet, all []entrant) (wait func()) {
	fleets := make([][]process, len(all))
	for i, e := range all {
		fleets[i] = startEngines(b, 3, "--enable-prompt-tokens-details "+t.engine)
		all[i] = e.started(b, fleets[i])
	}
	var runs []func() measure.Summary
	for i, e := range all {
		runs = append(runs, startRun(b, e, fleets[i], t.flags))
	}
	return func() {
		for i, e := range all {
			result := runs[i]()
			s.add(t.row, e, result.Attainment*result.OfferedRPS) // GoodputRPS would also depend on when the longest answer ends
			s.add(t.row+hitRate, e, result.HitRate)
			s.add(t.row+medianTTFT, e, result.TTFT.P50Secs)
			s.add(t.row+failed, e, float64(result.Errors))
			s.note(t.row, "%.2f requests a second were offered.", result.OfferedRPS)
			for _, p := range append(fleets[i], e.process) {
				p.stop()
			}
		}
	}
}
