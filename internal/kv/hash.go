// Package kv names blocks of KV cache. It imports nothing from this module.
package kv

import (
	"encoding/binary"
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

// link chains a digest of a block's content, not the content itself, which spares a copy next to the parent.
func (h Hash) link(content xxh3.Uint128) Hash {
	var pair [32]byte
	binary.LittleEndian.PutUint64(pair[0:], h.Hi)
	binary.LittleEndian.PutUint64(pair[8:], h.Lo)
	binary.LittleEndian.PutUint64(pair[16:], content.Hi)
	binary.LittleEndian.PutUint64(pair[24:], content.Lo)
	return Hash(xxh3.Hash128(pair[:]))
}

// AppendBlocks appends the hash of each full block of tokens, chained from parent. Engines cache no partial block,
// so the remainder is left out.
func AppendBlocks(dst []Hash, parent Hash, tokens []uint32, blockSize int) []Hash {
	for ; len(tokens) >= blockSize; tokens = tokens[blockSize:] {
		parent = parent.Next(unsafe.Slice((*byte)(unsafe.Pointer(&tokens[0])), 4*blockSize))
		dst = append(dst, parent)
	}
	return dst
}

// Mix scrambles x, with the finaliser of SplitMix64.
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
