package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxPrefillBytes bounds a prefill replica's answer, which has one token but may list every block and token of the prompt.
const maxPrefillBytes = 16 << 20

// errPrefillFailed is why a decode leg is cancelled.
var errPrefillFailed = errors.New("its prefill failed")

// Which leg has decided a split attempt.
const (
	undecided int32 = iota
	byPrefill       // it failed before the other had answered
	byDecode
)

// prefill is the leg of a split attempt that computes the prompt. It shares nothing with the attempt but the body's
// bytes, so it can run beside the other leg.
type prefill struct {
	dispatcher *dispatch.Dispatcher
	lease      *router.Lease
	member     *roster.Member
	label      label
	out        upstream.Request
	decided    atomic.Int32
	over       atomic.Bool // the body is no longer read

	// What came of it, once run has returned.
	ended   time.Time
	status  int
	outcome router.Outcome
	usage   openai.Usage
	failure *failure
	unused  bool // it offered no KV
}

func (a *attempt) newPrefill() *prefill {
	lease := a.lease.Prefill
	p := &prefill{dispatcher: a.dispatcher, lease: lease, member: a.roster.Member(lease.Replica), out: a.out, outcome: router.Cancelled, ended: time.Now()}
	p.label = a.label()
	p.label.replica, p.label.rank = p.label.prefillReplica, p.label.prefillRank
	p.out.Header = maps.Clone(a.out.Header)
	delete(p.out.Header, "Accept-Encoding")
	setRank(p.out.Header, p.label.rank)
	return p
}

// decide reports whether the given leg is, or already was, the first to decide the attempt.
func (p *prefill) decide(by int32) bool {
	return p.decided.CompareAndSwap(undecided, by) || p.decided.Load() == by
}

func (p *prefill) atFault() bool { return p.decided.Load() == byPrefill }

// run sends the leg, gives its whole answer to accept, and ends its lease. If ctx ends first, the lease is left to end
// with the other leg's.
func (p *prefill) run(attempt context.Context, accept func(body []byte) error) {
	ctx, cancel := context.WithCancelCause(attempt)
	defer cancel(nil)
	defer p.member.Traffic.OnAbandon(cancel)()
	held, err := p.ask(ctx, cancel, accept)
	p.over.Store(true)
	switch p.ended = time.Now(); {
	case err == nil:
		p.outcome = router.Succeeded
		p.member.Traffic.NoteOutput()
	case attempt.Err() != nil:
		return
	case p.status >= http.StatusMultipleChoices:
		p.outcome = outcomeOfStatus(p.status)
	default:
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		p.outcome = outcomeOfError(err)
	}
	usage := fleet.Usage{PromptTokens: p.usage.PromptTokens, CachedTokens: p.usage.CachedTokens, HasCached: p.usage.HasCached}
	ending := endLease(p.dispatcher, p.lease, p.member, p.outcome, usage)
	if err != nil {
		p.failure = &failure{
			err: fmt.Errorf("prefill replica %s failed: %w", p.lease.Replica.ID, err), outcome: p.outcome, answer: held,
			member: p.member, status: p.status, repeated: ending.Repeated,
		}
		p.decide(byPrefill)
	}
}

func (p *prefill) ask(ctx context.Context, cancel context.CancelCauseFunc, accept func([]byte) error) (*answer, error) {
	resp, err := p.member.Traffic.Do(ctx, &p.out)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	f := newFlow(resp, p.label, nil)
	defer f.close()
	if p.status = f.status; p.status >= http.StatusMultipleChoices {
		return f.collect(cancel), fmt.Errorf("it answered %d", p.status)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxPrefillBytes+1))
	if f.events {
		if status := failureWithin(body); status != 0 {
			p.status = status
			return &answer{head: f.head, meaning: status, body: body, broken: err != nil}, fmt.Errorf("it answered %d", status)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("its answer broke off: %w", err)
	case len(body) > maxPrefillBytes:
		return nil, fmt.Errorf("its answer is larger than the limit of %d bytes", maxPrefillBytes)
	case f.events && !f.scan.Scan(body):
		return nil, errNoEvent
	}
	p.usage.Update(body)
	return nil, accept(body)
}

// failureWithin returns the status of the first error among a stream's events, or 0 if there is none.
func failureWithin(stream []byte) int {
	for line := range bytes.Lines(stream) {
		if failed, _ := openai.OpensWithError(line); failed {
			return openai.ErrorStatus(line)
		} else if string(bytes.TrimSpace(line)) == "event: response.failed" {
			return http.StatusInternalServerError
		}
	}
	return 0
}
