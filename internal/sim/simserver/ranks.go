package simserver

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	rankHeader = "X-Data-Parallel-Rank"
	maxRanks   = 256
)

// rankFor returns the rank that a request names, or else the next in turn. Like vLLM, it ignores what is not a number.
func (s *Server) rankFor(r *http.Request) (*driver, *openai.Error) {
	rank, err := strconv.Atoi(strings.TrimSpace(r.Header.Get(rankHeader)))
	switch {
	case err != nil:
		return s.ranks[(s.turn.Add(1)-1)%uint64(len(s.ranks))], nil
	case rank < 0 || rank >= len(s.ranks):
		return nil, badRequest("", "There is no data-parallel rank %d: this engine has %d, numbered from 0.", rank, len(s.ranks))
	}
	return s.ranks[rank], nil
}

// Stats returns the engine's gauges and counters as they stand, summed over its ranks.
func (s *Server) Stats() Stats {
	var sum Stats
	for rank := range s.ranks {
		one := s.RankStats(rank)
		sum.Running += one.Running
		sum.Waiting += one.Waiting
		sum.Holding += one.Holding
		sum.ExpiredLeases += one.ExpiredLeases
		sum.TransferredTokens += one.TransferredTokens
		sum.UsedBlocks += one.UsedBlocks
		sum.Finished += one.Finished
		sum.Aborted += one.Aborted
		sum.Preemptions += one.Preemptions
		sum.PrefixQueryTokens += one.PrefixQueryTokens
		sum.PrefixHitTokens += one.PrefixHitTokens
		sum.CPUHitTokens += one.CPUHitTokens
		sum.DiskHitTokens += one.DiskHitTokens
		sum.ComputedTokens += one.ComputedTokens
	}
	return sum
}

// RankStats returns one rank's gauges and counters.
func (s *Server) RankStats(rank int) Stats { return s.ranks[rank].stats() }

// Held lists the blocks in one tier of a rank by the hashes that its events give them, in order of hash and once for
// each copy. Blocks that SilentCacheReset has hidden are listed until they are evicted.
func (s *Server) Held(rank int, tier kv.Tier) []uint64 {
	d := s.ranks[rank]
	d.mu.Lock()
	ids := engine.AppendEventIDs(nil, d.engine.Held(tier))
	d.mu.Unlock()
	slices.Sort(ids)
	return ids
}

// BlockIDs returns the hashes that Held would give to the full blocks of a prompt. An adapter that is not loaded, such
// as "", means the base model.
func (s *Server) BlockIDs(adapter, salt string, tokens []uint32) []uint64 {
	m, loaded := model{Name: s.config.ServedModelNames[0]}, s.adapters.list()
	if i := indexAdapter(loaded, adapter); i >= 0 {
		m = model(loaded[i])
	}
	return engine.AppendEventIDs(nil, s.blocks(m, salt, tokens))
}

func (s *Server) blocks(m model, salt string, tokens []uint32) []kv.Hash {
	root, size := kv.Root(salt, m.Name, m.Path), s.config.Engine.BlockSize
	root.Hi += s.cacheEpoch.Load()
	return kv.AppendBlocks(make([]kv.Hash, 0, len(tokens)/size), root, tokens, size)
}

// resetCaches empties the GPU's cache on each rank that can, and reports whether all could.
func (s *Server) resetCaches() bool {
	all := true
	for _, d := range s.ranks {
		all = d.resetPrefixCache() && all
	}
	return all
}
