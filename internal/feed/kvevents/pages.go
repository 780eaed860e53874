package kvevents

import (
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

// maxPages bounds the pages of one rank, at about 45 bytes each.
const maxPages = 1 << 23

// pages regroups an engine's pages into our larger blocks, each under the id of its last page. SGLang's are one token by
// default. A prompt may fork after any of them, so each has to be remembered with the tokens before it in its block.
type pages struct {
	table map[uint64]page
	ids   []uint64 // of the batch being translated
}

type page struct {
	block  *block
	tokens int32 // of the block, up to this page's end
	copies int32
}

// block is one of ours, complete or not.
type block struct {
	parent    uint64
	hasParent bool
	root      *kv.Hash // if it has no parent
	tokens    []uint32
}

// store rewrites event to hold the blocks that e completes, and appends their digests to dst.
func (p *pages) store(dst []kv.Hash, event *kv.Event, e *kvevent.Event) []kv.Hash {
	size := event.BlockTokens
	b := &block{parent: e.Parent, hasParent: e.HasParent, tokens: make([]uint32, 0, size)}
	if event.IDs = nil; !e.HasParent {
		b.root = new(event.Root)
	} else if parent, known := p.table[e.Parent]; !known {
		return dst // nothing tells where in a block these pages fall
	} else if from := parent.block; int(parent.tokens) < size {
		b.parent, b.hasParent, b.root, b.tokens = from.parent, from.hasParent, from.root, append(b.tokens, from.tokens[:parent.tokens]...)
	}
	if event.Parent, event.HasParent = b.parent, b.hasParent; b.root != nil {
		event.Root = *b.root
	}
	if p.table == nil {
		p.table = map[uint64]page{}
	}
	firstID, firstDigest := len(p.ids), len(dst)
	for i, id := range e.Hashes {
		if len(b.tokens) >= size {
			b = &block{parent: e.Hashes[i-1], hasParent: true, tokens: make([]uint32, 0, size)}
		}
		b.tokens = append(b.tokens, e.Tokens[i*e.BlockSize:][:e.BlockSize]...)
		if p.table[id] = (page{b, int32(len(b.tokens)), p.table[id].copies + 1}); len(b.tokens) == size {
			p.ids, dst = append(p.ids, id), kv.AppendDigests(dst, b.tokens, size)
		}
	}
	event.IDs, event.Digests = p.ids[firstID:], dst[firstDigest:]
	return dst
}

// remove returns those of the ids that may name blocks. Engines evict from the end of a prompt, so a block's last page
// never outlasts its others.
func (p *pages) remove(ids []uint64) []uint64 {
	if len(p.table) == 0 {
		return ids
	}
	first := len(p.ids)
	for _, id := range ids {
		page, known := p.table[id]
		if !known || int(page.tokens) == cap(page.block.tokens) {
			p.ids = append(p.ids, id)
		}
		if page.copies--; page.copies > 0 {
			p.table[id] = page
		} else {
			delete(p.table, id)
		}
	}
	return p.ids[first:]
}
