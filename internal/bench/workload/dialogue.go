package workload

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// dialogue is a workload of conversations, whose every turn resends all that came before.
type dialogue struct {
	shared         int // tokens of the system prompt that all of them open with
	minGap, maxGap time.Duration
	script         func(*rand.Rand) script
}

// script is one conversation's lengths.
type script struct {
	system Segment // its own system prompt, after the shared one; often empty
	turns  []turn  // at least one; never changed
}

type turn struct{ question, reply int }

func randomScript(turns, question, reply span) func(*rand.Rand) script {
	return func(r *rand.Rand) script {
		s := script{turns: make([]turn, turns.draw(r))}
		for i := range s.turns {
			s.turns[i] = turn{question.draw(r), reply.draw(r)}
		}
		return s
	}
}

// generate treats the run as a circle. Turns that would fall past its end come round to its start, as a different
// conversation that is already under way. So the run begins and ends in steady state, with exactly count requests.
func (d *dialogue) generate(a arrivals, count int, length time.Duration, seed uint64) []Request {
	r := rand.New(rand.NewPCG(seed, requestStream))
	var scripts []script
	for left := count; left > 0; {
		s := d.script(r)
		s.turns = s.turns[:min(left, len(s.turns))]
		scripts, left = append(scripts, s), left-len(s.turns)
	}

	shared := newSegment(System, rand.NewPCG(seed, libraryStream).Uint64(), d.shared)
	requests := make([]Request, 0, count)
	var store segmentStore
	var scratch []Segment
	sessions := 0
	for i, at := range a.times(len(scripts), length, seed) {
		s, key := scripts[i], r.Uint64()
		var transcript []Segment
		for t := range s.turns {
			var think time.Duration
			if t > 0 {
				think = d.minGap + time.Duration(r.Int64N(int64(d.maxGap-d.minGap)+1))
				at += think
			}
			if t == 0 || at >= length {
				at, think, sessions = at%length, 0, sessions+1
				scratch = s.appendTranscript(append(scratch[:0], shared), key+uint64(t)<<32)
				transcript = store.keep(scratch)
			}
			end := len(transcript) - 2*(len(s.turns)-t) + 1
			requests = append(requests, Request{
				At: at, Prompt: transcript[:end:end], Output: transcript[end], Session: sessions, Think: think,
			})
		}
	}
	return inOrder(requests, sessions)
}

func (s script) appendTranscript(dst []Segment, key uint64) []Segment {
	if s.system.Tokens > 0 {
		dst = append(dst, s.system)
	}
	for i, t := range s.turns {
		dst = append(dst, newSegment(User, key+uint64(2*i), t.question), newSegment(Assistant, key+uint64(2*i+1), t.reply))
	}
	return dst
}

// inOrder returns requests sorted by At, ties as they stand, with sessions numbered as they first appear.
func inOrder(requests []Request, sessions int) []Request {
	type place struct {
		at    time.Duration
		index int
	}
	places := make([]place, len(requests))
	for i := range requests {
		places[i] = place{requests[i].At, i}
	}
	slices.SortFunc(places, func(a, b place) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return a.index - b.index
	})
	sorted := make([]Request, len(requests))
	numbers, seen := make([]int, sessions+1), 0
	for i, p := range places {
		r := requests[p.index]
		if r.Session != 0 && numbers[r.Session] == 0 {
			seen++
			numbers[r.Session] = seen
		}
		r.Session = numbers[r.Session]
		sorted[i] = r
	}
	return sorted
}
