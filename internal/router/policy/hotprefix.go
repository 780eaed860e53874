package policy

import (
	"math"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// HotPrefixSettings say when a prefix needs more than one replica.
type HotPrefixSettings struct {
	Blocks      int           // the length of the opening that prompts are grouped by
	Window      time.Duration // how long demand is remembered
	Utilization float64       // the share of one replica's time that a prefix may take; 0 turns replication off
}

// hotPrefixes tracks the prefill demand of openings, and of longer prefixes at lengths a quarter apart. The longer
// ones tell a shared system prompt from the conversations that follow it.
type hotPrefixes struct {
	HotPrefixSettings
	demand *sketch
	ranks  []uint64 // scratch
}

func newHotPrefixes(s HotPrefixSettings) *hotPrefixes {
	return &hotPrefixes{HotPrefixSettings: s, demand: &sketch{window: s.Window}}
}

func nextCheckpoint(blocks int) int { return blocks + max(1, blocks/4) }

func (h *hotPrefixes) count(req *Request, prefill time.Duration) {
	blocks := req.Prompt.Blocks
	weight := h.demand.weigh(req.Now, prefill.Seconds())
	for n := h.Blocks; n <= len(blocks); n = nextCheckpoint(n) {
		h.demand.add(blocks[n-1], weight)
	}
}

// owners returns the positions of the candidates that should share the prompt's opening, and the tokens to credit them with: the
// longest prefix that one of them holds and that is hot itself. The result is valid until the next call.
func (h *hotPrefixes) owners(req *Request, candidates []Candidate) (owners []uint64, tokens int) {
	prompt := req.Prompt
	if len(prompt.Blocks) < h.Blocks {
		return nil, 0
	}
	root := prompt.Blocks[h.Blocks-1]
	need := math.Ceil(h.demand.rate(req.Now, root) / h.Utilization)
	if need <= 1 {
		return nil, 0
	}
	// Those that hold the opening come first, so that heat adds owners and does not move them.
	// A rank's low half is the candidate's position, which lets plain numbers be sorted.
	h.ranks = h.ranks[:0]
	for i := range candidates {
		rank := rendezvous(root, &candidates[i])>>33<<32 | uint64(i)
		if candidates[i].Match[kv.GPU] < h.Blocks*prompt.BlockTokens {
			rank |= 1 << 63
		}
		h.ranks = append(h.ranks, rank)
	}
	if need < float64(len(candidates)) {
		slices.Sort(h.ranks)
		h.ranks = h.ranks[:int(need)]
	}
	held := 0
	for i, rank := range h.ranks {
		h.ranks[i] = uint64(uint32(rank))
		held = max(held, candidates[h.ranks[i]].Match[kv.GPU])
	}
	owners, held = h.ranks, held/prompt.BlockTokens
	for n := h.Blocks; n <= min(held, len(prompt.Blocks)); n = nextCheckpoint(n) {
		if h.demand.rate(req.Now, prompt.Blocks[n-1]) <= h.Utilization {
			break
		}
		tokens = n * prompt.BlockTokens
	}
	return owners, tokens
}
