package shadow

import (
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

// batch is the requests that wait for the worker. They share its lists, so that adding one allocates nothing.
type batch struct {
	requests   []request
	candidates []policy.Candidate
	targets    []router.Offered // one for each of them
	places     []int
	hashes     []kv.Hash // one for each of them
}

type request struct {
	lineup              *lineup
	policy              string // that routed it
	view                policy.Request
	tokens, blockTokens int
	exact               bool
	blocks, active      int
	candidates, places  span
}

type span struct{ from, to int }

// holds reports whether the batch has reached the given fraction of a limit: 4 for a quarter.
func (b *batch) holds(fraction int) bool {
	return len(b.requests) >= maxRequests/fraction || len(b.candidates) >= maxCandidates/fraction
}

func (b *batch) add(l *lineup, d *telemetry.Decision) {
	offer, prompt := d.Offer, d.Prompt
	candidates, places := len(b.candidates), len(b.places)
	b.candidates, b.targets = append(b.candidates, offer.Candidates...), append(b.targets, offer.Targets...)
	b.places = l.settings.AppendBlocksRead(b.places, len(prompt.Blocks))
	for _, place := range b.places[places:] {
		b.hashes = append(b.hashes, prompt.Blocks[place])
	}
	view := offer.View
	view.Prompt = nil
	b.requests = append(b.requests, request{
		lineup: l, policy: d.Policy, view: view, tokens: prompt.Tokens, blockTokens: prompt.BlockTokens, exact: prompt.Exact,
		blocks: len(prompt.Blocks), active: offer.Choice.Winner,
		candidates: span{candidates, len(b.candidates)}, places: span{places, len(b.places)},
	})
}

func (b *batch) sight(r *request) sight {
	return sight{
		view: r.view, prompt: kv.Prompt{Exact: r.exact, Tokens: r.tokens, BlockTokens: r.blockTokens}, blocks: r.blocks,
		places: b.places[r.places.from:r.places.to], hashes: b.hashes[r.places.from:r.places.to],
		candidates: b.candidates[r.candidates.from:r.candidates.to], active: r.active,
	}
}

// reset lets go of the lineups and replicas, which may have departed.
func (b *batch) reset() {
	clear(b.requests)
	clear(b.targets)
	*b = batch{b.requests[:0], b.candidates[:0], b.targets[:0], b.places[:0], b.hashes[:0]}
}
