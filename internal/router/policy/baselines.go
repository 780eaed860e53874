package policy

import "github.com/inferrail/inferrail/internal/kv"

// roundRobin takes turns by slot rather than by position, so a replica that drops out does not upset the others' order.
type roundRobin struct{ last int }

func (p *roundRobin) Pick(_ *Request, candidates []Candidate) Choice {
	for i := range candidates {
		if candidates[i].Slot > p.last {
			return Choice{Winner: i}
		}
	}
	return Choice{Winner: 0}
}

func (p *roundRobin) Commit(_ *Request, winner *Candidate) { p.last = winner.Slot }

type random struct{ forgetful }

func (random) Pick(req *Request, candidates []Candidate) Choice {
	return Choice{Winner: below(req.Chance, len(candidates))}
}

type leastRequest struct{ forgetful }

func (leastRequest) Pick(req *Request, candidates []Candidate) Choice {
	for i := range candidates {
		candidates[i].Score = int64(candidates[i].InFlight)
	}
	return Choice{Winner: lowest(req, candidates, exactTies)}
}

// powerOfTwo draws two different candidates and takes the less loaded.
type powerOfTwo struct{ forgetful }

func (powerOfTwo) Pick(req *Request, candidates []Candidate) Choice {
	n := len(candidates)
	first := below(req.Chance, n)
	second := (first + 1 + below(kv.Mix(req.Chance), n-1)) % n
	if candidates[second].InFlight < candidates[first].InFlight {
		return Choice{Winner: second}
	}
	return Choice{Winner: first}
}

// prefixHash gives each opening its own target by rendezvous hashing, and ignores load.
type prefixHash struct {
	forgetful
	blocks int
}

func (p prefixHash) Pick(req *Request, candidates []Candidate) Choice {
	blocks := req.Prompt.Blocks
	if len(blocks) == 0 {
		return Choice{Winner: powerOfTwo{}.Pick(req, candidates).Winner, Steer: NoPrefix}
	}
	prefix := blocks[min(p.blocks, len(blocks))-1]
	winner, top := 0, uint64(0)
	for i := range candidates {
		if rank := rendezvous(prefix, &candidates[i]); rank > top {
			winner, top = i, rank
		}
	}
	return Choice{Winner: winner}
}

func rendezvous(prefix kv.Hash, c *Candidate) uint64 { return kv.Mix(prefix.Lo ^ c.Key) }

// kvAware weighs the cached share of the prompt against a candidate's share of the busiest one's load.
type kvAware struct {
	forgetful
	cacheWeight, loadWeight float64
}

func (p kvAware) Pick(req *Request, candidates []Candidate) Choice {
	busiest := 1
	for i := range candidates {
		busiest = max(busiest, candidates[i].InFlight)
	}
	unit := 1e12 / max(p.cacheWeight, p.loadWeight, 1e-9)
	for i := range candidates {
		c := &candidates[i]
		load := float64(c.InFlight) / float64(busiest)
		c.Score = int64(unit * (p.loadWeight*load - p.cacheWeight*cachedShare(req, c)))
	}
	return Choice{Winner: lowest(req, candidates, exactTies)}
}
