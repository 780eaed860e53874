package router

import (
	"errors"
	"time"

	"github.com/inferrail/inferrail/internal/router/admit"
	"github.com/inferrail/inferrail/internal/router/cost"
)

const (
	// longLine is the prompts on one target that show an overload there, however idle the rest of its pool is.
	longLine = 8
	// waitSlack pads a foretold wait, so that few of those who are let into the queue have to be refused later.
	waitSlack = 1.3
	// runningAhead allows, in an engine's own line, for those that it counts as running but has yet to start answering.
	runningAhead = 2
	// The bounds of Shed.RetryAfter.
	minRetryAfter, maxRetryAfter = time.Second, time.Minute
)

// ErrObjective is what a *Shed wraps.
var ErrObjective = errors.New("the fleet is too busy to give a first token within the TTFT objective")

// Shed is the rejection of a request that cannot meet its objective.
type Shed struct{ RetryAfter time.Duration }

func (*Shed) Error() string { return ErrObjective.Error() }
func (*Shed) Unwrap() error { return ErrObjective }

// shed returns a *Shed if a request is to be refused for its objective. ticket is nil for a newcomer.
func (r *Router) shed(now time.Duration, d decision, ticket *Ticket) error {
	req, t := d.req, d.target
	objective := req.Terms.Objective
	if objective <= 0 || req.Trivial {
		return nil
	}
	left := objective - max(req.Terms.Elapsed, 0)
	// The margin is capped because only admitted requests can correct it.
	need := t.forecast(now, d.price()) + min(t.margin.Value(), objective/2)
	switch {
	case ticket != nil:
		left -= now - ticket.arrived
	case r.queues(now, d):
		need += cost.Scale(t.wait(r.asker), waitSlack)
	case t.guests.Outrank(now, r.asker):
		left -= objective / 10 * time.Duration(tenthsYielded(r.asker))
	}
	if need <= left || !r.overloaded(d) {
		return nil
	}
	return &Shed{RetryAfter: min(max(need, minRetryAfter), maxRetryAfter)}
}

// tenthsYielded is the part of its objective that a tenant leaves to those who outrank it. Nothing passes in an engine's
// queue, so under a policy that has no other their room must be left free in advance.
func tenthsYielded(tenant *admit.Tenant) int {
	tenths := [admit.Classes]int{4, 1, 1}[tenant.Class()]
	if tenant.Floods() {
		tenths += 2
	}
	return tenths
}

// overloaded reports whether there are others to gain from a refusal. Where there are none, late is better than never.
func (r *Router) overloaded(d decision) bool {
	pressure, busy := r.pressure(d.req)
	return pressure.Now(busy) || max(d.winner.Prefilling, d.winner.EngineWaiting, d.target.waiting) >= longLine
}

// pressure returns the record for the asker's part of the pool, and the share of the last decision's candidates there
// that have prompts to work on. While targets are set aside for it, the rest are not its concern.
func (r *Router) pressure(req *Request) (*admit.Pressure, float64) {
	a, candidates := &req.Pool.admission, r.candidates
	pressure := &a.pressure
	if aside := a.shares.Aside(len(candidates)); aside > 0 && !r.asker.Floods() {
		pressure, candidates = &a.pressureAside, candidates[len(candidates)-aside:]
	}
	busy := 0
	for i := range candidates {
		if c := &candidates[i]; c.Prefilling > 0 || c.EngineWaiting > 0 || r.targets[c.Slot].waiting > 0 {
			busy++
		}
	}
	return pressure, float64(busy) / float64(max(len(candidates), 1))
}

// forecast is the time from sending a request to its first token, but for the margin. It goes by the target's streams,
// or by the line in the engine and how fast that moves, which needs none.
func (t *target) forecast(now, price time.Duration) time.Duration {
	queued, _ := t.Queued(now)
	ttft := cost.Scale(queued, t.Delay()) + t.Takes(price)
	if load := t.Load(now); load != nil && load.Waiting > 0 {
		line := max(t.InFlight()-load.Running, load.Waiting) + runningAhead
		ttft = max(ttft, cost.Scale(time.Duration(line), waitSlack*t.turnover.Nanos()))
	}
	return ttft
}

// wait is how long a tenant's newcomer would be behind the target's waiters.
func (t *target) wait(tenant *admit.Tenant) time.Duration {
	_, ahead := t.waitersAheadOf(tenant)
	wait := cost.Scale(ahead, t.Delay())
	if l := t.laneOf(tenant); l != nil {
		wait = max(wait, cost.Scale(l.price, l.rate.Nanos()))
	}
	return wait
}
