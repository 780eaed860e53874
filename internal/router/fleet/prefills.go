package fleet

import (
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
)

// prefills is the work on a target that has no first token yet, oldest first. A stream leaves when its first event
// arrives. A request that is not streamed shows nothing, so it leaves when the target should be through with it.
type prefills struct {
	head, tail *Work
	count      int
	streams    int
	tokens     int
	price      time.Duration
	since      time.Duration // when the engine turned to the head
	headPrice  time.Duration // 0 with no head; here so that a decision neither reads the head nor tests for one

	// The part of count and price that is other gateways'.
	guests     int
	guestPrice time.Duration
}

// insert keeps the order of sending. Only another gateway's work can come late, and be ahead of ours.
func (p *prefills) insert(w *Work) {
	var next *Work
	for w.prev = p.tail; w.prev != nil && w.prev.sent > w.sent; w.prev = next.prev {
		next = w.prev
		next.ahead += w.Price
	}
	if w.next, w.queued = next, true; next != nil {
		next.prev = w
	} else {
		p.tail = w
	}
	if w.prev != nil {
		w.prev.next = w
	} else if p.head, p.headPrice = w, w.Price; next == nil {
		p.since = max(p.since, w.sent)
	}
	if w.guest {
		p.guests, p.guestPrice = p.guests+1, p.guestPrice+w.Price
	}
	p.count++
	p.price += w.Price
	p.tokens += w.Tokens
	if w.Stream {
		p.streams++
	}
}

func (p *prefills) remove(now time.Duration, w *Work) {
	if !w.queued {
		return
	}
	if w.prev == nil {
		if p.head, p.headPrice, p.since = w.next, 0, now; p.head != nil {
			p.headPrice = p.head.Price
		}
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		p.tail = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.prev, w.next, w.queued = nil, nil, false
	if w.guest {
		p.guests, p.guestPrice = p.guests-1, p.guestPrice-w.Price
	}
	p.count--
	p.price -= w.Price
	p.tokens -= w.Tokens
	if w.Stream {
		p.streams--
	}
}

// finishPrefill notes that the engine is through with a prompt, and so has evicted what it had to.
func (t *Target) finishPrefill(at time.Duration, w *Work) {
	t.prefills.remove(at, w)
	t.Cache.MakeRoom(&w.blocks)
	t.Outlines.MakeRoom(&w.outline)
}

// Drain finishes the unseen work that the target should be through with by now.
func (t *Target) Drain(now time.Duration) {
	if t.prefills.streams < t.prefills.count || t.stream.promises.due != 0 { // small enough to inline
		t.drainUnseen(now)
	}
}

func (t *Target) drainUnseen(now time.Duration) {
	t.expirePromises(now)
	for p := &t.prefills; p.head != nil && !p.head.Stream; {
		end := p.since + cost.Scale(p.head.Price, t.speed.Drain())
		if end > now {
			return
		}
		t.finishPrefill(end, p.head)
	}
}

// finishUnseenBefore finishes the unseen work just ahead of a stream that has its first token, since engines serve in
// order of arrival. It returns that work's price.
func (t *Target) finishUnseenBefore(now time.Duration, w *Work) (price time.Duration) {
	for w.prev != nil && (!w.prev.Stream || w.prev.guest) {
		price += w.prev.Price
		t.finishPrefill(now, w.prev)
	}
	t.prefills.since = now
	return price
}

// Queued returns the price of the prefill that the target has yet to do, and how many requests it belongs to.
func (t *Target) Queued(now time.Duration) (price time.Duration, requests int) {
	p := &t.prefills
	t.Drain(now)
	return p.price - min(cost.Scale(now-p.since, 1/t.speed.Drain()), p.headPrice), p.count
}

// QueuedTokens counts the uncached tokens of the requests that Queued last counted.
func (t *Target) QueuedTokens() int { return t.prefills.tokens }

// Prefilled reports whether the target is, by what it has shown or by estimate, through with the work's prompt.
func (t *Target) Prefilled(now time.Duration, w *Work) bool {
	t.Drain(now)
	return !w.queued && !w.awaiting
}
