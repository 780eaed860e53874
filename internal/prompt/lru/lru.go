// Package lru remembers the values that were used most recently, by a digest of what they were made from. It imports
// nothing from this module.
package lru

import (
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// Cache holds values up to a total size. It is safe for concurrent use, and a value must not change once it is put.
type Cache[V any] struct {
	limit int
	hits  atomic.Uint64

	mu      sync.Mutex // guards the fields below, and the entries' links
	entries map[xxh3.Uint128]*entry[V]
	ring    entry[V] // ring.next is the most recently used entry, and ring.prev the least
	size    int
}

type entry[V any] struct {
	key        xxh3.Uint128
	value      V
	size       int
	prev, next *entry[V]
}

// New returns an empty cache. The limit has the unit of the sizes that Put is given.
func New[V any](limit int) *Cache[V] {
	c := &Cache[V]{limit: limit, entries: map[xxh3.Uint128]*entry[V]{}}
	c.ring.prev, c.ring.next = &c.ring, &c.ring
	return c
}

// Get returns a key's value, which then counts as the most recently used.
func (c *Cache[V]) Get(key xxh3.Uint128) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		return value, false
	}
	c.hits.Add(1)
	e.unlink()
	e.linkAfter(&c.ring)
	return e.value, true
}

// Put adds a value, unless its key has one or it is larger than the whole cache, and drops the oldest to make room.
func (c *Cache[V]) Put(key xxh3.Uint128, value V, size int) {
	if size > c.limit {
		return
	}
	e := &entry[V]{key: key, value: value, size: size}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key] != nil {
		return
	}
	c.entries[key] = e
	e.linkAfter(&c.ring)
	for c.size += size; c.size > c.limit; {
		oldest := c.ring.prev
		oldest.unlink()
		delete(c.entries, oldest.key)
		c.size -= oldest.size
	}
}

// Hits counts the calls of Get that found a value.
func (c *Cache[V]) Hits() uint64 { return c.hits.Load() }

// Size is the sum of the sizes of the values held.
func (c *Cache[V]) Size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size
}

func (e *entry[V]) unlink() { e.prev.next, e.next.prev = e.next, e.prev }

func (e *entry[V]) linkAfter(prev *entry[V]) {
	e.prev, e.next = prev, prev.next
	prev.next.prev, prev.next = e, e
}
