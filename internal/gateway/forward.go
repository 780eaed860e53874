package gateway

import (
	"context"
	"errors"
	"net/http"
	"syscall"
	"time"

	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxBackoff caps the pause between two attempts, which doubles from retry.backoff.
const maxBackoff = 5 * time.Second

var errNoFirstEvent = errors.New("no first event within server.request_timeout")

// exchange is one client request, over all of its attempts.
type exchange struct {
	*Gateway
	w    http.ResponseWriter
	id   string
	call *Call
	out  upstream.Request
	// deadline ends the request's context unless a first event comes in time. It is nil unless the request is
	// streamed: a whole answer shows no progress, so waiting for it cannot be told from generating it.
	deadline *time.Timer
}

func (g *Gateway) infer(w http.ResponseWriter, r *http.Request, kind openai.Kind, id string) {
	arrived := time.Now()
	call := g.intake.Read(w, r, kind)
	if call == nil {
		return
	}
	defer call.Release()
	if g.config.Logging.LogPrompts {
		g.log.Info("request body", "request_id", id, "body", string(call.Request.Body))
	}
	x := &exchange{Gateway: g, w: w, id: id, call: call}
	x.out = upstream.Request{Path: kind.Path(), Header: engineHeader(r.Header, id), Body: call.Request.WithModel(call.Model.Name)}
	if r.URL.RawQuery != "" {
		x.out.Path += "?" + r.URL.RawQuery
	}
	ctx := r.Context()
	if call.Request.Stream {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		x.deadline = time.AfterFunc(g.config.Server.RequestTimeout-time.Since(arrived), func() { cancel(errNoFirstEvent) })
		defer x.deadline.Stop()
	}
	if refusal := x.forward(ctx); refusal != nil {
		Refuse(w, refusal)
	}
}

// forward makes attempts until one of them has answered the client, and otherwise returns why none could.
func (x *exchange) forward(ctx context.Context) *openai.Error {
	backoff := x.config.Retry.Backoff
	for n := 1; ; n++ {
		lease, err := x.dispatcher.Acquire(ctx, &x.call.Route)
		if err != nil {
			return x.refusal(ctx, http.StatusServiceUnavailable, err)
		}
		last := n >= x.config.Retry.MaxAttempts
		err = x.attempt(ctx, lease, last)
		switch {
		case err == nil:
			return nil
		case last && errors.Is(err, syscall.ECONNREFUSED):
			return x.refusal(ctx, http.StatusServiceUnavailable, err)
		case last || !pause(ctx, backoff):
			return x.refusal(ctx, http.StatusBadGateway, err)
		}
		x.call.Route.Tried = append(x.call.Route.Tried, lease.Replica)
		backoff = min(2*backoff, maxBackoff)
	}
}

// refusal words a failure for the client. If the request's own context has ended, that is the true cause.
func (x *exchange) refusal(ctx context.Context, status int, err error) *openai.Error {
	if errors.Is(context.Cause(ctx), errNoFirstEvent) {
		return openai.Errorf(http.StatusGatewayTimeout,
			"No engine began to answer within server.request_timeout, %v.", x.config.Server.RequestTimeout)
	}
	return openai.Errorf(status, "The model `%s` cannot be served now: %v.", x.call.Model.Name, err)
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
