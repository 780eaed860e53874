package gateway

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

// Limits on reading the rest of a body that was refused.
const (
	maxDiscardBytes = 1 << 30
	maxDiscardTime  = 10 * time.Second
)

// Bound gives every request body a time to arrive, and the end of every answer a time to be taken. It also sees out the
// bodies that next leaves unread. Many clients read no answer until they have sent everything, and would report a broken
// connection in place of a refusal.
func Bound(next http.Handler, limits config.Server) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// These calls fail only on a connection that is already lost. net/http lifts the deadlines afterwards.
		control := http.NewResponseController(w)
		defer func() { _ = control.SetWriteDeadline(time.Now().Add(limits.ClientWriteTimeout)) }()
		// An HTTP/2 client can announce an empty body and never end it.
		if r.ContentLength == 0 && r.ProtoMajor == 1 {
			next.ServeHTTP(w, r)
			return
		}
		deadline := time.Now().Add(limits.RequestTimeout)
		_ = control.SetReadDeadline(deadline)
		if next.ServeHTTP(w, r); w.Header()[headerPolicy] != nil {
			return // an engine answered, so the body was read
		}
		if time.Until(deadline) > maxDiscardTime {
			_ = control.SetReadDeadline(time.Now().Add(maxDiscardTime))
		}
		if r.Header.Get("Expect") != "" {
			return // reading would invite the upload
		}
		if r.ProtoMajor == 2 && w.Header()["Www-Authenticate"] != nil {
			return // a stranger is told at once, and only the stream is reset
		}
		// An HTTP/2 client that sees the answer stops sending without ending its body, so it gets it afterwards.
		if r.ProtoMajor == 1 {
			_ = control.EnableFullDuplex()
			_ = control.Flush()
		}
		// net/http closes a body that it has found finished, once an answer outgrows its buffer.
		_, err := io.CopyN(io.Discard, r.Body, maxDiscardBytes)
		if !errors.Is(err, io.EOF) && !errors.Is(err, http.ErrBodyReadAfterClose) && r.ProtoMajor == 1 {
			panic(http.ErrAbortHandler) // what is left of the body must not be read as a request
		}
	})
}
