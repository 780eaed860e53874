package simserver

import "sync"

const (
	maxShelfEntries = 1 << 14
	maxShelfBytes   = 128 << 20
)

// shelf keeps values up to a number and a size, and drops the oldest to stay within them. The newest always stays.
type shelf[K comparable, V any] struct {
	mu     sync.Mutex // guards the rest
	values map[K]*shelved[K, V]
	order  []*shelved[K, V] // oldest first, and those that have been replaced too
	bytes  int
}

type shelved[K comparable, V any] struct {
	key   K
	value V
	bytes int
}

func (s *shelf[K, V]) get(key K) (value V, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry, ok := s.values[key]; ok {
		return entry.value, true
	}
	return value, false
}

func (s *shelf[K, V]) put(key K, value V, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[K]*shelved[K, V]{}
	}
	entry := &shelved[K, V]{key, value, bytes}
	s.values[key], s.order, s.bytes = entry, append(s.order, entry), s.bytes+bytes
	for len(s.order) > maxShelfEntries || s.bytes > maxShelfBytes && len(s.order) > 1 {
		oldest := s.order[0]
		s.order[0] = nil
		s.order, s.bytes = s.order[1:], s.bytes-oldest.bytes
		if s.values[oldest.key] == oldest {
			delete(s.values, oldest.key)
		}
	}
}
