package cluster

import (
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/router"
)

// What waits for a store that is away. The oldest goes first.
const (
	maxQueuedPlacements = 1 << 14
	maxQueuedHashes     = 1 << 20
	maxKeptOwnerships   = 1 << 16
)

// messageSpelledHashes ends a message of placements, with the one that takes it past this.
const messageSpelledHashes = 1 << 15

// placementQueue holds own placements until the store has them. One goroutine uses it.
type placementQueue struct {
	items  []queuedPlacement
	hashes int
}

type queuedPlacement struct {
	router.Placement
	exported time.Time
}

func hashesOf(p *router.Placement) int { return len(p.Blocks) + len(p.Outline) }

func (q *placementQueue) push(now time.Time, list []router.Placement) (dropped int) {
	for _, p := range list {
		q.items, q.hashes = append(q.items, queuedPlacement{p, now}), q.hashes+hashesOf(&p)
	}
	for ; len(q.items) > maxQueuedPlacements || q.hashes > maxQueuedHashes; dropped++ {
		q.pop(1)
	}
	return dropped
}

// next returns the oldest, as many as make a message. They stay until pop.
func (q *placementQueue) next(now time.Time, d *dictionary) (list []placement) {
	for i, spelled := 0, 0; i < min(len(q.items), maxPlacements) && spelled < messageSpelledHashes; i++ {
		item := &q.items[i]
		p := placement{item.Placement, d.shorten(item.Blocks), d.shorten(item.Outline)}
		p.Age += now.Sub(item.exported)
		list, spelled = append(list, p), spelled+len(p.blocks.rest)+len(p.outline.rest)
	}
	return list
}

func (q *placementQueue) pop(n int) {
	for i := range n {
		q.hashes -= hashesOf(&q.items[i].Placement)
	}
	clear(q.items[:n])
	q.items = q.items[n:]
}

// ownershipLog holds the latest responses made through this gateway. It keeps those that were sent, too, for a store that
// comes back empty: a conversation's next turn replaces a lost placement, but nothing repeats an ownership.
type ownershipLog struct {
	mu         sync.Mutex // guards the rest; requests hold it for an append
	items      []ownership
	start, end int64 // serials of the first of items, and of the first unsent
}

// add reports whether it pushed out one that had not been sent.
func (l *ownershipLog) add(o ownership) (dropped bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.items) == maxKeptOwnerships {
		l.items, l.start = l.items[1:], l.start+1
		dropped, l.end = l.end < l.start, max(l.end, l.start)
	}
	l.items = append(l.items, o)
	return dropped
}

// next returns unsent ones, as many as make a message, and what to call sent with. Items are never overwritten.
func (l *ownershipLog) next() (list []ownership, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list = l.items[l.end-l.start:]
	list = list[:min(len(list), maxOwnerships)]
	return list, l.end + int64(len(list))
}

// sent marks those before end as sent, and the rest as not.
func (l *ownershipLog) sent(end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end = max(end, l.start)
}
