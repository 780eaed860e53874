package engine

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// step is a step while it is being planned.
type step struct {
	start     time.Duration
	budget    int // tokens left to compute
	decodes   int
	prefill   time.Duration
	preempted bool
}

// BeginStep plans the next step and returns when it will end, or reports that there is no work. The step starts at
// now, but not before the last one ended nor, on an idle engine, before its first request arrived. So a driver that
// passes each step's end back in keeps an exact timeline, however late its timers fire.
func (e *Engine) BeginStep(now time.Duration) (end time.Duration, ok bool) {
	if e.stepping {
		panic("engine: BeginStep during a step")
	}
	s := step{start: max(now, e.stepEnd), budget: e.config.MaxNumBatchedTokens}
	e.allocated, e.arrived = e.allocated[:0], e.arrived[:0]
	if len(e.running) == 0 && len(e.loading) == 0 {
		if e.waiting.head == nil {
			return 0, false
		}
		s.start = max(s.start, e.waiting.head.progress.Arrived)
	}
	e.Expire(s.start)
	e.noteArrivals(s.start)
	e.continueRunning(&s)
	if !s.preempted && e.admitLoaded(&s) {
		e.admitWaiting(&s)
	}
	e.stats.ComputedTokens += int64(e.config.MaxNumBatchedTokens - s.budget)
	e.stepping, e.stepEnd = true, s.start+s.prefill+e.config.Latency.Decode(s.decodes)
	if s.budget == e.config.MaxNumBatchedTokens {
		e.stepEnd = e.idleUntil(s.start)
	}
	return e.stepEnd, true
}

// EndStep completes the step, and returns the requests that it gave a token. Those that are Finished have left the
// engine. The slice is valid until the next EndStep.
func (e *Engine) EndStep() []*Request {
	if !e.stepping {
		panic("engine: EndStep without a step")
	}
	e.stepping = false
	if e.config.Events {
		e.publish()
	}
	clear(e.yielded)
	e.yielded = e.yielded[:0]
	kept := 0
	for i, r := range e.running {
		if r.state == running && r.computed == r.tokens() {
			e.yield(r)
		}
		if r.Hold && r.Finished() {
			e.hold(r, e.stepEnd)
			continue
		}
		if r.state == leaving || r.Finished() {
			e.retire(r)
			continue
		}
		if kept != i {
			e.running[kept] = r
		}
		kept++
	}
	clear(e.running[kept:])
	e.running = e.running[:kept]
	return e.yielded
}

func (e *Engine) yield(r *Request) {
	p := &r.progress
	if p.Generated == 0 {
		p.FirstToken = e.stepEnd
	}
	p.Generated++
	p.LastToken = e.stepEnd
	if r.Finished() {
		e.stats.Finished++
	}
	e.yielded = append(e.yielded, r)
}

// continueRunning serves running requests in the order of admission: a decode has no precedence over an older prefill.
func (e *Engine) continueRunning(s *step) {
	for i := 0; i < len(e.running) && s.budget > 0; i++ {
		r := e.running[i]
		tokens := min(r.tokens()-r.computed, s.budget)
		for r.computed+tokens > (len(r.held)+e.pool.free)*e.config.BlockSize {
			s.preempted = true
			if e.preemptLast() == r {
				return
			}
		}
		e.compute(s, r, tokens)
	}
}

// preemptLast sends the newest running request to the front of the queue. It keeps its output, and its blocks stay
// cached until something needs them.
func (e *Engine) preemptLast() *Request {
	last := len(e.running) - 1
	r := e.running[last]
	e.running[last] = nil
	e.running = e.running[:last]
	e.pool.release(r.held)
	r.state, r.held = waiting, r.held[:0]
	r.progress.Preemptions++
	e.stats.Preemptions++
	e.waiting.pushFront(r)
	return r
}

func (e *Engine) canAdmit(s *step) bool { return s.budget > 0 && len(e.running) < e.config.MaxNumSeqs }

