package recording

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"

	"github.com/inferrail/inferrail/internal/kv"
)

// idBits is as many as every reader of JSON keeps of a number.
const idBits = 53

// The first halves of what is enciphered for ids that are no block's.
const (
	freshDomain = iota
	sessionDomain
)

// ids enciphers hashes under a key that exists only in this process's memory. Anyone can compute the hash of a prompt
// that they guess, but not its id.
type ids struct {
	cipher cipher.Block
	count  uint64
	block  [aes.BlockSize]byte
}

func newIDs() *ids {
	var key [16]byte
	_, _ = rand.Read(key[:])      // it never fails
	c, _ := aes.NewCipher(key[:]) // nor does this, at this size
	return &ids{cipher: c}
}

// ofBlock takes the block's first token as well, because a hash may cover several blocks.
func (k *ids) ofBlock(h kv.Hash, start int) uint64 { return k.encipher(h.Hi, h.Lo+uint64(start)) }

func (k *ids) ofSession(digest uint64) uint64 { return k.encipher(sessionDomain, digest) }

// fresh returns an id for something that equals nothing else.
func (k *ids) fresh() uint64 {
	k.count++
	return k.encipher(freshDomain, k.count)
}

func (k *ids) encipher(hi, lo uint64) uint64 {
	binary.LittleEndian.PutUint64(k.block[:8], hi)
	binary.LittleEndian.PutUint64(k.block[8:], lo)
	k.cipher.Encrypt(k.block[:], k.block[:])
	return binary.LittleEndian.Uint64(k.block[:]) >> (64 - idBits)
}
