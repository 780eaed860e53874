package gateway

import (
	"net/http"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// head is how an engine's response starts.
type head struct {
	status int
	header http.Header
	label  label
	events bool // the body is server-sent events that we can read
}

// answer is an engine's error, kept for the client in case no other attempt does better.
type answer struct {
	head
	meaning int // its status, or that of the error in its stream
	body    []byte
	broken  bool
}

// quoted is the error for a client that can no longer be sent it as it came.
func (a *answer) quoted() *openai.Error {
	return openai.Errorf(a.meaning, "Replica %s answered: %.2000s", a.label.replica, a.body)
}

// reply is what the client has been sent, over all attempts.
type reply struct {
	w    http.ResponseWriter
	kind openai.Kind

	sent     bool // a head is out
	events   bool // and it was a stream's
	midEvent bool

	status         int
	whole, aborted bool
}

// send passes on some of a body, after h if no head is out yet.
func (r *reply) send(h *head, chunk []byte, ended bool) error {
	if !r.sent {
		r.sendHead(h)
	}
	if _, err := r.w.Write(chunk); err != nil || ended { // net/http sends the last bytes together with the end
		r.whole = err == nil
		return err
	}
	return http.NewResponseController(r.w).Flush()
}

func (r *reply) sendHead(from *head) {
	h := r.w.Header()
	h["Content-Type"] = nil // or net/http would guess one where the engine sent none
	copyEndToEnd(h, from.header)
	from.label.stamp(h)
	r.w.WriteHeader(from.status)
	r.sent, r.events, r.status = true, from.events, from.status
}

// replay sends an engine's error as it came. It does not return if that was broken off.
func (r *reply) replay(a *answer) {
	if _ = r.send(&a.head, a.body, !a.broken); a.broken { // a client that has left needs no answer
		r.abort(nil)
	}
}

// abort cuts the client's connection, or its HTTP/2 stream, and does not return. A stream that is between two events is
// first told the reason, if there is one, as engines would tell it.
func (r *reply) abort(reason *openai.Error) {
	if reason != nil && r.events && !r.midEvent {
		_ = r.send(nil, reason.AppendEvent([]byte("\n"), r.kind), false) // it is cut either way
	}
	r.aborted = true
	panic(http.ErrAbortHandler)
}
