//go:build bench && linux

package stress

import (
	"bufio"
	"bytes"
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

// chat is a request whose prompt follows from its seed, and shares no block with another seed's.
type chat struct {
	seed, promptTokens, answerTokens int
	stream                           bool
}

func (c chat) body() []byte {
	random := rand.New(rand.NewPCG(1, uint64(c.seed)))
	body := fmt.Appendf(nil, `{"model":%q,"max_tokens":%d,"stream":%v,"user":"u%d","messages":[{"role":"user","content":"`,
		model, c.answerTokens, c.stream, c.seed)
	for range c.promptTokens {
		body = append(body, ' ')
		for bits, i := random.Uint32(), 0; i < 4; bits, i = bits/26, i+1 {
			body = append(body, 'a'+byte(bits%26))
		}
	}
	return append(body, `"}]}`...)
}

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
	err         error // nil only if every token came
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
		a.began = time.Now()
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
