//go:build bench && linux

package rivals

import (
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tokens "github.com/inferrail/inferrail/internal/prompt/tokenizer"
)

// The load generators, by the names that the figures give them.
const ourLoad, theirLoad = "bench run", "aiperf"

// BenchmarkAgreement has `bench run` and aiperf replay one trace, each through an Inferrail and three engines of its own.
// Each writes its own text, and `bench run` moves every arrival by up to 3 s, so they agree only statistically.
func BenchmarkAgreement(b *testing.B) {
	s, trace := newSheet(b), writeTrace(b)
	for _, generator := range []string{theirLoad, ourLoad} {
		engines := startEngines(b, 3, "")
		e := entrant{program: inferrail, route: chat}.started(b, engines)
		var report map[string]float64
		if generator == theirLoad {
			report = runAIPerf(b, e, trace)
		} else {
			r, err := startRun(b, e, engines, "--warmup 0 --trace "+trace)()
			must(b, err)
			report = map[string]float64{
				agreeAnswers: float64(r.Requests - r.Errors), agreeTTFT: 1e3 * r.TTFT.P50Secs, agreeTPOT: 1e3 * r.TPOT.MeanSecs,
				agreeWhole: 1e3 * r.E2E.MeanSecs, agreeOutput: r.OutputTokensPerSec,
			}
		}
		report[agreeHits] = engineHitRate(b, engines)
		for row, value := range report {
			s.add(row, entrant{program: generator, route: chat}, value)
		}
	}
}

// writeTrace returns a Mooncake trace of 400 requests at 10 a second: one of 8 system prompts, and a question.
func writeTrace(b *testing.B) (file string) {
	const requests, systems, blockTokens = 400, 8, 512
	random, atMillis := rand.New(rand.NewPCG(1, 1)), 0.0
	var lines []byte
	for i := range requests {
		system := random.IntN(systems)
		var ids []int
		for block := range 4 + system {
			ids = append(ids, requests+100*system+block)
		}
		line, err := json.Marshal(map[string]any{
			"timestamp": int(atMillis), "hash_ids": append(ids, i),
			"input_length": len(ids)*blockTokens + 50 + random.IntN(450), "output_length": 16 + random.IntN(48),
		})
		must(b, err)
		lines, atMillis = append(append(lines, line...), '\n'), atMillis+100*random.ExpFloat64()
	}
	file = filepath.Join(b.TempDir(), "trace.jsonl")
	must(b, os.WriteFile(file, lines, 0o600))
	return file
}

func runAIPerf(b *testing.B, to entrant, trace string) map[string]float64 {
	cmd := command(b, filepath.Join(*tools, "aiperf/bin/aiperf"), "profile", "--url", to.url, "--model", model, "--tokenizer", "local/model",
		"--endpoint-type", "chat", "--streaming", "--extra-inputs", "ignore_eos:true", "--use-server-token-count",
		"--input-file", trace, "--custom-dataset-type", "mooncake_trace", "--fixed-schedule", "--random-seed", "1",
		"--no-gpu-telemetry", "--no-server-metrics", "--ui", "none", "--workers-max", "1", "--record-processors", "1", "--artifact-dir", "out")
	cmd.Env = append(cmd.Env, "HF_HUB_CACHE="+hubCache(b))
	if printed, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("aiperf: %v: %s", err, printed)
	}
	text, err := os.ReadFile(filepath.Join(cmd.Dir, "out/profile_export_aiperf.json"))
	must(b, err)
	type statistic struct{ Avg, P50 float64 }
	var r struct {
		Answers statistic `json:"request_count"`
		TTFT    statistic `json:"time_to_first_token"`
		TPOT    statistic `json:"inter_token_latency"`
		Whole   statistic `json:"request_latency"`
		Output  statistic `json:"output_token_throughput"`
	}
	must(b, json.Unmarshal(text, &r))
	return map[string]float64{agreeAnswers: r.Answers.Avg, agreeTTFT: r.TTFT.P50, agreeTPOT: r.TPOT.Avg, agreeWhole: r.Whole.Avg, agreeOutput: r.Output.Avg}
}

// hubCache returns a Hugging Face cache that holds the tokenizer as local/model, which is where aiperf looks when offline.
func hubCache(b *testing.B) (dir string) {
	dir, commit := b.TempDir(), strings.Repeat("0", 40)
	write := func(name string, text []byte) {
		file := filepath.Join(dir, "models--local--model", name)
		must(b, os.MkdirAll(filepath.Dir(file), 0o700))
		must(b, os.WriteFile(file, text, 0o600))
	}
	write("refs/main", []byte(commit))
	for _, name := range []string{"config.json", "tokenizer.json", "tokenizer_config.json"} {
		text, err := tokens.ReadFile(os.DirFS(*tokenizer), name)
		if errors.Is(err, fs.ErrNotExist) {
			text, err = tokens.ReadFile(os.DirFS(*tokenizer), name+".gz")
		}
		must(b, err)
		write(filepath.Join("snapshots", commit, name), text)
	}
	return dir
}

func engineHitRate(b *testing.B, engines []process) float64 {
	var hits, queries float64
	for _, engine := range engines {
		load, err := engine.probe().Load(b.Context())
		must(b, err)
		hits, queries = hits+load.PrefixHits, queries+load.PrefixQueries
	}
	return hits / queries
}
