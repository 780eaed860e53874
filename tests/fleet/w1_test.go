//go:build corpus

// Package fleet checks the whole path, from text to the engines' own counters, with a real tokenizer.
package fleet

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// The engines and the traffic both run four times as fast as the defaults and 6 requests a second, to save time.
const speed = 4

func TestCorpusW1StaysCachedWithAndWithoutATokenizer(t *testing.T) {
	corpus := os.Getenv("INFERRAIL_CORPUS")
	if corpus == "" {
		t.Fatal("set INFERRAIL_CORPUS to the corpus folder")
	}
	qwen3 := filepath.Join(corpus, "tokenizers", "qwen3")
	encoder, err := prompt.Load(qwen3, prompt.Options{CacheTokens: 1 << 22})
	if err != nil {
		t.Fatal(err)
	}
	source, err := workload.Load(workload.Spec{Workload: "w1"})
	if err != nil {
		t.Fatal(err)
	}
	requests, words := source.Generate(6*speed, 1000, 101), loadgen.Words(encoder)
	engine := simserver.DefaultConfig()
	engine.Encoder, engine.PromptTokensDetails, engine.Engine = encoder, true, fleetsim.Faster(engine.Engine, speed)

	var results [2]*loadgen.Result
	var runs sync.WaitGroup
	for i, tokenizer := range []string{qwen3, prompt.Text} {
		cfg := config.Default()
		// On a starved machine a request would otherwise give up on a worker, and rightly go without a prediction.
		cfg.Tokenizer.Default, cfg.Tokenizer.MaxWait, cfg.Routing.Seed = tokenizer, cfg.Server.RequestTimeout, 1
		fleet := server.Local{Engines: []simserver.Config{engine, engine, engine}, Config: cfg}
		runs.Go(func() {
			err := fleet.Run(t.Context(), slog.New(slog.DiscardHandler), func(url string, engines []string) (err error) {
				results[i], err = loadgen.Run(t.Context(), requests, loadgen.Options{
					BaseURL: url, Words: words, Engines: engines, Warmup: measure.DefaultWarmup,
				})
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	if runs.Wait(); t.Failed() {
		return
	}

	computed := 0
	for i, s := range results[0].Samples {
		if s.Error != "" || s.PromptTokens < 2000 || s.PredictedPromptTokens != s.PromptTokens {
			t.Fatalf("request %d: %+v", i, s)
		}
		computed += s.PromptTokens - s.CachedTokens
	}
	if capacity := 3 * engine.Engine.NumBlocks * engine.Engine.BlockSize; computed < 2*capacity {
		t.Errorf("%d tokens computed put no pressure on caches of %d", computed, capacity)
	}
	for _, r := range results {
		if r.Summary.EngineHitRate == nil || r.Summary.Errors > 0 {
			t.Fatalf("%+v, %v", r.Summary, r.CountersErr)
		}
	}
	tokens, content := *results[0].Summary.EngineHitRate, *results[1].Summary.EngineHitRate
	t.Logf("hit rate by the engines' counters: %.3f on tokens, %.3f on content", tokens, content)
	if tokens < 0.85 || content < tokens-0.03 {
		t.Error("want 0.85 or more, and content within 3 points")
	}
}
