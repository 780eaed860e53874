package gateway

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// headHold is how long a stream's head is kept back for want of an event: half of the minute after which load
	// balancers commonly drop a silent connection.
	headHold = 30 * time.Second
	// maxHeldBytes is how many bytes of comments may wait with it.
	maxHeldBytes = 64 << 10
)

var errNoEvent = errors.New("its stream ended without an event")

// label is what we add to an engine's head. The token counts are empty unless they are true counts.
type label struct{ id, replica, policy, promptTokens, cachedTokens string }

// reply is an engine's response on its way to the client. Engines send a stream's head before they have done any
// work, so it is held back until the first event: until then the request can still move to another replica.
type reply struct {
	w      http.ResponseWriter
	resp   *http.Response
	label  label
	events bool // the body is server-sent events that we can read
	first  openai.FirstEvent
	timer  *time.Timer // sends the head after all, lest the client or a proxy give up on a silent connection

	// mu guards w and the fields below for as long as the timer may run. After stopHolding only the relay has them.
	mu      sync.Mutex
	holding bool
	held    []byte
	sent    bool // the head is out
	begun   bool // and so is some output
}

func newReply(w http.ResponseWriter, resp *http.Response, l label) *reply {
	r := &reply{w: w, resp: resp, label: l}
	r.events = resp.StatusCode == http.StatusOK && resp.Header.Get("Content-Encoding") == "" &&
		strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	if r.events {
		r.holding = true
		r.timer = time.AfterFunc(headHold, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.holding {
				_ = r.sendHeld() // a client that has gone ends the request's context
			}
		})
	}
	return r
}

// hold takes the body's next bytes until its first output has come. Then it reports begun, and returns what is now
// to be written.
func (r *reply) hold(chunk []byte, ended bool) (due []byte, begun bool, err error) {
	if !r.events {
		return chunk, len(chunk) > 0 || ended, nil
	}
	if r.first.Scan(chunk) {
		if r.stopHolding(); len(r.held) > 0 {
			chunk, r.held = append(r.held, chunk...), nil
		}
		return chunk, true, nil
	}
	if ended {
		return nil, false, errNoEvent
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held = append(r.held, chunk...); (r.sent || len(r.held) > maxHeldBytes) && r.sendHeld() != nil {
		return nil, false, errClientGone
	}
	return nil, false, nil
}

func (r *reply) stopHolding() {
	if r.timer != nil {
		r.timer.Stop()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.holding = false
	}
}

func (r *reply) sendHeld() error {
	held := r.held
	r.held = held[:0]
	return r.send(held, false)
}

// write passes on output.
func (r *reply) write(chunk []byte, ended bool) error {
	r.begun = true
	return r.send(chunk, ended)
}

func (r *reply) send(chunk []byte, ended bool) error {
	if !r.sent {
		r.sendHead()
	}
	if _, err := r.w.Write(chunk); err != nil || ended { // net/http sends the last bytes together with the end
		return err
	}
	return http.NewResponseController(r.w).Flush()
}

func (r *reply) sendHead() {
	h := r.w.Header()
	h["Content-Type"] = nil // or net/http would guess one where the engine sent none
	copyEndToEnd(h, r.resp.Header)
	values := []string{r.label.id, r.label.replica, r.label.policy, r.label.promptTokens, r.label.cachedTokens}
	for i, name := range [...]string{headerRequestID, headerReplica, headerPolicy, headerPromptTokens, headerCachedTokens} {
		if values[i] == "" {
			delete(h, name)
		} else {
			h[name] = values[i : i+1 : i+1]
		}
	}
	r.w.WriteHeader(r.resp.StatusCode)
	r.sent = true
}

// abort cuts the client's connection, or its HTTP/2 stream, and does not return. A stream that has had no event yet
// is first told why, as engines would tell it.
func (r *reply) abort(reason *openai.Error) {
	if !r.begun {
		_ = r.send(append(reason.AppendJSON([]byte("\n\ndata: ")), "\n\n"...), false) // it is cut either way
	}
	panic(http.ErrAbortHandler)
}
