package prompt

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt/lru"
)

const (
	// minStretchBytes weighs the lookups for a known prompt against the text after its last stretch, which is tokenized.
	minStretchBytes = 8 << 10
	// stretchEntryBytes is the size of a remembered stretch, apart from its hashes and tokens.
	stretchEntryBytes = 160
)

// chain is the block hashes of a prompt's first tokens.
type chain struct {
	root      kv.Hash
	blockSize int
	blocks    []kv.Hash
}

func (c *chain) last() kv.Hash {
	if len(c.blocks) == 0 {
		return c.root
	}
	return c.blocks[len(c.blocks)-1]
}

// extend adds the full blocks among tokens, and returns the tokens that are left over.
func (c *chain) extend(tokens []uint32) (rest []uint32) {
	c.blocks = kv.AppendBlocks(c.blocks, c.last(), tokens, c.blockSize)
	return tokens[len(tokens)-len(tokens)%c.blockSize:]
}

// stretch is what some text adds to a chain. It runs from one special token to another, so it has the same tokens in any
// prompt. A conversation's next turn thus gets the hashes of the earlier ones without going through their tokens.
type stretch struct {
	blocks []kv.Hash
	rest   []uint32 // the tokens after the last full block
}

// stretches are keyed by their text and all that came before it.
type stretches = lru.Cache[stretch]

// hashStretches adds to c the tokens and then the text, up to the end of its last stretch. It returns what is left of both.
func (e *Encoder) hashStretches(c *chain, tokens []uint32, text []byte) (_ []uint32, _ []byte, err error) {
	for {
		end := e.model.nextBreak(text, minStretchBytes)
		if end == len(text) {
			return tokens, text, nil
		}
		key := xxh3.Uint128(c.last().NextTokens(tokens).Next(text[:end]))
		key.Hi += uint64(c.blockSize)
		s, known := e.stretches.Get(key)
		if known {
			c.blocks = append(c.blocks, s.blocks...)
		} else {
			if tokens, err = e.model.tokenize(tokens, text[:end]); err != nil {
				return nil, nil, err
			}
			first := len(c.blocks)
			s.rest = slices.Clone(c.extend(tokens))
			s.blocks = slices.Clone(c.blocks[first:])
			e.stretches.Put(key, s, stretchEntryBytes+16*len(s.blocks)+4*len(s.rest))
		}
		tokens, text = append(tokens[:0], s.rest...), text[end:]
	}
}
