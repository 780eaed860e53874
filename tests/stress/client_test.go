//go:build bench && linux

package stress

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const chatPath = "/v1/chat/completions"

// chat is a request whose question follows from its seed, and shares no block with another seed's.
type chat struct {
	seed, promptTokens, answerTokens int
	stream                           bool
	system, user                     string // "" for none, and for a new user
}

// words is text of n words, each one token to the simulator.
func words(seed, n int) string {
	text, random := make([]byte, 0, 5*n), rand.New(rand.NewPCG(1, uint64(seed)))
	for range n {
		text = append(text, ' ')
		for bits, i := random.Uint32(), 0; i < 4; bits, i = bits/26, i+1 {
			text = append(text, 'a'+byte(bits%26))
		}
	}
	return string(text)
}

func (c chat) body() []byte {
	body := fmt.Appendf(nil, `{"model":%q,"max_tokens":%d,"stream":%v,"user":%q,"messages":[`,
		model, c.answerTokens, c.stream, cmp.Or(c.user, fmt.Sprint("u", c.seed)))
	if c.system != "" {
		body = fmt.Appendf(body, `{"role":"system","content":"%s"},`, c.system)
	}
	return fmt.Appendf(body, `{"role":"user","content":"%s"}]}`, words(c.seed, c.promptTokens))
}

// brief is the lightest of requests.
func brief(seed int) chat { return chat{seed: seed, promptTokens: 50, answerTokens: 1} }

// client never sends a request twice, so it hides no failure.
type client struct{ http.Client }

func newClient(b *testing.B, http2 bool) *client {
	// A stream's window is the protocol's default, so that what a client does not read stays with the gateway.
	t := &http.Transport{MaxIdleConnsPerHost: 4096, Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	t.Protocols.SetHTTP1(!http2)
	t.Protocols.SetUnencryptedHTTP2(http2)
	b.Cleanup(t.CloseIdleConnections)
	return &client{http.Client{Transport: t, Timeout: 2 * time.Minute}}
}

// post returns a response only if its status is 200.
func (c *client) post(ctx context.Context, url string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+chatPath, body)
	if err != nil {
		return nil, err
	}
	req.GetBody = nil
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.Do(req)
	if err == nil && resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 300))
		return nil, fmt.Errorf("status %d: %s", resp.StatusCode, text)
	}
	return resp, err
}

// answer is what a client saw of one request.
type answer struct {
	sent, began time.Time // began is zero if no output came
	header      http.Header
	bytes       int
	text        []byte // of an answer that is not streamed
	err         error  // nil only if every token came
}

// send makes a request and reads its answer. onBegin, unless nil, is called at a stream's first event.
func (c *client) send(ctx context.Context, url string, request chat, onBegin func()) answer {
	sent := time.Now()
	resp, err := c.post(ctx, url, bytes.NewReader(request.body()))
	if err != nil {
		return answer{sent: sent, err: err}
	}
	a := request.read(resp, onBegin)
	a.sent = sent
	return a
}

func (c chat) read(resp *http.Response, onBegin func()) (a answer) {
	defer resp.Body.Close()
	if a.header = resp.Header; c.stream {
		a.err = a.readEvents(resp.Body, c.answerTokens, onBegin)
	} else if text, err := io.ReadAll(resp.Body); err != nil {
		a.err = err
	} else if !bytes.Contains(text, fmt.Appendf(nil, `"completion_tokens":%d,`, c.answerTokens)) {
		a.err = fmt.Errorf("not an answer of %d tokens: %.300s", c.answerTokens, text)
	} else {
		a.began, a.text = time.Now(), text
	}
	return a
}

func (a *answer) readEvents(body io.Reader, wantTokens int, onBegin func()) error {
	lines, tokens, done := bufio.NewScanner(body), 0, false
	for lines.Scan() {
		a.bytes += len(lines.Bytes()) + 1
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !ok {
			continue
		}
		if bytes.HasPrefix(data, []byte(`{"error"`)) {
			return fmt.Errorf("an error in the stream: %.300s", data)
		}
		if a.began.IsZero() {
			if a.began = time.Now(); onBegin != nil {
				onBegin()
			}
		}
		if bytes.Contains(data, []byte(`"delta":{"content":"`)) {
			tokens++
		}
		done = string(data) == "[DONE]"
	}
	switch {
	case lines.Err() != nil:
		return lines.Err()
	case !done:
		return errors.New("the stream ended without [DONE]")
	case tokens != wantTokens:
		return fmt.Errorf("%d tokens of %d", tokens, wantTokens)
	}
	return nil
}

// paced calls do for each number below n, evenly over a time, whether or not earlier calls have returned. The result
// waits for them all.
func paced(n int, over time.Duration, do func(i int)) (wait func()) {
	var calls sync.WaitGroup
	began := time.Now()
	calls.Go(func() {
		for i := range n {
			time.Sleep(time.Until(began.Add(over * time.Duration(i) / time.Duration(n))))
			calls.Go(func() { do(i) })
		}
	})
	return calls.Wait
}

// spread calls do for each number below n, on a number of goroutines, and returns when all is done.
func spread(n, goroutines int, do func(i int)) {
	var next atomic.Int64
	paced(goroutines, 0, func(int) {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	})()
}

// load is the answers to an open loop of requests.
type load struct {
	answers []answer
	rate    int
	took    time.Duration
}

// offer sends a scaled rate of requests for a time, and returns when all are answered.
func (c *client) offer(b *testing.B, url func(i int) string, rate int, over time.Duration, request func(i int) chat) load {
	l, began := load{rate: scaled(rate)}, time.Now()
	l.answers = make([]answer, int(float64(l.rate)*over.Seconds()))
	paced(len(l.answers), over, func(i int) { l.answers[i] = c.send(b.Context(), url(i), request(i), nil) })()
	l.took = time.Since(began)
	return l
}

// offerBeside is offer in the background. during is called again and again until the load ends, with a pause between calls.
func (c *client) offerBeside(b *testing.B, g gateway, rate int, over time.Duration, request func(i int) chat, pause time.Duration, during func()) load {
	ended := make(chan load, 1)
	go func() { ended <- c.offer(b, g.at, rate, over, request) }()
	for pace := time.Tick(pause); ; {
		select {
		case l := <-ended:
			return l
		case <-pace:
			during()
		}
	}
}

func (l load) errs() (errs []error) {
	for _, a := range l.answers {
		errs = append(errs, a.err)
	}
	return errs
}

// ms is a quantile of the time to the first output.
func (l load) ms(q float64) float64 {
	var times []float64
	for _, a := range l.answers {
		if a.err == nil {
			times = append(times, a.began.Sub(a.sent).Seconds()*1e3)
		}
	}
	return quantile(times, q)
}

// busiestShare is the part of the answers that came from the replica which gave most.
func (l load) busiestShare() float64 {
	counts, most := map[string]int{}, 0
	for _, a := range l.answers {
		id := a.replica()
		counts[id]++
		most = max(most, counts[id])
	}
	return float64(most) / float64(len(l.answers))
}

func (a answer) replica() string { return a.header.Get("X-Inferrail-Replica") }
