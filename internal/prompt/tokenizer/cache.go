package tokenizer

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
)

const (
	// minCachedBytes is the length below which a piece is as quick to encode as to remember.
	minCachedBytes = 24
	// A long piece is cut once it has minCutBytes, at a point chosen among the next cutWindowBytes.
	minCutBytes    = 1024
	cutWindowBytes = 1024
	// entryTokens is an entry's own size, counted in ids, so that the token limit also limits memory.
	entryTokens = 32
)

// Cache encodes as its Tokenizer does, and remembers the ids of the most recently seen pieces of text. A piece is
// the text between added tokens, such as one message of a chat, or about a kilobyte of a longer one. A Cache is safe
// for concurrent use.
type Cache struct {
	tokenizer *Tokenizer
	limit     int

	mu           sync.Mutex // guards the fields below, and the entries' links
	entries      map[xxh3.Uint128]*entry
	ring         entry // ring.next is the most recently used entry, and ring.prev the least
	tokens       int
	hits, misses uint64
}

type entry struct {
	key        xxh3.Uint128
	ids        []uint32 // never changed, so read without the lock
	prev, next *entry
}

// NewCache returns a cache that holds up to limit tokens, in about 4 bytes each.
func NewCache(t *Tokenizer, limit int) *Cache {
	c := &Cache{tokenizer: t, limit: limit, entries: map[xxh3.Uint128]*entry{}}
	c.ring.prev, c.ring.next = &c.ring, &c.ring
	return c
}

// Encode is Tokenizer.Encode.
func (c *Cache) Encode(dst []uint32, text []byte) ([]uint32, error) {
	return c.tokenizer.added.split(dst, text, c.encodeBetween)
}

// Stats counts the pieces that were found, and those that had to be encoded.
func (c *Cache) Stats() (hits, misses uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hits, c.misses
}

func (c *Cache) encodeBetween(dst []uint32, text []byte) (_ []uint32, err error) {
	for len(text) > 0 && err == nil {
		n := c.tokenizer.pieceLen(text)
		dst, err = c.encodePiece(dst, text[:n])
		text = text[n:]
	}
	return dst, err
}

func (c *Cache) encodePiece(dst []uint32, piece []byte) ([]uint32, error) {
	if len(piece) < minCachedBytes {
		return c.tokenizer.encodePiece(dst, piece)
	}
	key := xxh3.Hash128(piece)
	if e := c.get(key); e != nil {
		return append(dst, e.ids...), nil
	}
	start := len(dst)
	dst, err := c.tokenizer.encodePiece(dst, piece)
	if err == nil && len(dst)-start+entryTokens <= c.limit {
		c.put(&entry{key: key, ids: slices.Clone(dst[start:])})
	}
	return dst, err
}

func (c *Cache) get(key xxh3.Uint128) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		c.misses++
		return nil
	}
	c.hits++
	e.unlink()
	e.linkAfter(&c.ring)
	return e
}

func (c *Cache) put(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[e.key] != nil { // another request encoded the same piece meanwhile
		return
	}
	c.entries[e.key] = e
	e.linkAfter(&c.ring)
	c.tokens += len(e.ids) + entryTokens
	for c.tokens > c.limit {
		oldest := c.ring.prev
		oldest.unlink()
		delete(c.entries, oldest.key)
		c.tokens -= len(oldest.ids) + entryTokens
	}
}

func (e *entry) unlink() { e.prev.next, e.next.prev = e.next, e.prev }

func (e *entry) linkAfter(prev *entry) {
	e.prev, e.next = prev, prev.next
	prev.next.prev, prev.next = e, e
}

// pieceLen measures the first piece of text, which has no added token of the early kind. The piece ends where the
// pattern allows a cut, so encoding the pieces one by one gives the ids of the whole.
func (t *Tokenizer) pieceLen(text []byte) int {
	if len(text) <= minCutBytes || len(t.addedLate.spaced) > 0 {
		return len(text)
	}
	at := landmark(text[:min(len(text), minCutBytes+cutWindowBytes)])
	for at < len(text) && (text[at] != ' ' && text[at-1] != '\n' || !t.pattern.cutsAt(text, at)) {
		at++
	}
	return at
}

// landmark picks one in four of the line or sentence ends after minCutBytes, by the text just before them. Two texts
// that differ only near their start soon pick the same one, and share every piece from there on. Without any it
// returns minCutBytes, which still serves texts that differ only near their end.
func landmark(text []byte) int {
	const goldenRatio = 0x9E3779B97F4A7C15
	for _, end := range [...]byte{'\n', '.'} {
		for at := minCutBytes; ; {
			i := bytes.IndexByte(text[at:], end)
			if i < 0 {
				break
			}
			if at += i + 1; binary.LittleEndian.Uint64(text[at-8:])*goldenRatio>>62 == 0 {
				return at
			}
		}
	}
	return minCutBytes
}
