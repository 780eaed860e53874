package pulse

import (
	"math"
	"math/bits"
	"time"
)

// Times to first token are counted in eight buckets for each doubling, so a percentile is off by an eighth at most.
const (
	ttftUnit    = 16 * time.Microsecond
	splitBits   = 3
	ttftBuckets = 24 << splitBits // the last ends at 18 minutes, and takes all that is longer
)

// sample is what one request adds to a tally.
type sample struct {
	failed                     bool
	promptTokens, cachedTokens int64
	reported                   bool // the engine gave both counts
	savedSecs                  float64
	timed                      bool
	ttftBucket                 int
}

// tally sums the requests of some stretch of time.
type tally struct {
	requests, failed                           int64
	promptTokens, cachedTokens, reportedTokens int64
	savedSecs                                  float64
	ttft                                       [ttftBuckets]uint32
}

func (t *tally) add(s *sample) {
	t.requests++
	t.promptTokens += s.promptTokens
	t.cachedTokens += s.cachedTokens
	t.savedSecs += s.savedSecs
	if s.failed {
		t.failed++
	}
	if s.reported {
		t.reportedTokens += s.promptTokens
	}
	if s.timed {
		t.ttft[s.ttftBucket]++
	}
}

func (t *tally) merge(other *tally) {
	t.requests += other.requests
	t.failed += other.failed
	t.promptTokens += other.promptTokens
	t.cachedTokens += other.cachedTokens
	t.reportedTokens += other.reportedTokens
	t.savedSecs += other.savedSecs
	for i, n := range &other.ttft {
		t.ttft[i] += n
	}
}

func bucketOf(ttft time.Duration) int {
	units := uint64(max(ttft/ttftUnit, 0))
	shift := max(bits.Len64(units)-splitBits-1, 0)
	return min(shift<<splitBits+int(units>>shift), ttftBuckets-1)
}

func bucketStartSecs(bucket int) float64 {
	shift := max(bucket>>splitBits-1, 0)
	return float64((bucket-shift<<splitBits)<<shift) * ttftUnit.Seconds()
}

// percentileSecs finds the bucket of the request at that rank, and spreads the bucket's requests evenly over it.
func (t *tally) percentileSecs(percent int) *float64 {
	total := 0
	for _, n := range &t.ttft {
		total += int(n)
	}
	rank := max((total*percent+99)/100, 1)
	for i, n := range &t.ttft {
		if rank <= int(n) {
			start, end := bucketStartSecs(i), bucketStartSecs(i+1)
			return new(rounded(start + (end-start)*(float64(rank)-0.5)/float64(n)))
		}
		rank -= int(n)
	}
	return nil
}

func rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }

// ring holds a tally for each of the latest steps, which are numbered from the start.
type ring struct {
	tallies []tally
	newest  int
}

func newRing(steps int) *ring { return &ring{tallies: make([]tally, steps)} }

// advance makes step the newest and returns its tally. A request that comes late joins the newest.
func (r *ring) advance(step int) *tally {
	for s := max(r.newest+1, step-len(r.tallies)+1); s <= step; s++ {
		r.tallies[s%len(r.tallies)] = tally{}
	}
	r.newest = max(r.newest, step)
	return &r.tallies[r.newest%len(r.tallies)]
}

// sum covers the steps from first to last, as far as the ring holds them.
func (r *ring) sum(first, last int) (t tally) {
	for s := max(first, r.newest-len(r.tallies)+1, 0); s <= min(last, r.newest); s++ {
		t.merge(&r.tallies[s%len(r.tallies)])
	}
	return t
}
