package loadgen

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func generate(t rapid.TB, name string, rate float64, count int, seed uint64) []workload.Request {
	source, err := workload.Load(workload.Spec{Workload: name})
	if err != nil {
		t.Fatal(err)
	}
	return source.Generate(rate, count, seed)
}

func commonPrefix[T comparable](a, b []T) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func TestTextHasTheLengthsAndSharingOfItsSegments(t *testing.T) {
	encoder, err := prompt.Load(prompt.Sim, prompt.Options{})
	if err != nil {
		t.Fatal(err)
	}
	words := Words(encoder)
	rapid.Check(t, func(t *rapid.T) {
		requests := generate(t, rapid.SampledFrom(workload.Names()).Draw(t, "workload"), 0.1, 8, rapid.Uint64().Draw(t, "seed"))
		// As in a trace, one prompt ends part of the way through another's block.
		requests = append(requests,
			workload.Request{Prompt: []workload.Segment{{ID: 1, Tokens: 512}, {ID: 2, Tokens: 512}}, Output: workload.Segment{ID: 3, Tokens: 1}},
			workload.Request{Prompt: []workload.Segment{{ID: 1, Tokens: 512}, {ID: 2, Tokens: 99}}, Output: workload.Segment{ID: 4, Tokens: 1}})
		o := Options{Model: "m", Words: words, Completions: rapid.Bool().Draw(t, "completions"), TextSeed: rapid.Uint64().Draw(t, "text")}
		// Two different words are equal once in thousands. A chat also has its template at the edge of a shared part.
		kind, slack := openai.Chat, 4
		if o.Completions {
			kind, slack = openai.Completion, 2
		}
		w, err := newBodyWriter(requests, o)
		if err != nil {
			t.Fatal(err)
		}
		tokens, hashes := make([][]uint32, len(requests)), make([][]kv.Hash, len(requests))
		for i, r := range requests {
			parsed, refusal := openai.Scan(kind, w.body(&r))
			if refusal != nil {
				t.Fatal(refusal)
			}
			if tokens[i], err = encoder.Encode(nil, parsed); err != nil || len(tokens[i]) != r.PromptTokens() {
				t.Fatalf("%d tokens for %d: %v", len(tokens[i]), r.PromptTokens(), err)
			}
			hashes[i] = r.AppendBlocks(nil, 1)[:r.PromptTokens()]
			for j := range i {
				if got, want := commonPrefix(tokens[i], tokens[j]), commonPrefix(hashes[i], hashes[j]); got < want-slack || got > want+slack {
					t.Fatalf("requests %d and %d share %d tokens, want %d", j, i, got, want)
				}
			}
		}
	})
}

func TestBodyIsANaturalChat(t *testing.T) {
	requests := generate(t, "w2", 0.01, 3, 1)
	last := slices.MaxFunc(requests, func(a, b workload.Request) int { return len(a.Prompt) - len(b.Prompt) })
	write := func(o Options) []byte {
		w, err := newBodyWriter(requests, o)
		if err != nil {
			t.Fatal(err)
		}
		return w.body(&last)
	}
	var body struct {
		Model         string
		Stream        bool
		IgnoreEOS     bool            `json:"ignore_eos"`
		MaxTokens     int             `json:"max_tokens"`
		StreamOptions map[string]bool `json:"stream_options"`
		Messages      []struct{ Role, Content string }
	}
	if err := json.Unmarshal(write(Options{Model: `a"b`}), &body); err != nil {
		t.Fatal(err)
	}
	var roles []string
	for _, m := range body.Messages {
		roles = append(roles, m.Role)
	}
	wantEqual(t, "roles", strings.Join(roles, " "), "system user assistant user assistant user")
	wantEqual(t, "fields", []any{body.Model, body.Stream, body.IgnoreEOS, body.MaxTokens, body.StreamOptions["include_usage"]},
		[]any{`a"b`, true, true, last.Output.Tokens, true})

	plain := string(write(Options{NonStreamed: true, AllowEOS: true, TextSeed: 1}))
	if strings.Contains(plain, `"stream`) || strings.Contains(plain, "ignore_eos") || strings.Contains(plain, body.Messages[0].Content[:40]) {
		t.Errorf("got %.200s", plain)
	}
}

// Virtual runs count hits from segments. A simulated engine, given the text, must find the same.
func TestEngineFindsTheHitsThatSegmentsPromise(t *testing.T) {
	for _, name := range []string{"w2", "w4"} {
		synctest.Test(t, func(t *testing.T) {
			config := simserver.DefaultConfig()
			config.PromptTokensDetails, config.Engine.NumBlocks = true, 1<<15
			sim, err := simserver.New(config)
			if err != nil {
				t.Fatal(err)
			}
			l, served := newPipes(), make(chan error)
			ctx, stop := context.WithCancel(t.Context())
			go func() { served <- sim.Serve(ctx, l) }()
			defer func() {
				stop()
				wantEqual(t, "the simulator's end", <-served, nil)
			}()

			requests := generate(t, name, 0.2, 60, 1)
			s := mustRun(t, requests, Options{BaseURL: "http://127.0.0.1", Engines: []string{"http://127.0.0.1"}, Dial: l.dial}).Summary

			cache, hits, tokens := map[kv.Hash]bool{}, 0, 0
			for _, r := range requests {
				for _, block := range r.AppendBlocks(nil, config.Engine.BlockSize) {
					if cache[block] {
						hits += config.Engine.BlockSize
					}
					cache[block] = true
				}
				tokens += r.PromptTokens()
			}
			want := float64(hits) / float64(tokens)
			if s.Errors > 0 || s.PromptTokens != tokens || math.Abs(s.HitRate-want) > 0.01 || *s.EngineHitRate != s.HitRate {
				t.Errorf("%s: want %d tokens and a hit rate of %.3f, got %.3f from the engine and %+v", name, tokens, want, *s.EngineHitRate, s)
			}
		})
	}
}
