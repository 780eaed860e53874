//go:build bench

// Package overhead measures the gateway's CPU for a request beside nginx's, on the same requests and engines.
package overhead

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/prompt"
)

const (
	clients       = 16
	roundRequests = 1600 // through each proxy, before the next has its turn
	systemPrompts = 8
	answerTokens  = 16
)

// fullTelemetry is besides the metrics and the status page's figures, which are always on.
const fullTelemetry = `routing: {shadow: [cost_model, kv_aware, prefix_hash, least_request, p2c, round_robin]}
observability: {decision_log: {path: decisions.jsonl, sample_rate: 1}}`

// prose returns n tokens, as JSON text, of short words in lines: about as many bytes and escapes as English has.
func prose(words []string, random *rand.Rand, n int) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		if i%20 == 0 {
			text.WriteString(`.\n`)
		} else {
			text.WriteString(words[random.IntN(len(words))])
		}
	}
	return text.String()
}

// BenchmarkOverhead sends chats of about 8,000 tokens, each a known system prompt and a new question, to three
// simulators that take no time. The gateway tokenizes every one with the model in INFERRAIL_TOKENIZER. It is measured
// with its defaults beside nginx, and with fullTelemetry beside a build that has no observers.
func BenchmarkOverhead(b *testing.B) {
	tokenizer := os.Getenv("INFERRAIL_TOKENIZER")
	if tokenizer == "" {
		b.Fatal("set INFERRAIL_TOKENIZER to a model directory, such as Qwen3's")
	}
	encoder, err := prompt.Load(tokenizer, prompt.Options{})
	if err != nil {
		b.Fatal(err)
	}
	var words []string
	for _, w := range encoder.Words(8192) {
		if len(w.Text) <= 5 {
			words = append(words, w.Text)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	var systems []string
	for range systemPrompts {
		systems = append(systems, prose(words, random, 7940))
	}

	binary := build(b)
	var engines []string
	for range 3 {
		addr := freeAddr(b)
		_, port, _ := net.SplitHostPort(addr)
		engines = append(engines, start(b, addr, binary, "sim", "--port", port, "--zero-latency", "--model", "m", "--tokenizer", tokenizer).addr)
	}
	serve := func(binary, settings string) process {
		// No request may be spared its tokenizing because the machine is busy.
		addr, file := freeAddr(b), filepath.Join(b.TempDir(), "inferrail.yaml")
		if err := os.WriteFile(file, []byte("tokenizer: {max_wait: 1m}\nserver: {admin_listen: '127.0.0.1:0'}\n"+settings), 0o600); err != nil {
			b.Fatal(err)
		}
		return start(b, addr, binary, append([]string{"serve", "--config", file, "--listen", addr, "--tokenizer", tokenizer}, engines...)...)
	}
	gateway, watched, unwatched := serve(binary, ""), serve(binary, fullTelemetry), serve(buildUnwatched(b), "")
	nginx := startNginx(b, engines)

	for _, stream := range []bool{false, true} {
		b.Run(fmt.Sprint("stream=", stream), func(b *testing.B) {
			var gatewayCPU, nginxCPU, watchedCPU, unwatchedCPU time.Duration
			bodies := make([][]byte, roundRequests)
			round := func() {
				for i := range bodies {
					bodies[i] = fmt.Appendf(bodies[i][:0],
						`{"messages":[{"role":"system","content":"%s"},{"role":"user","content":"%s"}],"model":"m","max_tokens":%d,"stream":%v}`,
						systems[random.IntN(len(systems))], prose(words, random, 50), answerTokens, stream)
				}
				gatewayCPU += drive(b, gateway, bodies, true)
				nginxCPU += drive(b, nginx, bodies, false)
				watchedCPU += drive(b, watched, bodies, true)
				unwatchedCPU += drive(b, unwatched, bodies, true)
			}
			round() // makes the system prompts known
			gatewayCPU, nginxCPU, watchedCPU, unwatchedCPU = 0, 0, 0, 0
			for b.Loop() {
				round()
			}
			requests := float64(b.N * roundRequests)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(bodies[0])), "B/request")
			b.ReportMetric(float64(gatewayCPU.Microseconds())/requests, "inferrail-µs")
			b.ReportMetric(float64(nginxCPU.Microseconds())/requests, "nginx-µs")
			b.ReportMetric(float64(gatewayCPU)/float64(nginxCPU), "x-nginx")
			b.ReportMetric(100*(float64(watchedCPU)/float64(unwatchedCPU)-1), "%-for-telemetry")
		})
	}
}

// drive sends every body through a proxy, and returns the CPU that the proxy used meanwhile.
func drive(b *testing.B, proxy process, bodies [][]byte, tokenized bool) time.Duration {
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}, Timeout: time.Minute}
	defer client.CloseIdleConnections()
	before := proxy.cpu(b)
	var senders sync.WaitGroup
	for first := range clients {
		senders.Go(func() {
			for i := first; i < len(bodies); i += clients {
				resp, err := client.Post("http://"+proxy.addr+"/v1/chat/completions", "application/json", bytes.NewReader(bodies[i]))
				if err != nil {
					b.Error(err)
					return
				}
				_, err = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
				tokens, _ := strconv.Atoi(resp.Header.Get("x-inferrail-prompt-tokens"))
				if err != nil || resp.StatusCode != http.StatusOK || (tokenized && (tokens < 7900 || tokens > 8100)) {
					b.Errorf("status %d with %d prompt tokens: %v", resp.StatusCode, tokens, err)
					return
				}
			}
		})
	}
	senders.Wait()
	return proxy.cpu(b) - before
}
