package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// failure is an attempt that has sent the client no output.
type failure struct {
	err     error
	outcome router.Outcome
	answer  *answer // the engine's own error, if it gave one

	member     *roster.Member // the one at fault
	status     int
	repeated   bool           // it had failed just before
	accomplice *fleet.Replica // the other leg, if that may as well be the cause

	// Whether another attempt might do better, and the router's terms for it.
	retry, elsewhere, charged bool
	unrouted                  bool // there was no attempt, because the router refused one
}

// blame finds the cause of what run returned, and sets the lease's outcome by it.
func (a *attempt) blame(ctx context.Context, held *answer, err error) *failure {
	if a.prefill != nil && a.prefill.atFault() {
		a.outcome = router.Cancelled
		return a.prefill.failure
	}
	if held == nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		a.outcome = outcomeOfError(err)
	}
	return &failure{
		err: fmt.Errorf("replica %s failed: %w", a.lease.Replica.ID, err), outcome: a.outcome, answer: held, member: a.member, status: a.status,
	}
}

func outcomeOfStatus(status int) router.Outcome {
	switch {
	case status == http.StatusServiceUnavailable, status == http.StatusTooManyRequests:
		return router.Busy
	case status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return router.Failed
	case status >= http.StatusMultipleChoices:
		return router.Refused
	}
	return router.Succeeded
}

func outcomeOfError(err error) router.Outcome {
	switch {
	case errors.Is(err, errClientGone), errors.Is(err, context.Canceled), errors.Is(err, errNoFirstEvent):
		return router.Cancelled
	case errors.Is(err, syscall.ECONNREFUSED):
		return router.Unreachable
	case errors.Is(err, errTooManyRooms):
		return router.Refused
	}
	return router.Failed
}

// weigh decides whether the failure of an attempt that began at the given time calls for another.
func (a *attempt) weigh(ctx context.Context, f *failure, began time.Time) {
	switch status := f.status; {
	case f.outcome == router.Cancelled:
	case errors.Is(f.err, upstream.ErrUnsent):
		f.retry = true
	case errors.Is(f.err, upstream.ErrAbandoned):
		f.retry, f.elsewhere = true, true
	case f.outcome == router.Busy: // asking the same engine again would only add to its load
		f.retry, f.elsewhere, f.charged = true, true, true
	case f.outcome == router.Refused:
		f.elsewhere = true
		f.retry = status == http.StatusNotFound && a.call.Route.Only == nil && !f.member.StillServes(ctx, a.call.Model.Name)
	default:
		inquest := f.member.Inquire()
		a.suspects.failed(a.bodyDigest(), began, inquest)
		f.retry, f.charged = true, true
		if f.answer != nil && status != http.StatusBadGateway && status != http.StatusGatewayTimeout {
			// A 500 from an engine that is otherwise well is about the request, and the client should see it.
			f.elsewhere = true
			f.retry = f.answer.events || f.repeated || died(ctx, inquest)
		}
	}
	if a.prefill != nil {
		a.weighSplit(f)
	}
}

// breakOff ends an answer that has begun and cannot be finished. It does not return.
func (a *attempt) breakOff(request context.Context, f *failure) {
	if f.outcome == router.Failed {
		a.log.Warn("request failed", "request_id", a.id, "error", f.err)
		f.member.Inquire()
	}
	// The engine's bytes are left as they are, unless it is we who end its stream.
	var reason *openai.Error
	switch model := "The model `" + a.call.Model.Name + "`"; {
	case errors.Is(f.err, errIdle) || errors.Is(f.err, errNoFirstEvent) || errors.Is(f.err, upstream.ErrAbandoned):
		reason = a.refusal(request, model, http.StatusGatewayTimeout, f.err)
	case f.member != a.member && f.answer != nil:
		reason = f.answer.quoted()
	case f.member != a.member:
		reason = a.refusal(request, model, statusOf(f.err), f.err)
	}
	a.reply.abort(reason)
}
