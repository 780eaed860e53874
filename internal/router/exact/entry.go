package exact

import "github.com/inferrail/inferrail/internal/kv"

// entry is what a mirror knows of one engine id. It is packed, because the table of these is most of the memory:
//
//	share number + 1, 22 | offset 12 | span 8 | state 4 | disk 3 | CPU 3 | GPU 12
//
// The last four count copies. An id stands for the span blocks that end at its place. A span of 0 marks an anchor: a
// block that was stored before the mirror began, and vouches for all that is before it.
type entry uint64

const (
	copyBits = 22
	spanBits = 8
	maxSpan  = kv.MaxSpan // all of those bits

	placeShift = copyBits + spanBits
	shareShift = placeShift + offsetBits
	maxShares  = 1 << (64 - shareShift)
)

// copyField returns where the count of a layer's copies stands, and its largest value.
func copyField(l layer) (shift, most entry) {
	return [...]entry{0, 12, 15, 18}[l], [...]entry{1<<12 - 1, 1<<3 - 1, 1<<3 - 1, 1<<4 - 1}[l]
}

func newEntry(sh *share, n, span int) entry {
	return entry(sh.number+1)<<shareShift | entry(n-1)<<placeShift | entry(span)<<copyBits
}

func (e entry) span() int { return int(e >> copyBits & maxSpan) }

// gone reports whether the engine has nothing left under the id.
func (e entry) gone() bool { return e&(1<<copyBits-1) == 0 }

func (e entry) copies(l layer) int {
	shift, most := copyField(l)
	return int(e >> shift & most)
}

func (m *Mirror) placeOf(e entry) place {
	m.latest = m.shares[e>>shareShift-1]
	return place{m.latest.segment, int(e>>placeShift&(maxSegmentBlocks-1)) + 1}
}

// add counts one more copy under an id. Beyond what its field holds, copies are not counted.
func (m *Mirror) add(e entry, l layer) entry {
	shift, most := copyField(l)
	if n := e.copies(l); n == int(most) {
		return e
	} else if n == 0 || l == state {
		for p := range m.covered(e) {
			m.raise(p, l)
		}
	}
	return e + 1<<shift
}

// take counts one copy less, if there is one.
func (m *Mirror) take(e entry, l layer) entry {
	shift, _ := copyField(l)
	if n := e.copies(l); n == 0 {
		return e
	} else if n == 1 || l == state {
		for p := range m.covered(e) {
			m.lower(p, l)
			if e.span() != 1 { // the id's own place stays named, and keeps those before it in the tree
				m.tidy(p.segment)
			}
		}
	}
	return e - 1<<shift
}

// covered yields the places that an id stands for. For an anchor those are its own and the forks on the way there.
func (m *Mirror) covered(e entry) func(yield func(place) bool) {
	return func(yield func(place) bool) {
		p, left := m.placeOf(e), e.span()
		for anchor := left == 0; p.segment != nil && (anchor || left > 0) && yield(p); left-- {
			if anchor || p.n == 1 {
				p = p.above()
			} else {
				p.n--
			}
		}
	}
}

// forget takes an id's copies and its name off the tree. The caller sees to the table.
func (m *Mirror) forget(e entry) {
	for l := layer(0); !e.gone(); l++ {
		for e.copies(l) > 0 {
			e = m.take(e, l)
		}
	}
	p := m.placeOf(e)
	m.lower(p, named)
	m.tidy(p.segment)
}
