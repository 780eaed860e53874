package policy

import (
	"math"
	"math/bits"

	"github.com/inferrail/inferrail/internal/kv"
)

// lowest returns the unguarded candidate with the lowest score. Scores within best>>tieShift of the best are ties,
// which go to fewer requests in flight and then to chance.
func lowest(req *Request, candidates []Candidate, tieShift uint) int {
	best := int64(math.MaxInt64)
	for i := range candidates {
		if c := &candidates[i]; c.Score < best && c.Guard == "" {
			best = c.Score
		}
	}
	margin := max(best, 0) >> tieShift
	winner, winnerLot := -1, uint64(0)
	for i := range candidates {
		c := &candidates[i]
		if c.Score-best > margin || c.Guard != "" {
			continue
		}
		lot := kv.Mix(req.Chance ^ c.Key)
		if winner < 0 || c.InFlight < candidates[winner].InFlight ||
			(c.InFlight == candidates[winner].InFlight && lot > winnerLot) {
			winner, winnerLot = i, lot
		}
	}
	return winner
}

// exactTies is the tieShift under which only equal scores tie.
const exactTies = 63

// below maps chance to a number in [0, n).
func below(chance uint64, n int) int {
	hi, _ := bits.Mul64(chance, uint64(n))
	return int(hi)
}

// forgetful is embedded by policies that keep no state.
type forgetful struct{}

func (forgetful) Commit(*Request, *Candidate) {}

func uncachedTokens(req *Request, c *Candidate) int { return req.Prompt.Tokens - c.Match[kv.GPU] }

func cachedShare(req *Request, c *Candidate) float64 {
	return float64(c.Match[kv.GPU]) / float64(max(req.Prompt.Tokens, 1))
}
