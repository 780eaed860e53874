package gateway

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/tenant"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxBackoff caps the pause between two attempts, which doubles from retry.backoff.
const maxBackoff = 5 * time.Second

var (
	errNoFirstEvent = errors.New("no first event within server.request_timeout")
	errLethal       = errors.New("engines die of the request")
)

var offers = sync.Pool{New: func() any { return new(router.Offer) }}

// exchange is one client request, over all of its attempts.
type exchange struct {
	*Gateway
	id     string
	config *config.Config // the one that was in effect when its model was looked up
	tenant *tenant.Tenant // nil if there are none
	pass   tenant.Pass
	call   *Call
	out    upstream.Request
	reply  reply
	// deadline ends the request's context unless a first event comes in time. It is nil unless the request is
	// streamed: a whole answer shows no progress, so waiting for it cannot be told from generating it.
	deadline *time.Timer
	digest   kv.Hash        // of the body, once that has been needed
	releases sync.WaitGroup // of the blocks that failed attempts have left pinned

	story    telemetry.Request
	decision telemetry.Decision
}

// infer serves one inference request from its first byte to its last.
func (g *Gateway) infer(w http.ResponseWriter, r *http.Request, kind openai.Kind, id string) {
	arrived := time.Now()
	x := &exchange{Gateway: g, id: id, reply: reply{w: w, kind: kind}, story: telemetry.Request{ID: id, Kind: kind, HTTP: r, Arrived: arrived}}
	defer x.releases.Wait()
	defer x.finished()
	if refusal := x.admit(r); refusal != nil {
		x.refuse(refusal, nil)
		return
	}
	call, refusal := g.intake.Read(w, r, kind, id, x.tenant)
	if refusal != nil {
		x.refuse(refusal, nil)
		return
	}
	defer call.Release()
	x.call, x.config = call, call.Model.Config
	if x.keyed(); x.config.Logging.LogPrompts && kind != openai.Audio {
		g.log.Info("request body", "request_id", id, "body", string(call.body.bytes))
	}
	if refusal = x.reserve(); refusal != nil {
		x.refuse(refusal, nil)
		return
	}
	x.out = upstream.Request{Path: withQuery(r), Header: engineHeader(r.Header, id, x.tenant)}
	if call.stored {
		delete(x.out.Header, "Accept-Encoding") // we have to read the answer's id
	}
	ctx := r.Context()
	if call.stream {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		x.deadline = time.AfterFunc(g.limits.RequestTimeout-time.Since(arrived), func() { cancel(errNoFirstEvent) })
		defer x.deadline.Stop()
	}
	if f := x.forward(ctx); f != nil {
		x.giveUp(ctx, f)
	}
}

// forward makes attempts until one of them has answered the client, and otherwise returns why none could.
func (x *exchange) forward(ctx context.Context) (last *failure) {
	route, backoff := &x.call.Route, x.config.Retry.Backoff
	for n := 1; ; n++ {
		if x.isLethal(ctx) {
			return &failure{err: errLethal}
		}
		lease, err := x.lease(ctx)
		if err != nil {
			if last != nil && (last.answer != nil || errors.Is(err, router.ErrNoBudget)) {
				return last
			}
			return &failure{err: err, unrouted: true}
		}
		last = x.attempt(ctx, lease)
		// The jitter keeps the requests that an engine has failed together from returning together.
		if last == nil || !last.retry || n >= x.config.Retry.MaxAttempts || !pause(ctx, backoff+rand.N(backoff/2+1)) {
			return last
		}
		route.Tried, route.Elsewhere, route.Charged = append(route.Tried, last.member.Replica), last.elsewhere, last.charged
		if last.accomplice != nil {
			route.Tried = append(route.Tried, last.accomplice)
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// lease asks the router for the next attempt, and may wait in its queue.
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
	x.decided(lease, offer, asked)
	return lease, nil
}

// isLethal reports whether engines have died of this very body. It costs next to nothing while none has failed.
func (x *exchange) isLethal(ctx context.Context) (lethal bool) {
	if x.suspects.any(time.Now()) {
		x.out.Fresh, lethal = x.suspects.judge(ctx, x.bodyDigest())
	}
	return lethal
}

func (x *exchange) bodyDigest() kv.Hash {
	if x.digest == (kv.Hash{}) {
		x.digest = kv.Root(x.call.Model.Name).Next(x.call.body.bytes)
	}
	return x.digest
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