// admitWaiting starts requests in the order of arrival. One that does not fit holds up all those behind it, and one
// that waits for a load does not.
func (e *Engine) admitWaiting(s *step) {
	var next *Request
	for r := e.waiting.head; r != nil && r.progress.Arrived <= s.start && e.canAdmit(s); r = next {
		next = r.next
		// There must be room for the whole prompt, though blocks are taken chunk by chunk and none is set aside.
		hits, shared := e.lookup(r)
		need := e.config.blocksFor(r.tokens()) - shared
		if !r.expectsKV() && e.onItsWay(r, len(hits)) {
			continue
		}
		if need > e.pool.free {
			return
		}
		switch first, _ := e.lookupLower(r, len(hits), 1); {
		case first == 0 && !r.expectsKV():
			e.admit(r, hits)
			e.start(s, r)
		case need+e.promised() > e.pool.free:
			return
		case r.expectsKV():
			e.admit(r, hits)
			e.startTransfer(r, s.start)
		default:
			e.admit(r, hits)
			e.startLoad(r, s.start)
		}
	}
}

// lookup returns the cached blocks that r starts with, and how many of them running requests hold: the others are
// on the free list, and hitting them takes them off it. The last token is always computed, for its logits.
func (e *Engine) lookup(r *Request) (hits []blockID, shared int) {
	hits = e.hits[:0]
	for i := range (r.tokens() - 1) / e.config.BlockSize {
		id := e.pool.find(r.blockHash(i))
		if id == nullBlock {
			break
		}
		if e.pool.blocks[id].refs > 0 {
			shared++
		}
		hits = append(hits, id)
	}
	e.hits = hits
	return hits, shared
}

// admit takes r out of the queue and gives it the blocks that it hit on the GPU.
func (e *Engine) admit(r *Request, hits []blockID) {
	e.waiting.remove(r)
	for _, id := range hits {
		e.pool.pin(id)
	}
	r.hit = len(hits) * e.config.BlockSize
	r.stored, r.computed, r.prefillTo = len(hits), r.hit, r.tokens()
	if r.progress.Preemptions == 0 {
		r.held = make([]blockID, 0, e.config.blocksFor(r.PromptTokens+r.OutputTokens))
		r.progress.CachedTokens = r.hit
		if e.config.PrefixCaching {
			e.stats.PrefixQueryTokens += int64(r.PromptTokens)
			e.stats.PrefixHitTokens += int64(r.hit)
		}
	}
	r.held = append(r.held, hits...)
}

func (e *Engine) start(s *step, r *Request) {
	e.running, r.state = append(e.running, r), running
	if r.progress.Preemptions == 0 {
		r.progress.Scheduled = s.start
	}
	e.compute(s, r, min(r.tokens()-r.computed, s.budget))
}

// compute puts the next tokens of r in the step. The pool must have the blocks for them. Those that fill up are cached
// now, not when the step ends, so that a request admitted later in the same step hits them.
func (e *Engine) compute(s *step, r *Request, tokens int) {
	if r.computed < r.prefillTo {
		// A chunk costs the difference of two totals, so that a prompt's chunks add up to its P(u, c) exactly.
		before := r.computed - r.hit
		s.prefill += e.config.Latency.Prefill(before+tokens, r.hit) - e.config.Latency.Prefill(before, r.hit)
	} else {
		s.decodes++
	}
	s.budget -= tokens
	r.computed += tokens
	if len(r.held)*e.config.BlockSize < r.computed {
		e.allocate(r)
	}
	if (r.stored+1)*e.config.BlockSize <= r.computed {
		e.cacheFull(r)
	}
	if e.cpu.free > 0 {
		e.offload(r)
	}
}

// allocate gives r a block for every token that it is to have KV for.
func (e *Engine) allocate(r *Request) {
	n := e.config.blocksFor(r.computed) - len(r.held)
	e.noteEvictions(kv.GPU, &e.pool, n)
	for range n {
		r.held = append(r.held, e.pool.take())
	}
}

// cacheFull lets others hit the blocks that r has filled.
func (e *Engine) cacheFull(r *Request) {
	first := r.stored
	for ; e.config.PrefixCaching && (r.stored+1)*e.config.BlockSize <= r.computed; r.stored++ {
		e.pool.store(r.held[r.stored], r.blockHash(r.stored))
	}
	e.noteStored(kv.GPU, r, first, r.stored)
}
