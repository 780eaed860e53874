//go:build bench && linux

package rivals

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/prompt"
)

// writer makes text in which each word is one token.
type writer struct {
	words  []string
	random *rand.Rand
}

func newWriter(b *testing.B) *writer {
	encoder, err := prompt.Load(*tokenizer, prompt.Options{})
	must(b, err)
	w := &writer{random: rand.New(rand.NewPCG(1, 1))}
	for _, word := range encoder.Words(8192) {
		if len(word.Text) <= 5 {
			w.words = append(w.words, word.Text)
		}
	}
	return w
}

// prose returns n tokens, as JSON text, of short words in lines: about as many bytes and escapes as English has.
func (w *writer) prose(n int) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		if i%20 == 0 {
			text.WriteString(`.\n`)
		} else {
			text.WriteString(w.words[w.random.IntN(len(w.words))])
		}
	}
	return text.String()
}

// request is a prompt that either route can carry.
type request struct {
	// messages are the system's, and then the user's and the assistant's in turn.
	messages     []string
	promptTokens int // within 5%, or 0 if that is not checked
	answerTokens int
	stream       bool
}

func (r request) appendBody(dst []byte, to route) []byte {
	if to == completions {
		dst = append(dst, `{"prompt":"`...)
		for _, text := range r.messages {
			dst = append(dst, text...)
		}
		dst = append(dst, '"')
	} else {
		dst = append(dst, `{"messages":[{"role":"system","content":"`...)
		for i, text := range r.messages {
			if i > 0 {
				dst = append(append(append(dst, `"},{"role":"`...), [...]string{"assistant", "user"}[i%2]...), `","content":"`...)
			}
			dst = append(dst, text...)
		}
		dst = append(dst, `"}]`...)
	}
	return fmt.Appendf(dst, `,"model":%q,"max_tokens":%d,"ignore_eos":true,"stream":%v}`, model, r.answerTokens, r.stream)
}

// client sends requests over HTTP/1.1, and keeps its connections.
type client struct {
	http.Client
	bodies sync.Pool // of *[]byte, so that the client's own collector disturbs little
}

func newClient(b *testing.B) *client {
	c := &client{
		Client: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, IdleConnTimeout: 3 * time.Second, DisableCompression: true}},
		bodies: sync.Pool{New: func() any { return new([]byte) }},
	}
	b.Cleanup(c.CloseIdleConnections)
	return c
}

// open returns an answer whose head has come.
func (c *client) open(ctx context.Context, to entrant, r request) (io.ReadCloser, error) {
	body := c.bodies.Get().(*[]byte)
	defer c.bodies.Put(body)
	*body = r.appendBody((*body)[:0], to.route)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url+string(to.route), bytes.NewReader(*body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.Do(req)
	if err != nil {
		return nil, err
	}
	tokens, _ := strconv.Atoi(resp.Header.Get("X-Inferrail-Prompt-Tokens"))
	switch {
	case resp.StatusCode != http.StatusOK:
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 500))
		err = fmt.Errorf("%s answered %d: %s", to.program, resp.StatusCode, text)
	case to.program == inferrail && r.promptTokens > 0 && 20*max(tokens-r.promptTokens, r.promptTokens-tokens) > r.promptTokens:
		err = fmt.Errorf("%s counted %d tokens in a prompt of %d, so it has not tokenized it", to.program, tokens, r.promptTokens)
	default:
		return resp.Body, nil
	}
	resp.Body.Close()
	return nil, err
}

// send waits for a whole answer, and checks that it has every token.
func (c *client) send(ctx context.Context, to entrant, r request) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, err := c.open(ctx, to, r)
	if err != nil {
		return err
	}
	defer body.Close()
	answer, err := io.ReadAll(body)
	whole := bytes.Contains(answer, fmt.Appendf(nil, `"completion_tokens":%d`, r.answerTokens))
	if r.stream {
		whole = bytes.Count(answer, []byte("data: {")) >= r.answerTokens && bytes.HasSuffix(answer, []byte("data: [DONE]\n\n"))
	}
	if err == nil && !whole {
		err = fmt.Errorf("%s's answer lacks some of its %d tokens: %.500s", to.program, r.answerTokens, answer)
	}
	return err
}

// sendAll gives each list of requests a client that sends them one after another.
func (c *client) sendAll(b *testing.B, to entrant, lists [][]request) {
	var senders sync.WaitGroup
	for _, list := range lists {
		senders.Go(func() {
			for _, r := range list {
				if err := c.send(b.Context(), to, r); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	if senders.Wait(); b.Failed() {
		b.FailNow()
	}
}
