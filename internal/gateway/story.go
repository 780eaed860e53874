package gateway

import (
	"cmp"
	"errors"
	"time"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
)

// Observe adds an observer, before any request is served.
func (g *Gateway) Observe(o telemetry.Observer) { g.observers = append(g.observers, o) }

// keyed adds to the story what reading the request has shown.
func (x *exchange) keyed() {
	s, call := &x.story, x.call
	s.Model, s.Policy, s.Stream, s.Session = call.Model, call.Route.Arm.Policy(), call.stream, call.Route.Session
	s.Keying, s.PromptTokens, s.Untokenized = call.keying, call.Keys.Tokens, call.Keys.Untokenized
}

// decided adds an attempt to the story, and tells the observers.
func (x *exchange) decided(lease *router.Lease, offer *router.Offer, asked time.Time) {
	x.story.Attempts = append(x.story.Attempts, telemetry.Attempt{
		Replica: lease.Replica, Rank: lease.Rank, Asked: asked, Leased: time.Now(), Waited: offer.Waited,
		CachedTokens: cmp.Or(lease.Prefill, lease).CachedTokens,
	})
	x.decision = telemetry.Decision{Request: &x.story, Offer: offer, Prompt: x.call.Route.Prompt, Splits: lease.Prefill != nil, Upstream: x.out.Header}
	for _, o := range x.observers {
		o.Decided(&x.decision)
	}
	x.decision = telemetry.Decision{}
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
