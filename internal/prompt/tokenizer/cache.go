package tokenizer

import (
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/prompt/lru"
)

const (
	// minCachedBytes is the length below which a piece is as quick to encode as to remember.
	minCachedBytes = 24
	// entryTokens is an entry's own size, counted in ids, so that the token limit also limits memory.
	entryTokens = 32
)

// Cache encodes as its Tokenizer does, and remembers the ids of the most recently seen pieces of text. A piece is
// the text between special tokens, such as one message of a chat, or about a kilobyte of a longer one. A Cache is safe
// for concurrent use.
type Cache struct {
	tokenizer *Tokenizer
	pieces    *lru.Cache[[]uint32]
	misses    atomic.Uint64
}

// NewCache returns a cache that holds up to limit tokens, in about 4 bytes each.
func NewCache(t *Tokenizer, limit int) *Cache {
	return &Cache{tokenizer: t, pieces: lru.New[[]uint32](limit)}
}

// Encode is Tokenizer.Encode.
func (c *Cache) Encode(dst []uint32, text []byte) ([]uint32, error) {
	s := c.tokenizer.borrow()
	defer c.tokenizer.release(s)
	return c.tokenizer.outer.split(dst, text, textStart, func(dst []uint32, text []byte, where place) ([]uint32, error) {
		return c.encodeBetween(s, dst, text, where)
	})
}

// Stats counts the pieces that were found, and those that had to be encoded.
func (c *Cache) Stats() (hits, misses uint64) {
	return c.pieces.Hits(), c.misses.Load()
}

// encodeBetween encodes a long text piece by piece. Once it has found all the pieces, the text has repeated as a
// whole, and is remembered as one entry that later requests find without cutting it up.
func (c *Cache) encodeBetween(s *scratch, dst []uint32, text []byte, where place) (_ []uint32, err error) {
	if len(text) <= minCutBytes+cutWindowBytes {
		dst, _, err = c.encodePieces(s, dst, text, where)
		return dst, err
	}
	key, start := c.key(text, where), len(dst)
	if ids, found := c.pieces.Get(key); found {
		return append(dst, ids...), nil
	}
	dst, repeated, err := c.encodePieces(s, dst, text, where)
	if err == nil && repeated {
		c.put(key, dst[start:])
	}
	return dst, err
}

func (c *Cache) encodePieces(s *scratch, dst []uint32, text []byte, where place) (_ []uint32, allFound bool, err error) {
	allFound = true
	for ; len(text) > 0 && err == nil; where = afterCut {
		piece := text[:c.tokenizer.cuts.pieceLen(text)]
		if text = text[len(piece):]; len(piece) < minCachedBytes {
			dst, err = c.tokenizer.encodePiece(s, dst, piece, where)
			continue
		}
		key, start := c.key(piece, where), len(dst)
		if ids, found := c.pieces.Get(key); found {
			dst = append(dst, ids...)
			continue
		}
		allFound = false
		c.misses.Add(1)
		if dst, err = c.tokenizer.encodePiece(s, dst, piece, where); err == nil {
			c.put(key, dst[start:])
		}
	}
	return dst, allFound, err
}

// key tells a piece's places apart only if the tokenizer does.
func (c *Cache) key(piece []byte, where place) xxh3.Uint128 {
	key := xxh3.Hash128(piece)
	if c.tokenizer.addsSpace() {
		key.Lo += uint64(where)
	}
	return key
}

func (c *Cache) put(key xxh3.Uint128, ids []uint32) {
	c.pieces.Put(key, slices.Clone(ids), len(ids)+entryTokens)
}
