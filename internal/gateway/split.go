package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/telemetry"
)

// runSplit is run for a lease with two legs. The prefill leg has ended when it returns.
func (a *attempt) runSplit(ctx context.Context) (*answer, error) {
	a.prefill = a.newPrefill()
	if a.call.Route.Split == router.SplitAlways {
		return a.runBootstrapped(ctx)
	}
	return a.runPulled(ctx)
}

// weighSplit amends weigh for the failures that say little about which leg is at fault: an engine answers 500 when a
// transfer fails, and SGLang's legs fall silent together. The retry avoids both replicas where it can.
func (a *attempt) weighSplit(f *failure) {
	together := a.call.Route.Split == router.SplitAlways
	transferFailed := f.status == http.StatusInternalServerError && (together || f != a.prefill.failure)
	if transferFailed || together && errors.Is(f.err, upstream.ErrAbandoned) {
		f.retry, f.elsewhere = true, false
		f.accomplice = a.lease.Prefill.Replica
		if f == a.prefill.failure {
			f.accomplice = a.lease.Replica
		}
	}
}

// tellSplit adds the prefill leg to the story of an attempt that has ended.
func (a *attempt) tellSplit(told *telemetry.Attempt) {
	p := a.prefill
	leg := &telemetry.Attempt{
		Replica: p.lease.Replica, Rank: p.lease.Rank, Asked: told.Asked, Leased: told.Leased, Ended: p.ended,
		CachedTokens: p.lease.CachedTokens, Outcome: p.outcome, Status: p.status,
	}
	if told.Prefill = leg; p.failure != nil {
		leg.Err = p.failure.err
	}
	if p.unused {
		told.CachedTokens = a.lease.CachedTokens // the decode replica computed the prompt after all
	}
	// Older vLLM decode engines count what they were sent as cached.
	if usage := &a.story.Usage; p.usage.HasCached && !p.unused && usage.PromptTokens > 0 {
		usage.CachedTokens, usage.HasCached = p.usage.CachedTokens, true
	}
	switch answered := !a.story.FirstOutput.IsZero(); {
	case p.atFault():
		told.Split = telemetry.PrefillFailed
	case p.unused:
		told.Split = telemetry.NoTransfer
	case answered:
		// Its own answer may have been on its way still, but its work has arrived.
		told.Split, leg.Outcome, leg.Err = telemetry.SplitAnswered, router.Succeeded, nil
	case a.outcome == router.Cancelled:
		told.Split = telemetry.SplitDropped
	default:
		told.Split = telemetry.DecodeFailed
	}
}
