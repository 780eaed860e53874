package field_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	tokenEvent = `data: {"choices":[{"index":0,"delta":{"content":"word"}}]}` + "\n\n"
	doneEvent  = "data: [DONE]\n\n"
	comment    = ": keep-alive\n\n"
)

// call is a request in an engine's hands, with the steps that its behaviours are made of.
type call struct {
	*visit
	w      http.ResponseWriter
	r      *http.Request
	socket net.Conn
	stream bool
}

// head sends a stream's 200 before any work, as vLLM does.
func (c *call) head() {
	if c.stream {
		c.send("")
	}
}

func (c *call) send(chunk string) {
	c.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	_, err := io.WriteString(c.w, chunk)
	if err != nil || http.NewResponseController(c.w).Flush() != nil {
		c.hangUp()
	}
}

func (c *call) token() {
	if c.engine.tokens.Add(1); c.stream {
		c.send(tokenEvent)
	}
}

func (c *call) finish() { c.finishCounting(1 + c.size/bytesPerToken) }

func (c *call) finishCounting(promptTokens int) {
	usage := fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":1}}`, promptTokens)
	if c.stream {
		c.send("data: " + usage + "\n\n" + doneEvent)
	} else {
		c.reply(http.StatusOK, usage)
	}
}

// answer is what a well engine does.
func (c *call) answer() {
	c.head()
	c.token()
	c.finish()
}

func (c *call) reply(status int, body string) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	fmt.Fprint(c.w, body)
}

func engineError(status int) string {
	return fmt.Sprintf(`{"error":{"message":"the engine's own words","type":"EngineError","param":null,"code":%d}}`, status)
}

func (c *call) refuse(status int) { c.reply(status, engineError(status)) }

// failWithin reports an error inside a 200 stream.
func (c *call) failWithin(status int) {
	c.head()
	c.send("data: " + engineError(status) + "\n\n" + doneEvent)
}

// drop closes the connection, or the HTTP/2 stream, wherever the answer has got to.
func (c *call) drop() { panic(http.ErrAbortHandler) }

// reset ends the connection with a TCP reset.
func (c *call) reset() {
	_ = c.socket.(*net.TCPConn).SetLinger(0) // it may have closed already
	c.socket.Close()
	c.drop()
}

func (c *call) hangUp() {
	c.hungUp.Store(true)
	c.drop()
}

// waitFor ends the call if the gateway hangs up first, as do work and hang.
func (c *call) waitFor(done <-chan struct{}) {
	select {
	case <-done:
	case <-c.r.Context().Done():
		c.hangUp()
	}
}

func (c *call) work(d time.Duration) {
	done := make(chan struct{})
	defer time.AfterFunc(d, func() { close(done) }).Stop()
	c.waitFor(done)
}

func (c *call) hang() { c.waitFor(nil) }

// prefillingUntil gives no output before the gate opens.
func prefillingUntil(g gate) habit {
	return doing(func(c *call) {
		c.head()
		c.waitFor(g.opened)
		c.answer()
	})
}

// generatingUntil keeps streams going until the gate opens, and answers the rest at once.
func generatingUntil(g gate) habit {
	return doing(func(c *call) {
		for c.head(); c.stream && !closed(g.opened); c.work(250 * time.Millisecond) {
			c.token()
		}
		c.answer()
	})
}

func refusing(status int) func(*call) { return func(c *call) { c.refuse(status) } }

func neverProducing(c *call) {
	c.head()
	c.hang()
}
