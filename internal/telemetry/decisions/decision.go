// Package decisions keeps the reasons why requests went where they did: a sampled log in a file, and the most recent in
// memory. It imports telemetry, journal, the router core and kv.
package decisions

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
)

// decision is a copy of what is shown of the router's choice for one attempt.
type decision struct {
	at           time.Time
	attempt      int // from 1
	waited, took time.Duration
	cachedTokens int
	winner       int
	decode       string // the replica that answers a split attempt, and otherwise ""
	decodeRank   int
	steer        policy.Steer
	kvWaived     bool
	candidates   []candidate
}

// candidate is small, because thousands are remembered.
type candidate struct {
	replica                                                  string
	guard                                                    policy.Guard
	rank, inFlight, running, waiting, engineWaiting, outside int32
	kvMillionths, cachedTokens, cpuTokens, diskTokens        int32
	queued, cost                                             time.Duration
	estimate                                                 policy.Estimate
}

// fill reuses the memory of the candidates.
func (d *decision) fill(from *telemetry.Decision) {
	a, o := &from.Attempts[len(from.Attempts)-1], from.Offer
	*d = decision{
		at: a.Leased, attempt: len(from.Attempts), waited: a.Waited, took: a.Deciding(),
		cachedTokens: a.CachedTokens, winner: o.Choice.Winner, steer: o.Choice.Steer, kvWaived: o.Choice.KVWaived,
		candidates: slices.Grow(d.candidates[:0], len(o.Candidates))[:len(o.Candidates)],
	}
	if from.Splits {
		d.decode, d.decodeRank = a.Replica.ID, a.Rank
	}
	for i := range o.Candidates {
		c, to := &o.Candidates[i], &d.candidates[i]
		to.replica, to.rank, to.guard = o.Targets[i].Replica.ID, int32(o.Targets[i].Rank), c.Guard
		to.inFlight, to.running, to.waiting = int32(c.InFlight), int32(c.Running), int32(c.Waiting)
		to.engineWaiting, to.outside, to.kvMillionths = int32(c.EngineWaiting), int32(c.Outside), int32(c.KVUsage*1e6+0.5)
		to.cachedTokens = int32(c.Match[kv.GPU])
		to.cpuTokens = max(int32(c.Match[kv.CPU])-to.cachedTokens, 0)
		to.diskTokens = max(int32(c.Match[kv.Disk])-to.cachedTokens-to.cpuTokens, 0)
		to.queued, to.cost, to.estimate = c.Queued, 0, o.Estimate(i)
		switch from.Policy {
		case policy.FleetCost:
			to.cost = time.Duration(c.Score)
		case policy.CostModel:
			to.queued = c.Backlog
		}
	}
}

// appendChoice appends the fields that say who won.
func (d *decision) appendChoice(b []byte) []byte {
	winner := &d.candidates[d.winner]
	b = journal.Text(b, `,"winner":`, winner.replica)
	b = journal.Rank(b, `,"winner_rank":`, int(winner.rank))
	if d.decode != "" {
		b = journal.Text(b, `,"decode":`, d.decode)
		b = journal.Rank(b, `,"decode_rank":`, d.decodeRank)
	}
	b = journal.Int(b, `,"predicted_cached_tokens":`, d.cachedTokens)
	b = journal.Secs(b, `,"estimated_ttft_secs":`, winner.estimate.TTFT())
	return journal.TextIfAny(b, `,"steered":`, string(d.steer))
}

// appendReasons appends the rest. A candidate's names are those of /admin/explain.
func (d *decision) appendReasons(b []byte) []byte {
	if d.kvWaived {
		b = append(b, `,"kv_waived":true`...)
	}
	b = journal.Secs(b, `,"waited_secs":`, d.waited)
	b = journal.Secs(b, `,"decision_secs":`, d.took)
	b = append(b, `,"candidates":[`...)
	for i := range d.candidates {
		b = d.candidates[i].append(separate(b))
	}
	return append(b, ']')
}

func (c *candidate) append(b []byte) []byte {
	b = journal.Text(b, `{"replica":`, c.replica)
	b = journal.Rank(b, `,"rank":`, int(c.rank))
	b = journal.Int(b, `,"in_flight":`, int(c.inFlight))
	b = journal.Int(b, `,"running":`, int(c.running))
	b = journal.Int(b, `,"waiting":`, int(c.waiting))
	b = journal.IntIfAny(b, `,"engine_waiting":`, int(c.engineWaiting))
	b = journal.IntIfAny(b, `,"outside":`, int(c.outside))
	b = journal.Millionths(b, `,"kv_usage":`, int64(c.kvMillionths))
	b = journal.Int(b, `,"cached_tokens":`, int(c.cachedTokens))
	b = journal.IntIfAny(b, `,"cpu_tokens":`, int(c.cpuTokens))
	b = journal.IntIfAny(b, `,"disk_tokens":`, int(c.diskTokens))
	b = journal.Secs(b, `,"queued_secs":`, c.queued)
	b = journal.TextIfAny(b, `,"guard":`, string(c.guard))
	b = journal.Secs(b, `,"estimate":{"queue_secs":`, c.estimate.Queue)
	b = journal.Secs(b, `,"prefill_secs":`, c.estimate.Prefill)
	b = journal.Secs(b, `,"tier_secs":`, c.estimate.Tier)
	b = append(journal.Secs(b, `,"ttft_secs":`, c.estimate.TTFT()), '}')
	if c.cost != 0 {
		b = journal.Secs(b, `,"cost_secs":`, c.cost)
	}
	return append(b, '}')
}

// subject is the request that decisions are about.
type subject struct {
	id, model, policy string
	exact             bool
	promptTokens      int
}

func subjectOf(r *telemetry.Request) subject {
	if r.Model == nil {
		return subject{id: r.ID}
	}
	return subject{id: r.ID, model: r.Model.Name, policy: r.Policy, exact: r.Untokenized == nil, promptTokens: r.PromptTokens}
}

func (s *subject) append(b []byte) []byte {
	if b = journal.Text(b, `,"request_id":`, s.id); s.model == "" {
		return b
	}
	b = journal.Text(b, `,"model":`, s.model)
	if b = journal.Text(b, `,"policy":`, s.policy); s.exact {
		b = append(b, `,"keys":"tokens"`...)
	} else {
		b = append(b, `,"keys":"content"`...)
	}
	return journal.Int(b, `,"prompt_tokens":`, s.promptTokens)
}

// separate makes ready for the next item of a list.
func separate(b []byte) []byte {
	if b[len(b)-1] == '[' {
		return b
	}
	return append(b, ',')
}
