package gateway

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxIDSearchBytes is how far into a stored response its id is looked for.
const maxIDSearchBytes = 1 << 20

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
	// A refusal is relayed as it comes, unless the client has another attempt's head, or another leg may refuse too.
	kept := a.outcome == router.Refused && (a.reply.sent || a.prefill != nil)
	if a.outcome == router.Busy || a.outcome == router.Failed || a.status == http.StatusNotFound || f.failsWithin || kept {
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

func setRank(h http.Header, rank string) {
	if delete(h, headerEngineRank); rank != "" {
		h[headerEngineRank] = []string{rank}
	}
}

// label returns the headers that tell the client how its request was routed.
func (a *attempt) label() label {
	l, computing := label{id: a.id, replica: a.lease.Replica.ID, rank: rankOf(a.lease), policy: a.story.Policy}, a.lease
	if p := a.lease.Prefill; p != nil && (a.prefill == nil || !a.prefill.unused) {
		l.prefillReplica, l.prefillRank, computing = p.Replica.ID, rankOf(p), p
	}
	if keys := a.call.Keys; keys.Exact {
		l.promptTokens, l.cachedTokens = strconv.Itoa(keys.Tokens), strconv.Itoa(computing.CachedTokens)
	}
	if a.tenant != nil && a.tenant.IsolateCache {
		l.cachedTokens = "" // it would show how fast the others evict
	}
	return l
}

func rankOf(lease *router.Lease) string {
	if lease.Rank < 0 {
		return ""
	}
	return strconv.Itoa(lease.Rank)
}

// begin marks the answer's first bytes. From here on the request stays where it is, so its body and keys can go.
func (a *attempt) begin(f *flow) {
	a.begun = true
	if a.outcome == router.Succeeded && a.digest != (kv.Hash{}) {
		a.suspects.answered(a.digest)
	}
	a.out = upstream.Request{}
	a.letGo()
	if a.reply.kind == openai.Responses && f.events && openai.HasPreamble(f.pending) {
		a.preamble = new(openai.Preamble)
	} else {
		a.firstToken()
		f.outputs.Add(1)
	}
}

func (a *attempt) letGo() {
	if a.lent = a.prefill != nil && !a.prefill.over.Load(); !a.lent {
		a.call.Release()
	}
}

// firstToken marks the engine's first output, after which the answer takes as long as it takes.
func (a *attempt) firstToken() {
	a.preamble = nil
	if a.stopWatch(); a.prefill != nil {
		a.prefill.decide(byDecode)
	}
	if a.deadline != nil {
		a.deadline.Stop()
	}
	if a.outcome == router.Succeeded {
		a.story.FirstOutput = time.Now()
		a.dispatcher.FirstToken(a.lease)
	}
}

// observe sees each chunk before the client does, and reports whether it is output.
func (a *attempt) observe(chunk []byte, data, events bool) bool {
	if a.lent {
		a.letGo()
	}
	if a.outcome != router.Succeeded || !a.computes || !data {
		return data
	}
	if a.wantID {
		a.opening = append(a.opening, chunk...)
		id, found := openai.ResponseID(a.opening, events)
		if found {
			a.intake.Owners.remember(id, a.lease.Replica, a.story.Tenant)
		}
		if found || len(a.opening) > maxIDSearchBytes {
			a.wantID, a.opening = false, nil
		}
	}
	if a.preamble != nil {
		if !a.preamble.Over(chunk) {
			return false
		}
		a.firstToken()
	}
	a.member.Traffic.NoteOutput()
	if a.usage.Read(&a.story.Usage, chunk); events {
		a.story.Events += bytes.Count(chunk, []byte("data:"))
		a.noteGap()
	}
	return true
}

func (a *attempt) noteGap() {
	if a.story.OnGap == nil {
		return
	}
	now := time.Now()
	if !a.lastOutput.IsZero() {
		a.story.OnGap.Observe(now.Sub(a.lastOutput).Seconds())
	}
	a.lastOutput = now
}
