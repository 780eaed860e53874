package engine

import (
	"math/bits"

	"github.com/inferrail/inferrail/internal/kv"
)

// blockID is a block's place in the pool.
type blockID int32

const (
	// nullBlock is the block that vLLM reserves. Here it anchors the free list and ends each bucket's chain.
	nullBlock blockID = 0
	// unhashed is the chain link of a block that is in no bucket.
	unhashed blockID = -1
)

type block struct {
	hash       kv.Hash
	refs       int32
	prev, next blockID // in the free list, while refs is 0
	chain      blockID // the next block in its bucket
}

// pool is vLLM's BlockPool: requests share blocks by reference, and a free block keeps its hash, and so serves hits,
// until it is handed out again.
//
// Hashes are found through buckets chained by the blocks themselves. Unlike a Go map, that allocates nothing, and it
// has room for the several blocks with one hash that arise when a cached block is computed again.
type pool struct {
	blocks  []block
	buckets []blockID
	shift   int // from a mixed hash to its bucket
	free    int
}

func newPool(numBlocks int) pool {
	bucketBits := bits.Len(uint(numBlocks)) + 1
	p := pool{blocks: make([]block, numBlocks), buckets: make([]blockID, 1<<bucketBits), shift: 64 - bucketBits}
	for id := blockID(1); int(id) < numBlocks; id++ {
		p.blocks[id].chain = unhashed
		p.linkAfter(p.blocks[nullBlock].prev, id)
	}
	return p
}

// used counts the blocks that requests hold.
func (p *pool) used() int { return len(p.blocks) - 1 - p.free }

// bucket mixes the hash, since one that stands for a trace's block id may be a small number.
func (p *pool) bucket(h kv.Hash) *blockID {
	const golden = 0x9e3779b97f4a7c15
	return &p.buckets[(h.Hi*golden+h.Lo)*golden>>p.shift]
}

// find returns the block that has had this hash longest, or nullBlock.
func (p *pool) find(h kv.Hash) blockID {
	id := *p.bucket(h)
	for id != nullBlock && p.blocks[id].hash != h {
		id = p.blocks[id].chain
	}
	return id
}

// pin takes a reference to a block that find returned.
func (p *pool) pin(id blockID) {
	b := &p.blocks[id]
	if b.refs == 0 {
		p.unlink(id)
	}
	b.refs++
}

// take hands out the first free block, evicting what it held. There must be one.
func (p *pool) take() blockID {
	id := p.blocks[nullBlock].next
	p.pin(id)
	p.evict(id)
	return id
}

// store makes a block that has no hash findable.
func (p *pool) store(id blockID, h kv.Hash) {
	link := p.bucket(h)
	for *link != nullBlock {
		link = &p.blocks[*link].chain
	}
	*link = id
	p.blocks[id].hash, p.blocks[id].chain = h, nullBlock
}

func (p *pool) evict(id blockID) {
	b := &p.blocks[id]
	if b.chain == unhashed {
		return
	}
	link := p.bucket(b.hash)
	for *link != id {
		link = &p.blocks[*link].chain
	}
	*link, b.chain = b.chain, unhashed
}

// release drops a request's references from its tail to its head, so that a prefix outlives what follows it. Blocks
// with nothing to offer go to the front of the free list.
func (p *pool) release(ids []blockID) {
	for i := len(ids) - 1; i >= 0; i-- {
		b := &p.blocks[ids[i]]
		b.refs--
		switch {
		case b.refs > 0:
		case b.chain == unhashed:
			p.linkAfter(nullBlock, ids[i])
		default:
			p.linkAfter(p.blocks[nullBlock].prev, ids[i])
		}
	}
}

// reset forgets every hash, unless a block is in use.
func (p *pool) reset() bool {
	if p.used() > 0 {
		return false
	}
	clear(p.buckets)
	for id := range p.blocks {
		p.blocks[id].chain = unhashed
	}
	return true
}

// refresh makes a free block the last to be taken.
func (p *pool) refresh(id blockID) {
	p.unlink(id)
	p.linkAfter(p.blocks[nullBlock].prev, id)
}

func (p *pool) linkAfter(prev, id blockID) {
	next := p.blocks[prev].next
	p.blocks[id].prev, p.blocks[id].next = prev, next
	p.blocks[prev].next, p.blocks[next].prev = id, id
	p.free++
}

func (p *pool) unlink(id blockID) {
	b := &p.blocks[id]
	p.blocks[b.prev].next, p.blocks[b.next].prev = b.next, b.prev
	p.free--
}
