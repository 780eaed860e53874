package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"syscall"

	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// A buffer is held for as long as a stream lasts, so it is small.
var relayBuffers = sync.Pool{New: func() any { return new([8 << 10]byte) }}

var errClientGone = errors.New("the client has gone")

// attempt is one try of a request on one replica.
type attempt struct {
	*exchange
	lease     *router.Lease
	engine    *upstream.Client
	stopWatch func() bool // of the engine being abandoned
	outcome   router.Outcome
	textBytes int // not 0 while the engine's token count is wanted
}

// attempt uses up a lease. It returns nil if the client has been answered, and otherwise has sent the client nothing.
// An answer that breaks after it began is never replayed: it aborts the client's connection, so that it looks broken.
func (x *exchange) attempt(request context.Context, lease *router.Lease, last bool) error {
	ctx, cancel := context.WithCancelCause(request)
	defer cancel(nil)
	a := &attempt{exchange: x, lease: lease, engine: x.engines[lease.Replica], textBytes: x.call.Keys.TextBytes}
	a.stopWatch = a.engine.OnAbandon(cancel)
	defer a.finish()

	reply, err := a.run(ctx, last)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	switch {
	case errors.Is(err, errBusy):
	case errors.Is(err, errClientGone), errors.Is(err, context.Canceled), errors.Is(err, errNoFirstEvent):
		a.outcome = router.Cancelled
	case errors.Is(err, syscall.ECONNREFUSED):
		a.outcome = router.Unreachable
	default:
		a.outcome = router.Failed
	}
	err = fmt.Errorf("replica %s failed: %w", lease.Replica.ID, err)
	begun := reply != nil && reply.sent
	if a.outcome == router.Failed && (last || begun) {
		x.log.Warn("request failed", "request_id", x.id, "error", err)
	} else {
		x.log.Debug("attempt ended", "request_id", x.id, "error", err)
	}
	if begun {
		reply.abort(x.refusal(request, http.StatusBadGateway, err))
	}
	return err
}

func (a *attempt) finish() {
	a.stopWatch()
	if ejection := a.dispatcher.Done(a.lease, a.outcome); ejection > 0 {
		a.log.Warn("replica ejected after failing requests in a row", "replica", a.lease.Replica.ID, "for", ejection)
	}
}

var errBusy = errors.New("it is overloaded")

// run sends the request and relays the answer, unless that is one that another attempt might better.
func (a *attempt) run(ctx context.Context, last bool) (*reply, error) {
	resp, err := a.engine.Post(ctx, &a.out)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch status := resp.StatusCode; {
	case status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests:
		// Backpressure is no fault, and asking the same engine again would only add to it.
		if a.outcome = router.Refused; !last && a.lease.Alternatives {
			return nil, errBusy
		}
	case (status == http.StatusBadGateway || status == http.StatusGatewayTimeout) && !last:
		return nil, fmt.Errorf("it answered %d", status)
	case status >= http.StatusInternalServerError:
		a.outcome = router.Failed
	case status >= http.StatusMultipleChoices:
		a.outcome = router.Refused
	}
	reply := newReply(a.w, resp, a.label())
	defer reply.stopHolding()
	return reply, a.relay(reply, resp.Body)
}

// label returns the headers that tell the client how its request was routed.
func (a *attempt) label() label {
	l := label{id: a.id, replica: a.lease.Replica.ID, policy: a.call.Model.Pool.Policy()}
	if keys := a.call.Keys; keys.Exact {
		l.promptTokens, l.cachedTokens = strconv.Itoa(keys.Tokens), strconv.Itoa(a.lease.CachedTokens)
	}
	return l
}

// relay copies the answer to the client as it arrives.
func (a *attempt) relay(reply *reply, body io.Reader) error {
	buffer := relayBuffers.Get().(*[8 << 10]byte)
	defer relayBuffers.Put(buffer)
	for begun := false; ; {
		n, readErr := body.Read(buffer[:])
		chunk, ended := buffer[:n], readErr == io.EOF
		if !begun {
			var err error
			if chunk, begun, err = reply.hold(chunk, ended); err != nil {
				return err
			} else if begun {
				a.begin(reply.events && openai.OpensWithError(chunk))
			}
		}
		if begun {
			a.observe(chunk)
			if reply.write(chunk, ended) != nil {
				return errClientGone
			}
		}
		if ended {
			return nil
		} else if readErr != nil {
			return fmt.Errorf("its answer broke off: %w", readErr)
		}
	}
}

// begin marks the engine's first output. From here on the request stays where it is and takes as long as it takes,
// so its body and keys can go.
func (a *attempt) begin(refused bool) {
	a.stopWatch()
	if a.deadline != nil {
		a.deadline.Stop()
	}
	if refused {
		a.outcome = router.Refused
	}
	if a.outcome == router.Succeeded {
		a.dispatcher.FirstToken(a.lease)
	}
	a.out = upstream.Request{}
	a.call.Release()
}

func (a *attempt) observe(chunk []byte) {
	if a.outcome != router.Succeeded {
		return
	}
	a.engine.NoteOutput()
	if a.textBytes > 0 {
		if tokens, ok := openai.PromptTokens(chunk); ok {
			a.call.Model.Keyer.Learn(a.textBytes, tokens)
			a.textBytes = 0
		}
	}
}
