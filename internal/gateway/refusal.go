package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Allow reports whether the request uses one of the methods, and refuses it if not.
func Allow(w http.ResponseWriter, r *http.Request, methods ...string) bool {
	refusal := checkMethod(w, r, methods...)
	if refusal != nil {
		Refuse(w, refusal)
	}
	return refusal == nil
}

func checkMethod(w http.ResponseWriter, r *http.Request, methods ...string) *openai.Error {
	if slices.Contains(methods, r.Method) {
		return nil
	}
	w.Header().Set("Allow", strings.Join(methods, ", "))
	return openai.Errorf(http.StatusMethodNotAllowed, "%s takes %s, not %.20s.", r.URL.Path, strings.Join(methods, " or "), r.Method)
}

// Refuse answers with an error of our own, in OpenAI's shape.
func Refuse(w http.ResponseWriter, refusal *openai.Error) { refuse(w, openai.Chat, refusal) }

// refuse answers with an error of our own, in the shape that callers of the given kind expect.
func refuse(w http.ResponseWriter, kind openai.Kind, refusal *openai.Error) {
	if refusal.Status == http.StatusServiceUnavailable && w.Header()["Retry-After"] == nil {
		w.Header().Set("Retry-After", "1")
	}
	openai.WriteJSON(w, refusal.Status, refusal.AppendFor(nil, kind))
}

// RefuseCaller answers with an error of our own, in the shape that the request's route or its SDK calls for.
func RefuseCaller(w http.ResponseWriter, r *http.Request, refusal *openai.Error) {
	refuse(w, dialect(r), refusal)
}

func dialect(r *http.Request) openai.Kind {
	if strings.HasPrefix(r.URL.Path+"/", openai.Messages.Path()+"/") || r.Header.Get("Anthropic-Version") != "" {
		return openai.Messages
	}
	return openai.Chat
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	kind := dialect(r)
	refuse(w, kind, openai.Errorf(http.StatusNotFound, "There is no route %.200s. This gateway serves the engines' inference "+
		"routes, such as %s, and /v1/models, /health and /ready.", r.URL.Path, kind.Path()))
}

// giveUp tells the client of a failure: in the engine's own words if it had any.
func (x *exchange) giveUp(ctx context.Context, f *failure) {
	status := statusOf(f.err)
	if f.unrouted {
		status = http.StatusServiceUnavailable
	}
	refusal := x.refusal(ctx, "The model `"+x.call.Model.Name+"`", status, f.err)
	if f.outcome == router.Failed || errors.Is(f.err, errLethal) {
		x.log.Warn("request failed", "request_id", x.id, "error", f.err)
	}
	switch {
	case f.answer != nil && ctx.Err() == nil && (f.answer.events || !x.reply.sent):
		x.reply.replay(f.answer)
	case f.answer != nil && ctx.Err() == nil: // only an event can follow a stream's head
		x.reply.abort(f.answer.quoted())
	case x.reply.sent:
		x.reply.abort(refusal)
	default:
		if shed, ok := errors.AsType[*router.Shed](f.err); ok {
			retryAfter(x.reply.w.Header(), shed.RetryAfter)
		}
		x.refuse(refusal, f.err)
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return http.StatusServiceUnavailable
	case errors.Is(err, upstream.ErrAbandoned), errors.Is(err, errIdle):
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}

// refusal words a failure for the client. If the request's own context has ended, that is the true cause.
func (g *Gateway) refusal(ctx context.Context, what string, status int, err error) *openai.Error {
	switch {
	case errors.Is(context.Cause(ctx), errNoFirstEvent):
		return openai.Errorf(http.StatusGatewayTimeout,
			"No engine began to answer within server.request_timeout, %v.", g.limits.RequestTimeout)
	case errors.Is(err, errLethal):
		return openai.Errorf(http.StatusUnprocessableEntity, "%d engines in a row died while they had this very request, so it "+
			"is not sent to another. It is refused for %v; the engines' logs may say what is wrong with it.", lethalDeaths, suspectFor)
	case errors.Is(err, errTooManyRooms):
		return openai.Errorf(http.StatusBadRequest, "The batch is too large: %v.", errTooManyRooms).About("prompt")
	case errors.Is(err, router.ErrOwnerLeft):
		status = http.StatusNotFound
	}
	return openai.Errorf(status, "%s cannot be served now: %v.", what, err)
}

// refuse answers with an error of our own.
func (x *exchange) refuse(refusal *openai.Error, cause error) {
	x.story.Reason, x.reply.status = reasonOf(refusal.Status, cause), refusal.Status
	refuse(x.reply.w, x.reply.kind, refusal)
}

func reasonOf(status int, cause error) telemetry.Reason {
	switch {
	case status == http.StatusGatewayTimeout:
		return telemetry.UpstreamTimeout
	case status == http.StatusNotFound:
		return telemetry.NotFound
	case errors.Is(cause, errLethal):
		return telemetry.Lethal
	case errors.Is(cause, router.ErrNoReplica), errors.Is(cause, router.ErrOwnerDown):
		return telemetry.NoReplica
	case errors.Is(cause, router.ErrFleetFull), errors.Is(cause, router.ErrOwnerFull):
		return telemetry.FleetFull
	case errors.Is(cause, router.ErrQueueFull):
		return telemetry.QueueFull
	case errors.Is(cause, router.ErrObjective):
		return telemetry.Shed
	case cause != nil && !errors.Is(cause, errTooManyRooms):
		return telemetry.UpstreamFailed
	case status == http.StatusRequestEntityTooLarge:
		return telemetry.TooLarge
	case status == http.StatusUnauthorized:
		return telemetry.Unauthorized
	case status == http.StatusForbidden:
		return telemetry.Forbidden
	case status == http.StatusTooManyRequests:
		return telemetry.RateLimited
	case status == http.StatusRequestTimeout:
		return telemetry.UploadTimeout
	case status == http.StatusServiceUnavailable:
		return telemetry.Unavailable
	}
	return telemetry.BadRequest
}
