package router

import (
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Explanation is what Route would do with a request, and why.
type Explanation struct {
	Err        error          // the rejection, if it would be one; a *Shed for an objective
	Winner     *fleet.Replica // nil if there is no candidate
	Rank       int            // the winner's, or -1
	Steer      policy.Steer
	KVWaived   bool
	DecidedBy  Term           // empty unless a policy that prices targets had two to choose from
	Waits      bool           // it would get a ticket
	Floods     bool           // its tenant is kept from the targets that are set aside for others
	Decode     *fleet.Replica // the other side if it would be split, in which case Winner computes the prompt
	DecodeRank int
	Targets    []TargetView
}

// TargetView is one of the pool's targets, offered to the policy or not.
type TargetView struct {
	policy.Candidate
	Replica  *fleet.Replica
	Rank     int  // -1 if the replica has only one
	Mirrored bool // the prediction rests on the engine's events
	State    fleet.State
	Offered  bool
}

// Term is the part of a price that put the winner furthest ahead of the runner-up.
type Term string

// The terms.
const (
	ByQueue    Term = "queue"
	ByPrefill  Term = "prefill"
	ByTierLoad Term = "tier_load"
	ByInFlight Term = "in_flight" // fleet_cost's second factor, or the rule that breaks ties
	ByChance   Term = "chance"
)

// Explain makes a pick and acts on none of it.
func (r *Router) Explain(now time.Duration, req *Request) Explanation {
	d, err := r.ask(now, req, tenantOf(req), nil)
	e := Explanation{Err: err, Rank: -1, DecodeRank: -1, Floods: r.asker.Floods(), Steer: d.Steer, KVWaived: d.KVWaived}
	if err == nil {
		v := r.judge(now, d)
		e.Winner, e.Rank, e.Waits, e.Err = d.target.Replica, d.target.ShownRank(), v.waits, v.err
		if d.decoder != nil {
			e.Decode, e.DecodeRank = d.decoder.Replica, d.decoder.ShownRank()
		}
		e.DecidedBy = decidedBy(d, r.candidates)
	}
	offered := make([]*policy.Candidate, len(r.targets)) // by slot
	for i := range r.candidates {
		offered[r.candidates[i].Slot] = &r.candidates[i]
	}
	for _, t := range req.Pool.targets {
		view := TargetView{Replica: t.Replica, Rank: t.ShownRank(), State: t.Replica.State(now, req.Stream)}
		view.Mirrored = t.Mirrors(req.Prompt) && t.View() == fleet.Exact
		if c := offered[t.Cache.Slot()]; c != nil {
			view.Candidate, view.Offered = *c, true
		} else {
			r.describe(&view.Candidate, now, req, t, true)
		}
		view.Estimate = estimateOf(&view.Candidate)
		e.Targets = append(e.Targets, view)
	}
	return e
}

func decidedBy(d decision, candidates []policy.Candidate) Term {
	var second *policy.Candidate
	for i := range candidates {
		if c := &candidates[i]; c != d.winner && c.Guard == "" && (second == nil || c.Score < second.Score) {
			second = c
		}
	}
	if second == nil || d.Steer == policy.Session || d.winner.Estimate == (policy.Estimate{}) {
		return ""
	}
	// Each term's lead is the score that the winner would lose by having the runner-up's value for it alone.
	w, s := d.winner.Estimate, second.Estimate
	score := func(queue, prefill, tier time.Duration, load *policy.Candidate) int64 {
		e := policy.Estimate{Queue: queue, Prefill: prefill, Tier: tier}
		if d.req.arm().name == policy.FleetCost {
			return policy.FleetScore(e, load)
		}
		return int64(e.TTFT())
	}
	term, worst := ByChance, d.winner.Score
	if d.winner.InFlight < second.InFlight {
		term = ByInFlight
	}
	for _, swapped := range []struct {
		term  Term
		score int64
	}{
		{ByQueue, score(s.Queue, w.Prefill, w.Tier, d.winner)},
		{ByPrefill, score(w.Queue, s.Prefill, w.Tier, d.winner)},
		{ByTierLoad, score(w.Queue, w.Prefill, s.Tier, d.winner)},
		{ByInFlight, score(w.Queue, w.Prefill, w.Tier, second)},
	} {
		if swapped.score > worst {
			term, worst = swapped.term, swapped.score
		}
	}
	return term
}
