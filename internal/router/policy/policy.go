// Package policy holds the rules that choose a target for a request. It is part of the router core, and imports only
// kv and cost.
package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/cost"
)

// The policies' names, as they appear in configs and headers.
const (
	FleetCost    = "fleet_cost"
	CostModel    = "cost_model"
	KVAware      = "kv_aware"
	PrefixHash   = "prefix_hash"
	LeastRequest = "least_request"
	P2C          = "p2c"
	RoundRobin   = "round_robin"
	Random       = "random"
)

// Names lists the policies that a gateway may use, the default first.
func Names() []string {
	return []string{FleetCost, CostModel, KVAware, PrefixHash, LeastRequest, P2C, RoundRobin, Random}
}

// Policy chooses among the candidates for one model's requests. It is not safe for concurrent use.
type Policy interface {
	// Pick chooses one of at least one candidate. It changes nothing that a later pick depends on, so asking is free.
	// Policies that price candidates write their reasoning into them.
	Pick(req *Request, candidates []Candidate) Choice
	// Commit remembers that the request went to winner.
	Commit(req *Request, winner *Candidate)
}

// Request is what a policy sees of a request.
type Request struct {
	Prompt  *kv.Prompt
	Trunk   kv.Trunk // set if the prompt starts with one, and no target holds more of it
	Session uint64   // a digest of the conversation's name, or 0
	Now     time.Duration
	Chance  uint64 // all the randomness that a pick may use
}

// Candidate is a target that serves the model, is healthy and has room.
type Candidate struct {
	Key  uint64 // the same for a target in every gateway
	Slot int    // its place among the targets; candidates come in this order

	Match         kv.Match
	Prefill, Load time.Duration // the price of this request here
	Pace          float64       // the real time that it has been seen to take for a priced second; 0 if unknown
	CacheTokens   int           // its capacity

	InFlight int
	Running  int // past their first token, by the engine's count if that is higher

	// The distinct prompt tokens in flight here, and how many this request would add to them.
	PinnedTokens, UnpinnedTokens int

	// From the engine's report, and 0 unless that is fresh.
	KVUsage       float64
	EngineWaiting int
	Outside       int // requests there that others sent; a guess if only other candidates have a fresh report

	// Prefill queued here, counted in two ways. Backlog drains at its price. Queued drains as first tokens arrive,
	// and includes the requests that wait for this target in the router.
	Backlog, Queued time.Duration
	Prefilling      int // the requests behind Queued
	QueuedTokens    int // uncached tokens sent that have no first token yet
	Waiting         int // those of them that are still in the router

	// Written by Pick.
	Guard    Guard
	Estimate Estimate
	Score    int64 // lowest wins; nanoseconds for the cost policies
}

// Estimate is a predicted time to first token, by term.
type Estimate struct{ Queue, Prefill, Tier time.Duration }

// TTFT is the sum of the terms.
func (e Estimate) TTFT() time.Duration { return e.Queue + e.Prefill + e.Tier }

// Guard names a rule that set a candidate aside.
type Guard string

// The guards of cost_model.
const (
	BoundedLoad Guard = "bounded_load"
	KVPressure  Guard = "kv_pressure"
)

// Steer names what decided a pick in place of the policy's usual rule.
type Steer string

// The ways that a pick can be steered.
const (
	Session   Steer = "session"
	HotPrefix Steer = "hot_prefix"
	NoPrefix  Steer = "no_prefix"
)

// Choice is the result of a pick.
type Choice struct {
	Winner   int // among the candidates
	Steer    Steer
	KVWaived bool // every candidate was under KV pressure, so none was set aside for it

	// A Patient request waits in the router while its target is shut. Those that arrive up to Yield later, and yield
	// less themselves, go first.
	Patient bool
	Yield   time.Duration
}

// Settings holds the knobs of all policies; each reads its own.
type Settings struct {
	Cost cost.Model

	PrefixBlocks            int     // prefix_hash
	CacheWeight, LoadWeight float64 // kv_aware

	// cost_model
	Epsilon, Kappa    float64
	ShortPromptTokens int
	SessionAffinity   bool
	HotPrefix         HotPrefixSettings
}

// New returns a fresh policy of the given name.
func New(name string, s Settings) (Policy, error) {
	switch name {
	case FleetCost:
		return fleetCost{}, nil
	case CostModel:
		return newCostModel(s), nil
	case KVAware:
		return kvAware{cacheWeight: s.CacheWeight, loadWeight: s.LoadWeight}, nil
	case PrefixHash:
		return prefixHash{blocks: s.PrefixBlocks}, nil
	case LeastRequest:
		return leastRequest{}, nil
	case P2C:
		return powerOfTwo{}, nil
	case RoundRobin:
		return &roundRobin{last: -1}, nil
	case Random:
		return random{}, nil
	case SGLangCacheAware:
		return sglangCacheAware{}, nil
	case DynamoKV:
		return dynamoKV{}, nil
	case LLMDWeighted:
		return llmdWeighted{}, nil
	case LLMDSticky:
		return llmdSticky{tokenSecs: s.Cost.PrefillTokenSecs}, nil
	case LMetric:
		return lmetric{}, nil
	}
	return nil, fmt.Errorf("unknown policy %q: choose one of %s", name, strings.Join(AllNames(), ", "))
}
