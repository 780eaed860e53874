package engine

import "github.com/inferrail/inferrail/internal/kv"

// Event is a change to one tier of the cache.
//
// On the GPU, a step has one store for the blocks that each request fills, copies of blocks already cached included,
// and before it one removal for each cached block that was reused to hold them. The lower tiers never hold a block
// twice, and their events follow the GPU's.
type Event struct {
	Kind   kv.EventKind
	Tier   kv.Tier
	Blocks []kv.Hash // none for a clear, and one for a removal from the GPU

	// A store is of Request's blocks from the one at index First on. Parent is the block before that, if there is one.
	Request *Request
	First   int
	Parent  kv.Hash
}

// EventID is the number by which published events know a block. It is not the gateway's hash, as a real engine's is not.
func EventID(h kv.Hash) uint64 { return kv.Mix(h.Hi) ^ h.Lo }

// AppendEventIDs appends the EventID of each block.
func AppendEventIDs(ids []uint64, blocks []kv.Hash) []uint64 {
	for _, h := range blocks {
		ids = append(ids, EventID(h))
	}
	return ids
}

// Events returns the batch of the step that ended last, which is empty unless Config.Events is set. It is valid until
// the next EndStep. A reset takes no step, so its clear waits for the next one.
func (e *Engine) Events() []Event { return e.published.gpu }

// Held lists the blocks in a tier, once for each copy and in no particular order. Between steps that is what the events
// so far add up to, but for a reset that is yet to be announced.
func (e *Engine) Held(tier kv.Tier) []kv.Hash {
	p := &e.pool
	if tier != kv.GPU {
		p = e.lower(tier)
	}
	var held []kv.Hash
	for _, b := range p.blocks[min(1, len(p.blocks)):] {
		if b.chain != unhashed {
			held = append(held, b.hash)
		}
	}
	return held
}

// batch collects one step's events. An engine has two, and fills one while its driver reads the other.
type batch struct {
	gpu, lower []Event
	hashes     []kv.Hash // backs the events' Blocks
}

func (b *batch) add(event Event, firstHash int) {
	event.Blocks = b.hashes[firstHash:len(b.hashes):len(b.hashes)]
	if event.Tier == kv.GPU {
		b.gpu = append(b.gpu, event)
	} else {
		b.lower = append(b.lower, event)
	}
}

func (e *Engine) noteStored(tier kv.Tier, r *Request, from, to int) {
	if !e.config.Events || from == to {
		return
	}
	b, event := &e.pending, Event{Kind: kv.Stored, Tier: tier, Request: r, First: from}
	if from > 0 {
		event.Parent = r.blockHash(from - 1)
	}
	for i := from; i < to; i++ {
		b.hashes = append(b.hashes, r.blockHash(i))
	}
	b.add(event, len(b.hashes)-(to-from))
}

// noteEvictions announces what is lost by taking the first n free blocks of a tier.
func (e *Engine) noteEvictions(tier kv.Tier, p *pool, n int) {
	if !e.config.Events {
		return
	}
	b := &e.pending
	first := len(b.hashes)
	for id := p.blocks[nullBlock].next; n > 0; id, n = p.blocks[id].next, n-1 {
		if p.blocks[id].chain != unhashed {
			b.hashes = append(b.hashes, p.blocks[id].hash)
		}
		if len(b.hashes) > first && (tier == kv.GPU || n == 1) {
			b.add(Event{Kind: kv.Removed, Tier: tier}, first)
			first = len(b.hashes)
		}
	}
}

// noteCleared merges resets that follow each other, so that an idle engine's batch cannot grow.
func (e *Engine) noteCleared() {
	b := &e.pending
	if n := len(b.gpu); e.config.Events && (n == 0 || b.gpu[n-1].Kind != kv.Cleared) {
		b.gpu = append(b.gpu, Event{Kind: kv.Cleared})
	}
}

func (e *Engine) publish() {
	e.pending.gpu = append(e.pending.gpu, e.pending.lower...)
	clear(e.pending.lower)
	clear(e.published.gpu)
	spent := e.published
	e.published, e.pending = e.pending, batch{gpu: spent.gpu[:0], lower: spent.lower[:0], hashes: spent.hashes[:0]}
}
