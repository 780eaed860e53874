package policy

import (
	"math"

	"github.com/inferrail/inferrail/internal/kv"
)

// costModel picks the lowest estimated time to first token among the candidates that its guards allow.
type costModel struct {
	Settings
	sessions sessions
	hot      *hotPrefixes // nil when turned off
}

func newCostModel(s Settings) *costModel {
	p := &costModel{Settings: s}
	if s.HotPrefix.Utilization > 0 {
		p.hot = newHotPrefixes(s.HotPrefix)
	}
	return p
}

func (p *costModel) Pick(req *Request, candidates []Candidate) Choice {
	p.boundLoad(candidates)
	choice := Choice{KVWaived: p.guardKV(req, candidates)}
	for i := range candidates {
		c := &candidates[i]
		c.Estimate = Estimate{Queue: c.Backlog + p.Cost.Interference(c.Running), Prefill: c.Prefill, Tier: c.Load}
		c.Score = int64(c.Estimate.TTFT())
	}
	if key, ok := p.sessions.last(req.Session); ok {
		for i := range candidates {
			if candidates[i].Key == key && candidates[i].Guard == "" {
				choice.Winner, choice.Steer = i, Session
				return choice
			}
		}
	}
	choice.Winner = lowest(req, candidates, exactTies)
	if p.hot != nil && p.creditOwners(req, candidates) {
		if winner := lowest(req, candidates, exactTies); winner != choice.Winner {
			choice.Winner, choice.Steer = winner, HotPrefix
		}
	}
	return choice
}

func (p *costModel) Commit(req *Request, winner *Candidate) {
	if p.SessionAffinity && req.Session != 0 {
		p.sessions.remember(req.Session, winner.Key)
	}
	if p.hot != nil {
		p.hot.count(req, winner.Prefill)
	}
}

// boundLoad sets aside candidates that this request would take past 1+epsilon times the mean load, rounded up. The
// least loaded one is at or below the mean, so it always stays.
func (p *costModel) boundLoad(candidates []Candidate) {
	total := 1
	for i := range candidates {
		total += candidates[i].InFlight
	}
	const rounding = 1e-9
	limit := math.Ceil((1+p.Epsilon)*float64(total)/float64(len(candidates)) - rounding)
	for i := range candidates {
		if float64(candidates[i].InFlight+1) > limit {
			candidates[i].Guard = BoundedLoad
		}
	}
}

// guardKV sets aside candidates that are short of KV memory for this prompt, unless that would leave none.
func (p *costModel) guardKV(req *Request, candidates []Candidate) (waived bool) {
	pressed := func(c *Candidate) bool {
		return c.KVUsage > p.Kappa && uncachedTokens(req, c) > p.ShortPromptTokens
	}
	waived = true
	for i := range candidates {
		waived = waived && (candidates[i].Guard != "" || pressed(&candidates[i]))
	}
	for i := range candidates {
		if c := &candidates[i]; !waived && c.Guard == "" && pressed(c) {
			c.Guard = KVPressure
		}
	}
	return waived
}

// creditOwners prices a hot prefix's owners as though each held it, and reports whether that changed any price.
func (p *costModel) creditOwners(req *Request, candidates []Candidate) (changed bool) {
	owners, tokens := p.hot.owners(req, candidates)
	for _, i := range owners {
		if c := &candidates[i]; tokens > c.Match[kv.GPU] {
			match := c.Match
			match[kv.GPU] = tokens
			c.Estimate.Prefill, c.Estimate.Tier = p.Cost.Price(req.Prompt.Tokens, match)
			c.Score, changed = int64(c.Estimate.TTFT()), true
		}
	}
	return changed
}
