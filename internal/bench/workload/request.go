// Package workload makes the traffic that benchmarks send: synthetic shapes, and recorded traces. A request is
// described without text, so the same one can drive virtual time as block hashes and a real server as words.
// It imports only kv and wire.
package workload

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// Segment is a stretch of tokens. Two prompts are equal for as long as their segments' IDs are, and no further: the
// same ID always stands for the same tokens, of which a segment may be only the first few.
type Segment struct {
	ID     uint64
	Tokens int
}

// Request is one generation. Workloads list them in order of At.
type Request struct {
	At     time.Duration // when it is due, from the start of the run
	Prompt []Segment     // shared with other requests; never changed
	Output Segment       // what it generates, which a conversation's next prompt may repeat
	// Sequel, if set, is a later prompt that starts with this one and its output, cut into other segments. In virtual
	// time it stands for both.
	Sequel []Segment

	// Session numbers the conversation from 1, and is 0 for a request that stands alone. A client that waits for each
	// answer sends a later turn Think after the one before it ended, in place of At.
	Session int
	Think   time.Duration
}

// PromptTokens is the prompt's length.
func (r *Request) PromptTokens() int {
	tokens := 0
	for _, s := range r.Prompt {
		tokens += s.Tokens
	}
	return tokens
}

// AppendBlocks appends a hash for each full block of the prompt followed by the output. Like a hash of real tokens,
// each names everything up to the end of its block.
func (r *Request) AppendBlocks(dst []kv.Hash, blockSize int) []kv.Hash {
	var chain kv.Hash
	start, blockEnd := 0, blockSize
	segments, tokens := r.Prompt, r.PromptTokens()+r.Output.Tokens
	if r.Sequel != nil {
		segments = r.Sequel
	}
	for i := 0; i <= len(segments) && start < tokens; i++ {
		s := r.Output
		if i < len(segments) {
			s = segments[i]
		}
		if s.Tokens = min(s.Tokens, tokens-start); s.Tokens == 0 {
			continue
		}
		chain = kv.Hash{Hi: kv.Mix(chain.Hi ^ s.ID), Lo: kv.Mix(chain.Lo + kv.Mix(s.ID) + uint64(start))}
		for start += s.Tokens; blockEnd <= start; blockEnd += blockSize {
			dst = append(dst, kv.Hash{Hi: kv.Mix(chain.Hi + uint64(blockEnd)), Lo: kv.Mix(chain.Lo + uint64(blockEnd))})
		}
	}
	return dst
}

// Turns links each turn of a conversation to the next, for clients that wait for answers. The zero value links none.
type Turns struct {
	next    []int // by request; no turn follows itself or a later one, so 0 is none
	follows []bool
}

// LinkTurns finds the conversations among requests.
func LinkTurns(requests []Request) Turns {
	t, latest := Turns{make([]int, len(requests)), make([]bool, len(requests))}, map[int]int{}
	for i := range requests {
		session := requests[i].Session
		if previous, ok := latest[session]; ok && session != 0 {
			t.next[previous], t.follows[i] = i, true
		}
		latest[session] = i
	}
	return t
}

// Follows reports whether request i waits for the answer to an earlier one.
func (t Turns) Follows(i int) bool { return t.follows != nil && t.follows[i] }

// Next returns the request that waits for the answer to request i, if one does.
func (t Turns) Next(i int) (next int, ok bool) {
	if t.next == nil {
		return 0, false
	}
	return t.next[i], t.next[i] != 0
}
