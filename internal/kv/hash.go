// Package kv names blocks of KV cache. It imports nothing from this module.
package kv

import (
	"math/bits"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// Hash names a block together with everything before it: two prompts have the same hash at a position only if they
// are equal up to there. Hashes live in memory only and differ between byte orders.
type Hash struct{ Hi, Lo uint64 }

// Root starts a chain. Prompts share cache only if all the parts of their root (model, adapter, salt) are equal.
func Root(parts ...string) Hash {
	var h Hash
	for _, part := range parts {
		h = h.link(xxh3.HashString128(part))
	}
	return h
}

// Next returns the hash of the block that holds content and follows h.
func (h Hash) Next(content []byte) Hash {
	return h.link(xxh3.Hash128(content))
}

// NextTokens is Next for token ids.
func (h Hash) NextTokens(tokens []uint32) Hash { return h.Next(bytesOf(tokens)) }

func bytesOf(tokens []uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(tokens))), 4*len(tokens))
}

// link chains the digest of a block's content to its parent. A Feistel round scrambles the parent without losing any
// of it, so two chains meet only by a 128-bit accident, and the costly digests do not wait for one another.
func (h Hash) link(content xxh3.Uint128) Hash {
	hi, lo := bits.Mul64(h.Lo, 0x9e3779b97f4a7c15)
	return Hash{Hi: h.Lo ^ content.Hi, Lo: h.Hi ^ hi ^ lo ^ content.Lo}
}

// AppendBlocks appends the hash of each full block of tokens, chained from parent. Engines cache no partial block,
// so the remainder is left out.
func AppendBlocks(dst []Hash, parent Hash, tokens []uint32, blockSize int) []Hash {
	for ; len(tokens) >= blockSize; tokens = tokens[blockSize:] {
		parent = parent.link(xxh3.Hash128(bytesOf(tokens[:blockSize])))
		dst = append(dst, parent)
	}
	return dst
}

// AppendDigests is the costly half of AppendBlocks, which needs no parent. Link is the other.
func AppendDigests(dst []Hash, tokens []uint32, blockSize int) []Hash {
	for ; len(tokens) >= blockSize; tokens = tokens[blockSize:] {
		dst = append(dst, Hash(xxh3.Hash128(bytesOf(tokens[:blockSize]))))
	}
	return dst
}

// Link returns the hash of the block that has this digest and follows h.
func (h Hash) Link(digest Hash) Hash { return h.link(xxh3.Uint128(digest)) }

// Mix scrambles x, with the finaliser of SplitMix64.
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
