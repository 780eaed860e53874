package workload

import (
	"math/rand/v2"
	"slices"
	"time"
)

// maxJitter undoes the rounding of recorded times, which piles requests onto the same instant, and makes seeds differ.
const maxJitter = 3 * time.Second

// trace is recorded traffic.
type trace struct {
	requests []Request // at least one; the first is at 0
	sessions [][]int   // for each, the rising indexes of its requests
}

func (t *trace) rate(count int) float64 {
	return float64(count) / max(t.requests[count-1].At, maxJitter).Seconds()
}

func (t *trace) replay(rate float64, count int, seed uint64) []Request {
	if count <= 0 || count > len(t.requests) {
		count = len(t.requests)
	}
	requests := slices.Clone(t.requests[:count])
	r := rand.New(rand.NewPCG(seed, jitterStream))
	last := time.Nanosecond
	for i := range requests {
		requests[i].At += time.Duration(r.Int64N(int64(maxJitter)))
		last = max(last, requests[i].At)
	}
	if rate > 0 {
		scale := float64(runLength(rate, count)) / float64(last)
		for i := range requests {
			requests[i].At = time.Duration(float64(requests[i].At) * scale)
		}
	}

	// Dealing a session's times out again in order still leaves each within the jitter of its own.
	var times []time.Duration
	for _, turns := range t.sessions {
		kept, _ := slices.BinarySearch(turns, count)
		times = times[:0]
		for _, i := range turns[:kept] {
			times = append(times, requests[i].At)
		}
		slices.Sort(times)
		for n, i := range turns[:kept] {
			requests[i].At, requests[i].Think = times[n], times[n]-times[max(n-1, 0)]
		}
	}
	return inOrder(requests, len(t.sessions))
}
