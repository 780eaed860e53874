package index

import "math/bits"

// maxSpareBlocks bounds the memory that waits for reuse, to 1 MiB.
const maxSpareBlocks = 1 << 17

// spares recycles the memory of evicted runs. A full index evicts as much as it records, so this keeps long prompts
// away from the allocator, whose sweeping and page faults would otherwise be paid under the router's lock.
type spares struct {
	bySize map[int][][]uint64
	blocks int
}

// take returns room for n hashes, in one of eight sizes between each power of two and the next.
func (s *spares) take(n int) []uint64 {
	step := 1 << max(bits.Len(uint(n))-4, 0)
	size := (n + step - 1) / step * step
	free := s.bySize[size]
	if len(free) == 0 {
		return make([]uint64, n, size)
	}
	last := len(free) - 1
	memory := free[last]
	free[last], s.bySize[size], s.blocks = nil, free[:last], s.blocks-size
	return memory[:n]
}

// keep takes back what take returned.
func (s *spares) keep(memory []uint64) {
	if s.blocks+cap(memory) > maxSpareBlocks {
		clear(s.bySize) // these sizes are no longer asked for
		s.blocks = 0
		return
	}
	s.bySize[cap(memory)], s.blocks = append(s.bySize[cap(memory)], memory), s.blocks+cap(memory)
}
