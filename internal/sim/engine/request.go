package engine

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// Request is one generation, described without its tokens. The caller sets the exported fields, leaves them alone
// from Add until the request is done, and uses a Request once.
type Request struct {
	PromptTokens int
	OutputTokens int
	// Blocks names the full blocks of the prompt followed by the output. It may stop short, as it does in a trace that
	// says nothing of outputs: the remaining blocks take up cache like any others, but only this request can hit them.
	Blocks []kv.Hash
	// Hold keeps its blocks in use after it finishes, for another engine to read. It is then done only once they are
	// released or their lease ends.
	Hold bool
	// Remote has the part of the prompt that is not cached here come from another engine. It waits meanwhile.
	Remote Remote
	// Owner lets the caller find its own record when the request comes back from EndStep.
	Owner any

	state    state
	inbound  inbound
	progress Progress
	serial   uint64 // its place in the order of arrival

	held      []blockID // its KV, from head to tail
	stored    int       // how many of held have a hash
	computed  int       // tokens that have KV, or will when the current step ends
	hit       int       // tokens found in the cache at its latest admission
	prefillTo int       // tokens it had at its latest admission; the rest are decoded

	firstUsed, offered int           // the range of its blocks that it has loaded from the lower tiers or offered to them
	loadedAt           time.Duration // when its latest load ends
	heldUntil          time.Duration // the end of its lease

	prev, next *Request // in the waiting queue, or among those holding
}

type state uint8

const (
	fresh state = iota
	waiting
	loading // its hit in a lower tier, or another engine's KV, is on its way to the GPU
	running
	leaving // aborted in the middle of a step
	holding // finished, with its blocks kept for another engine
	done
)

// Progress is what has become of a request. Times are on the caller's timeline.
type Progress struct {
	Generated         int // output tokens so far
	CachedTokens      int // the hit at its first admission, in all tiers
	TransferredTokens int // of the prompt, those that another engine is to send
	Preemptions       int

	Arrived    time.Duration
	Scheduled  time.Duration // the start of its first step
	FirstToken time.Duration
	LastToken  time.Duration // the latest token so far
}

// Progress returns what has become of the request so far.
func (r *Request) Progress() Progress { return r.progress }

// Generated counts the request's output tokens so far.
func (r *Request) Generated() int { return r.progress.Generated }

// Finished reports whether the request has all its output.
func (r *Request) Finished() bool { return r.progress.Generated == r.OutputTokens }

func (r *Request) tokens() int { return r.PromptTokens + r.progress.Generated }

func (r *Request) blockHash(i int) kv.Hash {
	if i < len(r.Blocks) {
		return r.Blocks[i]
	}
	// Any arbitrary 64 bits keep these apart from real hashes and from a trace's small numbers.
	const private = 0xd1b54a32d192ed03
	return kv.Hash{Hi: private ^ r.serial, Lo: uint64(i)}
}

// queue is a list threaded through its requests, so that leaving from the middle costs nothing.
type queue struct {
	head, tail *Request
	len        int
}

func (q *queue) pushBack(r *Request)  { q.insert(r, q.tail, nil) }
func (q *queue) pushFront(r *Request) { q.insert(r, nil, q.head) }

func (q *queue) insert(r, prev, next *Request) {
	q.join(prev, r)
	q.join(r, next)
	q.len++
}

func (q *queue) remove(r *Request) {
	q.join(r.prev, r.next)
	r.prev, r.next = nil, nil
	q.len--
}

// join makes b follow a. Nil stands for the queue's ends.
func (q *queue) join(a, b *Request) {
	if a == nil {
		q.head = b
	} else {
		a.next = b
	}
	if b == nil {
		q.tail = a
	} else {
		b.prev = a
	}
}
