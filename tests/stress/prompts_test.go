//go:build bench && linux

package stress

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/prompt/tokenizer"
)

// fixture has Qwen3's pipeline and template, with a small vocabulary.
const fixture = "../../internal/prompt/testdata/models/qwen3"

// BenchmarkSessions draws each session's system prompt by Zipf weight, and has a request explained twenty times a second.
func BenchmarkSessions(b *testing.B) {
	const prompts = 16
	sessions := scaled(300)
	s := newSheet(b, "%d sessions over %d system prompts, at %d requests a second", sessions, prompts, scaled(400))
	engines := startEngines(b, 4, "--enable-prompt-tokens-details --num-gpu-blocks-override 65536 --prefill-fixed-ms 0.1 --prefill-token-us 2")
	g, c := startGateway(b, engines, simTokenizer+"routing: {default_policy: cost_model, session_affinity: true}"), newClient(b, false)
	systems, zipf := make([]string, sessions), rand.NewZipf(rand.New(rand.NewPCG(5, 5)), 1.1, 1, prompts-1)
	for i := range systems {
		systems[i] = words(-1-int(zipf.Uint64()), 400)
	}
	request := func(i int) chat {
		return chat{seed: i, promptTokens: 50, answerTokens: 4, system: systems[i%sessions], user: fmt.Sprint("session-", i%sessions)}
	}
	var explained []error
	l := c.offerBeside(b, g, 400, 8*time.Second, request, 50*time.Millisecond, func() {
		_, err := c.succeed(http.MethodPost, g.admin+"/admin/explain"+chatPath, string(request(len(explained)).body()))
		explained = append(explained, err)
	})

	var stayed, lengths, cached float64
	for i, a := range l.answers {
		var body struct {
			Usage struct {
				Prompt  json.Number `json:"prompt_tokens"`
				Details struct {
					Cached json.Number `json:"cached_tokens"`
				} `json:"prompt_tokens_details"`
			}
		}
		if json.Unmarshal(a.text, &body) != nil {
			continue
		}
		stayed += count(i >= sessions && a.replica() == l.answers[i-sessions].replica())
		lengths += count(a.header.Get("X-Inferrail-Prompt-Tokens") == body.Usage.Prompt.String())
		cached += count(a.header.Get("X-Inferrail-Cached-Tokens") == body.Usage.Details.Cached.String())
	}
	s.carried(l)
	s.none("explanations that failed", explained)
	s.atMost("the busiest of four replicas' share", l.busiestShare(), 0.4)
	s.atLeast("share of the later turns that stayed on their replica", stayed/float64(len(l.answers)-sessions), 0.9)
	s.atLeast("share of the prompts' lengths predicted exactly", lengths/float64(len(l.answers)), 1)
	s.atLeast("share of the cached tokens predicted exactly", cached/float64(len(l.answers)), 0.99)
}

func count(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// BenchmarkOneWorker sends more text at once than the tokenizer can take on. What cannot wait is routed on its content.
func BenchmarkOneWorker(b *testing.B) {
	requests := scaled(400)
	s := newSheet(b, "%d prompts of 20,000 words at once, with one tokenizer worker", requests)
	engines := startEngines(b, 3, "--zero-latency")
	g, c := startGateway(b, engines, "tokenizer: {default: "+abs(b, fixture)+", workers: 1}"), newClient(b, false)
	l := load{answers: make([]answer, requests)}
	paced(requests, 0, func(i int) {
		l.answers[i] = c.send(b.Context(), g.url, chat{seed: i, promptTokens: 20_000, answerTokens: 1}, nil)
	})()
	p := g.metrics()
	s.none("failed requests", l.errs())
	s.atLeast("prompts tokenized", p.sum("tokenized_requests_total", "ok"), 1)
	s.atLeast("prompts routed without tokens", p.sum("tokenized_requests_total")-p.sum("tokenized_requests_total", "ok"), 1)
}

func abs(b *testing.B, path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		b.Fatal(err)
	}
	return path
}

// BenchmarkSharedTokenizer gives the cache room for about half of the texts, so that goroutines evict one another's.
func BenchmarkSharedTokenizer(b *testing.B) {
	const goroutines = 16
	s := newSheet(b, "%d goroutines share a tokenizer and its cache", goroutines)
	plain, err := tokenizer.LoadDir(fixture)
	if err != nil {
		b.Fatal(err)
	}
	texts, want, total, began := make([][]byte, 200), make([][]uint32, 200), 0, time.Now()
	for i := range texts {
		texts[i] = []byte(words(i%4, 2000) + words(4+i, 500))
		if want[i], err = plain.Encode(nil, texts[i]); err != nil {
			b.Fatal(err)
		}
		total += len(want[i])
	}
	alone := float64(total) / time.Since(began).Seconds()

	cache, errs := tokenizer.NewCache(plain, total/10), make([]error, scaled(8000))
	var tokens atomic.Int64
	began = time.Now()
	spread(len(errs), goroutines, func(i int) {
		text := rand.New(rand.NewPCG(6, uint64(i))).IntN(len(texts))
		ids, err := cache.Encode(nil, texts[text])
		if errs[i] = err; !slices.Equal(ids, want[text]) {
			errs[i] = fmt.Errorf("text %d has other ids", text)
		}
		tokens.Add(int64(len(ids)))
	})
	hits, misses := cache.Stats()
	s.none("texts whose ids differ from those made without the cache", errs)
	s.atLeast("the fewer of the cache's hits and misses", float64(min(hits, misses)), float64(len(errs)/10))
	s.note("million tokens a second", float64(tokens.Load())/time.Since(began).Seconds()/1e6)
	s.note("baseline: one goroutine without the cache", alone/1e6)
}

// BenchmarkOutsizePrompts has each request tokenized or refused by a process of its own.
func BenchmarkOutsizePrompts(b *testing.B) {
	s := newSheet(b, "Outsize prompts")
	const user = `{"role":"user","content":"And then?"}`
	tool := `{"type":"function","function":{"name":"f","parameters":{"type":"object","properties":{"city":{"type":"string"}}}}}`
	nested := strings.Repeat(`{\"a\":`, 400) + "1" + strings.Repeat("}", 400)
	for _, c := range [][2]string{
		{"baseline: a short chat", user + "]"},
		{"a message of 4 MB", `{"role":"user","content":"` + words(0, 4e6/5) + `"}]`},
		{"50,000 messages", user + strings.Repeat(`,{"role":"assistant","content":"Rain."},`+user, 25_000) + "]"},
		{"1,000 tools", user + `],"tools":[` + tool + strings.Repeat(","+tool, 999) + "]"},
		{"arguments 400 deep", user + `,{"role":"assistant","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"` + nested + `"}}]}]`},
	} {
		out, took := run(b, `{"messages":[`+c[1]+"}\n", "tokenize", "--tokenizer", fixture)
		outcome := "tokenized"
		if strings.HasPrefix(out, `{"error":`) {
			outcome = "refused"
		} else if !strings.HasPrefix(out, `{"tokens":[`) {
			b.Errorf("%s: %.200s", c[0], out)
		}
		s.atMost(fmt.Sprintf("%s: seconds of CPU until it is %s", c[0], outcome), took.Seconds(), 1)
	}
}
