package gateway

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// attempt is one try of a request on one replica.
type attempt struct {
	*exchange
	lease     *router.Lease
	member    *roster.Member
	prefill   *prefill // nil unless the attempt is split
	cancel    context.CancelCauseFunc
	stopWatch func() bool // of the engine being abandoned

	status     int // of the answer, or of the error that its stream opens with; 0 until that is known
	outcome    router.Outcome
	begun      bool // output has come, so the request stays where it is
	lent       bool // and its body could go, but that the prefill leg may still be sending it
	computes   bool
	preamble   *openai.Preamble // until a Responses stream is past it
	wantID     bool
	opening    []byte // as much of the answer as has been searched for its id
	witness    prompt.Witness
	usage      openai.UsageReader
	err        error
	lastOutput time.Time
}

// attempt uses up a lease. It returns nil if the client has been answered. An answer that breaks after it began is never
// replayed: it aborts the client's connection, so that it looks broken.
func (x *exchange) attempt(request context.Context, lease *router.Lease) *failure {
	ctx, cancel := context.WithCancelCause(request)
	defer cancel(nil)
	a := &attempt{
		exchange: x, lease: lease, member: x.roster.Member(lease.Replica), cancel: cancel,
		computes: !x.call.Route.Trivial, wantID: x.call.stored, witness: x.call.Keys.Witness(),
	}
	a.stopWatch = a.member.Traffic.OnAbandon(cancel)
	defer a.finish() // in case of a panic

	began := time.Now()
	var held *answer
	var err error
	if lease.Prefill == nil {
		held, err = a.run(ctx, x.call.out)
	} else {
		held, err = a.runSplit(ctx)
	}
	if err == nil {
		return nil
	}
	f := a.blame(ctx, held, err)
	a.err = f.err
	x.log.Debug("attempt ended", "request_id", x.id, "error", f.err)
	if f.repeated = a.finish().Repeated || f.repeated; a.begun {
		a.breakOff(request, f)
	} else if request.Err() == nil {
		a.weigh(request, f, began)
	}
	return f
}

// finish ends the lease. Later calls do nothing.
func (a *attempt) finish() (ending router.Ending) {
	if a.stopWatch == nil {
		return ending
	}
	a.stopWatch()
	a.stopWatch = nil
	told, usage := &a.story.Attempts[len(a.story.Attempts)-1], a.story.Usage
	told.Ended, told.Outcome, told.Status, told.Err = time.Now(), a.outcome, a.status, a.err
	seen := fleet.Usage{PromptTokens: usage.PromptTokens, CachedTokens: usage.CachedTokens, HasCached: usage.HasCached, OutputTokens: usage.OutputTokens}
	if seen.OutputTokens == 0 {
		seen.OutputTokens = a.story.StreamedTokens()
	}
	if a.prefill != nil {
		a.tellSplit(told)
		seen.CachedTokens, seen.HasCached = 0, false // the hit that a decode engine reports is not its own
	} else if a.call.Model.Roles.Divided() && a.reply.kind.Generates() {
		told.Split = telemetry.SplitSkipped
	}
	ending = endLease(a.dispatcher, a.lease, a.member, a.outcome, seen)
	if usage.PromptTokens > 0 {
		if news := a.call.Model.Keyer.Check(a.witness, usage.PromptTokens); news != "" {
			a.log.Warn(news, "model", a.call.Model.Name)
		}
	}
	return ending
}

func endLease(d *dispatch.Dispatcher, lease *router.Lease, m *roster.Member, outcome router.Outcome, usage fleet.Usage) router.Ending {
	ending := d.Done(lease, outcome, usage)
	if ending.Ejection > 0 {
		m.Log.Warn("replica ejected after failing requests in a row", "for", ending.Ejection)
	}
	return ending
}

// run sends the request and relays the answer, unless that is an error which another attempt might better. Such an
// error is returned whole.
func (a *attempt) run(ctx context.Context, body [][]byte) (*answer, error) {
	l := a.label()
	setRank(a.out.Header, l.rank)
	a.out.Body = body
	resp, err := a.member.Traffic.Do(ctx, &a.out)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	f := newFlow(resp, l, &a.reply)
	defer f.close()
	if a.status, err = f.open(); err != nil {
		return nil, err
	}
	a.outcome = outcomeOfStatus(a.status)
	if f.failsWithin || a.holdsBack() {
		if held := f.collect(a.cancel); held != nil {
			a.status = held.meaning
			a.outcome = outcomeOfStatus(a.status)
			return held, fmt.Errorf("it answered %d", a.status)
		} else if f.failsWithin {
			a.outcome = router.Refused
		}
	}
	if a.reply.sent && !f.events {
		return nil, fmt.Errorf("it answered %d, and no stream", a.status) // the client has another attempt's head
	}
	a.begin(f)
	return nil, f.relay(a.limits, a.cancel, func(chunk []byte, data bool) bool { return a.observe(chunk, data, f.events) })
}

// holdsBack reports whether the answer's status is one to keep from the client while another attempt is considered.
func (a *attempt) holdsBack() bool {
	if a.outcome == router.Refused {
		// A refusal is relayed as it comes, unless the replica may have lost the model, the client has another attempt's
		// head, or another leg may refuse too.
		return a.status == http.StatusNotFound || a.reply.sent || a.prefill != nil
	}
	return a.outcome == router.Busy || a.outcome == router.Failed
}
