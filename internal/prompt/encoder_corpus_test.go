//go:build corpus && unix

package prompt_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// turnWords is the length of the part of a benchmark's request that is new each time.
const turnWords = 40

// prose makes JSON text in which each word is one token, with a line break now and then.
type prose struct {
	words []prompt.Word
	rng   *rand.Rand
}

func (p prose) text(words int) string {
	var text strings.Builder
	for i := range words {
		if text.WriteString(p.words[p.rng.IntN(len(p.words))].Text); i%20 == 19 {
			text.WriteString(`.\n`)
		}
	}
	return text.String()
}

// longTalk is a conversation of 100 turns, up to the text of the next.
func (p prose) longTalk() string {
	var messages strings.Builder
	for range 100 {
		fmt.Fprintf(&messages, `{"role":"user","content":"%s"},{"role":"assistant","content":"%s"},`, p.text(300), p.text(640))
	}
	return `"messages":[` + messages.String() + `{"role":"user","content":"`
}

// agentTalk is like longTalk for a coding agent's Messages: 20 tools, and 100 calls with their results.
func (p prose) agentTalk() string {
	var tools []string
	for i := range 20 {
		tools = append(tools, fmt.Sprintf(`{"name":"tool%d","description":"%s","input_schema":{"type":"object","properties":`+
			`{"path":{"type":"string","description":"%s"},"limit":{"type":"integer"}},"required":["path"]}}`, i, p.text(150), p.text(15)))
	}
	var messages strings.Builder
	for i := range 100 {
		fmt.Fprintf(&messages, `{"role":"assistant","content":[{"type":"text","text":"%s"},`+
			`{"type":"tool_use","id":"call%d","name":"tool1","input":{"path":"%s","limit":50}}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"call%[2]d","content":"%[4]s"}]},`, p.text(50), i, p.text(5), p.text(780))
	}
	return `"system":[{"type":"text","text":"` + p.text(3000) + `"}],"tools":[` + strings.Join(tools, ",") +
		`],"messages":[{"role":"user","content":"Fix it."},` + messages.String() + `{"role":"user","content":"`
}

// BenchmarkCorpusKnownPrefix goes from a body to block hashes, for a request that is new only in its last message. The
// baseline, "uncached", is the same without the cache of repeated pieces.
func BenchmarkCorpusKnownPrefix(b *testing.B) {
	corpus := os.Getenv("INFERRAIL_CORPUS")
	for _, model := range [][2]string{{"qwen3", "Qwen-Qwen3-0.6B"}, {"llama3_1", "meta-llama-Llama-3.1-8B-Instruct"}} {
		load := func(cacheTokens int) *prompt.Encoder {
			return loadEncoder(b, filepath.Join(corpus, "tokenizers", model[0]),
				prompt.Options{ChatTemplate: filepath.Join(corpus, "templates", model[1]+".jinja"), CacheTokens: cacheTokens})
		}
		cached, uncached := load(1<<20), load(0)
		p := prose{cached.Words(2000), rand.New(rand.NewPCG(1, 2))}
		talk := p.longTalk()
		for _, c := range []struct {
			name   string
			kind   openai.Kind
			prefix string
		}{
			{"8k-chat", openai.Chat, `"messages":[{"role":"system","content":"` + p.text(7550) + `"},{"role":"user","content":"`},
			{"100k-chat", openai.Chat, talk},
			{"100k-messages", openai.Messages, talk},
			{"100k-agent-messages", openai.Messages, p.agentTalk()},
		} {
			b.Run(model[0]+"/"+c.name, func(b *testing.B) { benchmarkNextTurn(b, cached, p, c.kind, c.prefix) })
			b.Run(model[0]+"/"+c.name+"-uncached", func(b *testing.B) { benchmarkNextTurn(b, uncached, p, c.kind, c.prefix) })
		}
	}
}

func benchmarkNextTurn(b *testing.B, e *prompt.Encoder, p prose, kind openai.Kind, prefix string) {
	body := []byte(`{"model":"m",` + prefix)
	known, keyer, tokens := len(body), prompt.NewKeyer("m", "", e, prompt.NewWorkers(1, 0, 0)), 0
	next := func() {
		body = append(append(body[:known], p.text(turnWords)...), `"}]}`...)
		req, err := openai.Scan(kind, body)
		if err != nil {
			b.Fatal(err)
		}
		keys := keyer.Key(b.Context(), req, 16)
		if tokens = keys.Tokens; !keys.Exact {
			b.Fatal(keys.Untokenized)
		}
		keys.Release()
	}
	next()
	next()
	b.ReportAllocs()
	start := cpuNanos(b)
	for b.Loop() {
		next()
	}
	b.ReportMetric((cpuNanos(b)-start)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(tokens), "tokens")
}

// cpuNanos is what the process has used, its garbage collector included. Other work on the machine hardly moves it.
func cpuNanos(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return float64(usage.Utime.Nano() + usage.Stime.Nano())
}
