package loadgen

import (
	"sync"

	"github.com/inferrail/inferrail/internal/bench/workload"
)

// replies holds the answers that later prompts repeat, until the last of those prompts has been written. An engine
// caches what it generated, so only its own words find those blocks.
type replies struct {
	bySegment map[workload.Segment]*reply // not changed after newReplies
	mu        sync.Mutex                  // guards the fields of every reply
}

type reply struct {
	text string
	uses int // prompts that have yet to repeat it
	// settled is set by the first use. A turn that could not wait sent stand-in words, and the turns after it must
	// repeat those or lose all that follows them.
	settled bool
}

func newReplies(requests []workload.Request) *replies {
	r := &replies{bySegment: map[workload.Segment]*reply{}}
	outputs := map[workload.Segment]bool{}
	for i := range requests {
		outputs[requests[i].Output] = true
	}
	for i := range requests {
		for _, s := range requests[i].Prompt {
			if !outputs[s] || s.Tokens == 0 {
				continue
			}
			if r.bySegment[s] == nil {
				r.bySegment[s] = &reply{}
			}
			r.bySegment[s].uses++
		}
	}
	return r
}

// isReply reports whether s is one request's output and part of another's prompt.
func (r *replies) isReply(s workload.Segment) bool { return r.bySegment[s] != nil }

func (r *replies) put(s workload.Segment, text []byte) {
	reply := r.bySegment[s]
	if reply == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !reply.settled {
		reply.text = string(text)
	}
}

// take returns the engine's words for s, or "" if they did not come in time.
func (r *replies) take(s workload.Segment) string {
	reply := r.bySegment[s]
	if reply == nil {
		return ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	text := reply.text
	reply.settled = true
	if reply.uses--; reply.uses == 0 {
		reply.text = ""
	}
	return text
}
