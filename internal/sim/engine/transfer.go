package engine

import (
	"fmt"
	"math"
	"time"
)

// Transfer describes how a prompt's KV moves from the engine that computed it to the one that decodes. It concerns
// only requests with Hold or Remote set.
type Transfer struct {
	// The receiver pays Token for each token that it lacks, one request at a time, and then Fixed, which may overlap.
	Token time.Duration
	Fixed time.Duration
	// Lease is how long the sender holds a finished request's blocks. Zero means until they are released.
	Lease time.Duration
}

// DefaultTransfer has vLLM's lease, and the speed of a 200 Gb/s link for an 8B model, whose tokens have 128 KB of KV.
func DefaultTransfer() Transfer {
	return Transfer{Token: 5 * time.Microsecond, Fixed: 2 * time.Millisecond, Lease: 30 * time.Second}
}

func (t Transfer) validate() error {
	for _, term := range []struct {
		name         string
		value, limit time.Duration
	}{
		{"--transfer-token-us", t.Token, time.Minute},
		{"--transfer-fixed-ms", t.Fixed, 24 * time.Hour},
		{"kv_lease_duration", t.Lease, 24 * time.Hour},
	} {
		if term.value < 0 || term.value > term.limit {
			return fmt.Errorf("%s must be a time from 0 to %v", term.name, term.limit)
		}
	}
	return nil
}

// Remote says whether another engine computes a request's prompt.
type Remote uint8

const (
	// Local has the prompt computed here.
	Local Remote = iota
	// Pulled KV exists already, and starts to move as soon as there are blocks for it.
	Pulled
	// Awaited KV gets its blocks first, and starts to move when Supply is called.
	Awaited
)

// inbound is how far the KV of a Remote request has come.
type inbound uint8

const (
	unplaced inbound = iota
	placed           // it has blocks, and waits for Supply
	moving
	received
)

const never = time.Duration(math.MaxInt64)

// Transfers returns the Remote requests that the latest BeginStep gave blocks to, and those whose KV it found to have
// arrived, so that its sender may release it. The slices are valid until the next BeginStep.
func (e *Engine) Transfers() (allocated, arrived []*Request) { return e.allocated, e.arrived }

// Supply starts the transfer that an Awaited request has blocks for. For any other request it does nothing.
func (e *Engine) Supply(r *Request, now time.Duration) {
	if r.state != loading || r.inbound != placed {
		return
	}
	e.linkIdleAt = max(now, e.linkIdleAt) + time.Duration(r.progress.TransferredTokens)*e.config.Transfer.Token
	r.inbound, r.loadedAt = moving, e.linkIdleAt+e.config.Transfer.Fixed
}

// expectsKV is false again after a preemption: the sender has let go by then, so the prompt is computed here.
func (r *Request) expectsKV() bool { return r.Remote != Local && r.inbound == unplaced }

// startTransfer takes blocks for all of r's prompt, and sets it aside until they are filled.
func (e *Engine) startTransfer(r *Request, now time.Duration) {
	r.progress.TransferredTokens = r.PromptTokens - r.hit
	r.state, r.inbound, r.loadedAt, r.computed = loading, placed, never, r.PromptTokens
	e.allocate(r)
	// The last token is computed again for its logits, which costs what any token of a decode batch does.
	r.computed--
	r.hit, r.prefillTo = r.computed, r.computed
	e.loading, e.allocated = append(e.loading, r), append(e.allocated, r)
	if r.Remote == Pulled {
		e.Supply(r, now)
	}
}

// noteArrivals does not wait for a free seat in the batch, as the sender's blocks do not.
func (e *Engine) noteArrivals(now time.Duration) {
	for _, r := range e.loading {
		if r.inbound == moving && r.loadedAt <= now {
			r.inbound, e.arrived = received, append(e.arrived, r)
			e.stats.TransferredTokens += int64(r.progress.TransferredTokens)
		}
	}
}

// hold keeps the blocks of a finished request. The list stays in the order of expiry.
func (e *Engine) hold(r *Request, now time.Duration) {
	r.state, r.heldUntil = holding, never
	if lease := e.config.Transfer.Lease; lease > 0 {
		r.heldUntil = now + lease
	}
	if last := e.holding.tail; last != nil {
		r.heldUntil = max(r.heldUntil, last.heldUntil)
	}
	e.holding.pushBack(r)
}

// Renew starts a request's lease afresh, and reports false if its blocks are not held at now.
func (e *Engine) Renew(r *Request, now time.Duration) bool {
	if e.Expire(now); r.state != holding {
		return false
	}
	e.holding.remove(r)
	e.hold(r, now)
	return true
}

// Release frees the blocks that a finished request holds, which stay cached. It reports false if there were none.
func (e *Engine) Release(r *Request) bool {
	if r.state != holding {
		return false
	}
	e.holding.remove(r)
	e.retire(r)
	return true
}

// Expire releases the requests whose leases have ended. BeginStep does so too, so a driver needs this only before it
// reads the Stats of an engine that may be idle.
func (e *Engine) Expire(now time.Duration) {
	for e.holding.head != nil && e.holding.head.heldUntil <= now {
		e.Release(e.holding.head)
		e.stats.ExpiredLeases++
	}
}

// Holding reports whether the request has finished and still holds its blocks.
func (r *Request) Holding() bool { return r.state == holding }
