//go:build bench && linux

package rivals

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/measure"
)

// startRun starts `bench run`, whose flags it takes as one would type them.
func startRun(b *testing.B, to entrant, engines []process, flags string) (wait func() (measure.Summary, error)) {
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
	return func() (measure.Summary, error) {
		if err := cmd.Wait(); err != nil {
			return measure.Summary{}, fmt.Errorf("bench run through %s: %w: %s", to.program, err, &printed)
		}
		result, err := loadgen.ReadFile(filepath.Join(cmd.Dir, "result.json"))
		if err != nil {
			return measure.Summary{}, err
		}
		return result.Summary, nil
	}
}

// traffic is offered to three engines at about nine tenths of the most that `inferrail plan` finds Inferrail to carry.
type traffic struct {
	row, engine, flags string
	requests           int
	rate               float64
	objective          time.Duration // for a first token
	sessions           bool          // its requests name their conversation in x-session-id
	together           int           // how many fleets two cores can keep on time
}

// largeEngine is the preset of that name.
const largeEngine = "--block-size 512 --num-gpu-blocks-override 2048 --max-num-batched-tokens 8192 --max-model-len 262144 " +
	"--prefill-token-us 25 --prefill-pair-ns 0.8"

// BenchmarkGoodput runs each program with its defaults and with other settings, of which the report takes the best.
func BenchmarkGoodput(b *testing.B) {
	s := newSheet(b)
	var runs sync.WaitGroup
	defer runs.Wait()
	for _, t := range []traffic{
		{rowW1, "", "--workload w1", 2000, 33, 2 * time.Second, false, 5},
		{rowAgents, largeEngine, "--trace " + filepath.Join(*traces, "coding_agent.jsonl.gz"), 400, 4, 5 * time.Second, true, 4},
		{rowW3, "", "--workload w3", 1000, 4.2, 2 * time.Second, true, 16},
	} {
		for batch := range slices.Chunk(t.entrants(), t.together) {
			t.offer(b, s, batch, &runs)
		}
	}
}

func (t traffic) entrants() []entrant {
	// By default smg steers away from an engine whose cache is four fifths in use, and towards one that it has just met.
	const steady = "--disable-worker-overload-protection --worker-warmup-secs 0 --load-monitor-interval 1"
	// Inferrail breaks ties by chance, and near the knee it matters where the first prompts land, so it runs several times.
	const runs = 3
	ours := []entrant{
		{program: inferrail, route: chat},
		{program: inferrail, route: chat, flags: fmt.Sprintf("routing: {ttft_objective: %v, tpot_objective: 100ms}", t.objective)},
	}
	all := append(slices.Repeat(ours, runs), []entrant{
		{program: nginx, route: chat},
		{program: vllmRouter, route: completions},
		{program: vllmRouter, route: completions, flags: "--cache-threshold 0.7 --balance-abs-threshold 16"},
		{program: vllmRouter, route: completions, flags: byEvents},
		{program: smg, route: chat},
		{program: smg, route: chat, flags: steady + " --cache-threshold 0.7"},
		{program: smg, route: completions, flags: steady},
	}...)
	if t.sessions {
		return chosen(append(all,
			entrant{program: vllmRouter, route: chat, flags: "--policy sticky_least_loaded"},
			entrant{program: vllmRouter, route: chat, flags: byEvents + " --kv-aware-session-affinity-ttl-secs 600"},
			entrant{program: smg, route: chat, flags: steady + " --policy manual --assignment-mode min_load --routing-key-headers x-session-id"}))
	}
	return chosen(append(all,
		entrant{program: vllmRouter, route: chat},
		entrant{program: vllmRouter, route: chat, flags: byEvents},
		entrant{program: smg, route: chat, flags: steady + " --balance-rel-threshold 3"},
		entrant{program: smg, route: chat, flags: steady + " --policy prefix_hash"}))
}

// offer gives each entrant engines of its own, and returns once every request has been sent and has had the time to meet
// its objective. A fleet that has fallen behind takes minutes more, and next to no CPU.
func (t traffic) offer(b *testing.B, s *sheet, all []entrant, runs *sync.WaitGroup) {
	const longestAnswer = 20 * time.Second
	fleets := make([][]process, len(all))
	for i, e := range all {
		flags := "--enable-prompt-tokens-details " + t.engine
		if strings.HasPrefix(e.flags, byEvents) {
			flags += publishing
		}
		fleets[i] = startEngines(b, 3, flags)
		all[i] = e.started(b, fleets[i])
	}
	for i, e := range all {
		wait := startRun(b, e, fleets[i], fmt.Sprintf("%s --requests %d --rate %v --slo-ttft %v", t.flags, t.requests, t.rate, t.objective))
		runs.Go(func() {
			result, err := wait()
			if err != nil {
				b.Error(err)
			}
			s.add(t.row, e, result.Attainment*result.OfferedRPS) // GoodputRPS would also depend on when the longest answer ends
			s.add(t.row+hitRate, e, result.HitRate)
			s.add(t.row+medianTTFT, e, result.TTFT.P50Secs)
			s.add(t.row+failed, e, float64(result.Errors))
			s.note(t.row, "%.2f requests a second were offered.", result.OfferedRPS)
			for _, p := range append(fleets[i], e.process) {
				p.stop()
			}
		})
	}
	time.Sleep(time.Duration(float64(t.requests)/t.rate*float64(time.Second)) + longestAnswer)
}
