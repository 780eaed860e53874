//go:build bench && linux

package stress

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

// BenchmarkHungEngine stops one engine's process, so that its port stays open and nothing answers.
func BenchmarkHungEngine(b *testing.B) {
	s := newSheet(b, "An engine hangs under %d requests a second", scaled(200))
	engines := startEngines(b, 3, "--zero-latency")
	g, c := startGateway(b, engines, "routing: {default_policy: round_robin}\nhealth: {interval: 200ms, timeout: 500ms}"), newClient(b, false)
	if err := syscall.Kill(engines[0].pid, syscall.SIGSTOP); err != nil {
		b.Fatal(err)
	}
	l := c.offer(b, g.at, 200, 2*time.Second, func(i int) chat { return chat{seed: i, promptTokens: 50, answerTokens: 2, stream: i%2 == 0} })

	s.none("failed requests", l.errs())
	s.atLeast("requests that waited on it, and moved", g.metrics().sum("upstream_retries_total"), float64(len(l.answers)/10))
	s.atMost("seconds of the longest wait, with probes that time out in 0.5 s", l.ms(1)/1e3, 7)
}

// BenchmarkEveryEngineFails shows that failures which no engine is to blame for cannot empty the pool.
func BenchmarkEveryEngineFails(b *testing.B) {
	s := newSheet(b, "Four engines answer %d requests a second with a 500", scaled(1000))
	engines := startEngines(b, 4, "--zero-latency --fault instant-error")
	g, c := startGateway(b, engines, ""), newClient(b, false)
	most := 0
	c.offerBeside(b, g, 1000, 2*time.Second, brief, 20*time.Millisecond, func() {
		most = max(most, g.count(func(r replica) bool { return r.State == "ejected" }))
	})
	for _, e := range engines {
		e.setFault("instant-error", false)
	}
	s.exactly("most engines ejected at once", most, len(engines)/2)
	s.none("requests that failed as soon as the engines were well", c.offer(b, g.at, 1000, time.Second/2, brief).errs())
}

func BenchmarkFlappingEngine(b *testing.B) {
	s := newSheet(b, "An engine flaps between well and 503 every 100 ms, under %d requests a second", scaled(1000))
	engines := startEngines(b, 3, "--zero-latency")
	g, failing := startGateway(b, engines, ""), false
	s.carried(newClient(b, false).offerBeside(b, g, 1000, 3*time.Second, brief, 100*time.Millisecond, func() {
		failing = !failing
		engines[0].setFault("overloaded", failing)
		engines[0].setFault("failing-health", failing)
	}))
	s.atLeast("requests that met a 503, and moved", g.metrics().sum("upstream_retries_total"), 1)
}

// spoil makes a sound body wrong in one of many ways. Some of the results are still sound.
func spoil(random *rand.Rand, body string) string {
	at := random.IntN(len(body))
	values := []string{"null", "-1", "1e999", `""`, "[]", "{}", `"\ud800"`, "\"\xff\x00\"", strings.Repeat("[", 10_000), `"` + strings.Repeat("é", 50_000) + `"`}
	keys := []string{"model", "messages", "stream", "user", "tools", "max_tokens", "cache_salt", "prompt", "chat_template_kwargs", "stream_options"}
	key, value := keys[random.IntN(len(keys))], values[random.IntN(len(values))]
	switch random.IntN(5) {
	case 0:
		return body[:at]
	case 1:
		return body[:at] + string([]byte{byte(random.Uint32())}) + body[at+1:]
	case 2:
		return value
	case 3:
		return fmt.Sprintf(`{%q:%s,%s`, key, value, body[1:])
	}
	return fmt.Sprintf(`%s,%q:%s}`, body[:len(body)-1], key, value)
}

func BenchmarkMalformedRequests(b *testing.B) {
	requests := scaled(3000)
	s := newSheet(b, "%d malformed requests", requests)
	g, c := startGateway(b, startEngines(b, 3, "--zero-latency"), simTokenizer), newClient(b, false)
	paths := []string{chatPath, chatPath, chatPath, "/v1/completions", "/v1/messages", "/v1/responses", "/v1/embeddings", "/tokenize"}
	errs, statuses := make([]error, requests), make([]int, requests)
	spread(requests, 16, func(i int) {
		random := rand.New(rand.NewPCG(3, uint64(i)))
		body := spoil(random, string(brief(i).body()))
		if statuses[i], _, errs[i] = c.call(http.MethodPost, g.url+paths[random.IntN(len(paths))], body); statuses[i] >= 500 {
			errs[i] = fmt.Errorf("status %d for %.200q", statuses[i], body)
		}
	})
	refused := 0
	for _, status := range statuses {
		if status/100 == 4 {
			refused++
		}
	}
	s.none("requests that got a 5xx, or no answer", errs)
	s.atLeast("requests that got a 4xx", float64(refused), float64(requests/2))
	s.exactly("replicas out of rotation afterwards", g.count(func(r replica) bool { return r.State != "usable" }), 0)
	s.none("faults in the answer to a sound request afterwards", []error{c.send(b.Context(), g.url, brief(0), nil).err})
}
