package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

var offers = sync.Pool{New: func() any { return new(router.Offer) }}

// Observe adds an observer, before any request is served.
func (g *Gateway) Observe(o telemetry.Observer) { g.observers = append(g.observers, o) }

// keyed adds to the story what reading the request has shown.
func (x *exchange) keyed() {
	s, call := &x.story, x.call
	s.Model, s.Policy, s.Stream, s.Session = call.Model, call.Route.Arm.Policy(), call.stream, call.Route.Session
	s.Keying, s.PromptTokens, s.Untokenized = call.keying, call.Keys.Tokens, call.Keys.Untokenized
}

// lease asks the router for the next attempt, and tells the observers what came of it.
func (x *exchange) lease(ctx context.Context) (*router.Lease, error) {
	route, offer := &x.call.Route, offers.Get().(*router.Offer)
	route.Offer = offer
	defer func() {
		route.Offer, offer.View.Prompt = nil, nil
		offers.Put(offer)
	}()
	asked := time.Now()
	route.Terms.Elapsed = asked.Sub(x.call.read)
	lease, err := x.dispatcher.Acquire(ctx, route)
	if err != nil {
		return nil, err
	}
	x.story.Attempts = append(x.story.Attempts, telemetry.Attempt{
		Replica: lease.Replica, Rank: lease.Rank, Asked: asked, Leased: time.Now(), Waited: offer.Waited, CachedTokens: lease.CachedTokens,
	})
	x.decision = telemetry.Decision{Request: &x.story, Offer: offer, Prompt: route.Prompt, Upstream: x.out.Header}
	for _, o := range x.observers {
		o.Decided(&x.decision)
	}
	x.decision = telemetry.Decision{}
	return lease, nil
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

// finished tells the observers how the request ended.
func (x *exchange) finished() {
	s := &x.story
	s.Ended, s.Status = time.Now(), x.reply.status
	// A client that leaves once it has its whole answer has cancelled nothing.
	left := s.HTTP.Context().Err() != nil && !x.reply.whole && (s.Reason != telemetry.UploadTimeout)
	if n := len(s.Attempts); left || n > 0 && errors.Is(s.Attempts[n-1].Err, errClientGone) {
		s.Ending, s.Reason = telemetry.Cancelled, ""
	} else if x.reply.aborted {
		s.Ending = telemetry.Aborted
	}
	x.settle()
	for _, o := range x.observers {
		o.Finished(s)
	}
}
