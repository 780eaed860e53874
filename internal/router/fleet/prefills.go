package fleet

import "time"

// prefills is the work on a target that has no first token yet, oldest first. A stream leaves when its first event
// arrives. A request that is not streamed shows nothing, so it leaves when the target should be through with it.
type prefills struct {
	head, tail *Work
	count      int
	streams    int
	tokens     int
	price      time.Duration
	since      time.Duration // when the engine turned to the head
}

func (p *prefills) push(now time.Duration, w *Work) {
	if p.tail == nil {
		p.head, p.since = w, now
	} else {
		p.tail.next = w
	}
	w.prev, p.tail, w.queued = p.tail, w, true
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
		p.head, p.since = w.next, now
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		p.tail = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.prev, w.next, w.queued = nil, nil, false
	p.count--
	p.price -= w.Price
	p.tokens -= w.Tokens
	if w.Stream {
		p.streams--
	}
}

// drain removes the unseen work that the target should have finished by now.
func (p *prefills) drain(now time.Duration, pace float64) {
	for p.head != nil && !p.head.Stream {
		end := p.since + scale(p.head.Price, pace)
		if end > now {
			return
		}
		p.remove(end, p.head)
	}
}

// removeUnseenBefore removes the unseen work just ahead of a stream that has its first token, since engines serve in
// order of arrival. It returns that work's price.
func (p *prefills) removeUnseenBefore(now time.Duration, w *Work) (price time.Duration) {
	for w.prev != nil && !w.prev.Stream {
		price += w.prev.Price
		p.remove(now, w.prev)
	}
	p.since = now
	return price
}

// Queued returns the price of the prefill that the target has yet to do, and how many requests it belongs to.
func (t *Target) Queued(now time.Duration) (price time.Duration, requests int) {
	p := &t.prefills
	if p.head == nil {
		return 0, 0
	}
	pace := t.speed.Pace()
	if p.drain(now, pace); p.head == nil {
		return 0, 0
	}
	return p.price - min(scale(now-p.since, 1/pace), p.head.Price), p.count
}

// QueuedTokens counts the uncached tokens of the requests that Queued last counted.
func (t *Target) QueuedTokens() int { return t.prefills.tokens }

// Prefilled reports whether the target is, by what it has shown or by estimate, through with the work's prompt.
func (t *Target) Prefilled(now time.Duration, w *Work) bool {
	t.prefills.drain(now, t.speed.Pace())
	return !w.queued
}

func scale(d time.Duration, factor float64) time.Duration {
	return time.Duration(float64(d) * factor)
}
