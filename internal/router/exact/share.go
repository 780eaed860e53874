package exact

import (
	"math"

	"github.com/inferrail/inferrail/internal/kv"
)

// layer is a place where an engine keeps something of a block: a tier, or the state of a hybrid model. The last stands
// for the mirror's own table, which keeps a block's place in the tree.
type layer uint8

const (
	state layer = layer(tiers) + iota
	named
	layers
)

// mark counts what a mirror has at one block, by layer: the ids that are in a tier, the copies of state, and the ids that
// lead here.
type mark [layers]uint8

// share is what one mirror has of one segment.
type share struct {
	segment *segment
	marks   []mark // up to the last that is not zero
	number  uint32 // among its mirror's shares
	holder  int32  // among its segment's holders
}

// shareIn returns the mirror's share in a segment, or nil.
func (m *Mirror) shareIn(s *segment) *share {
	if m.latest != nil && m.latest.segment == s {
		return m.latest
	}
	for i := range s.holders {
		if s.holders[i].slot == m.slot {
			m.latest = s.holders[i].share
			return m.latest
		}
	}
	return nil
}

// claim returns the mirror's share in a place's segment, with a mark for that place. The caller must make it count.
func (m *Mirror) claim(p place) *share {
	sh := m.shareIn(p.segment)
	if sh == nil {
		sh = &share{segment: p.segment, number: uint32(len(m.shares)), holder: int32(len(p.holders))}
		if last := len(m.spareNumbers) - 1; last >= 0 {
			sh.number, m.spareNumbers = m.spareNumbers[last], m.spareNumbers[:last]
			m.shares[sh.number] = sh
		} else {
			m.shares = append(m.shares, sh)
		}
		p.holders, m.latest = append(p.holders, holder{slot: m.slot, share: sh}), sh
	}
	if more := p.n - len(sh.marks); more > 0 {
		sh.marks = roomFor(sh.marks, more, cap(p.hashes)-p.n)[:p.n] // what lies beyond the length is zero
	}
	return sh
}

// raise counts one more at a place.
func (m *Mirror) raise(p place, l layer) {
	sh := m.claim(p)
	count := &sh.marks[p.n-1][l]
	if *count == math.MaxUint8 {
		return // it will reach zero early, which errs on the safe side
	}
	if *count++; *count > 1 || l >= state {
		return
	}
	m.held[l]++
	h := &p.holders[sh.holder]
	h.end[l] = max(h.end[l], uint16(p.n))
	for tier := int(l); tier < tiers; tier++ {
		for int(h.prefix[tier]) < len(sh.marks) && sh.marks[h.prefix[tier]].within(tier) {
			h.prefix[tier]++
		}
	}
}

// lower takes back a raise. It leaves the tree as it is: see tidy.
func (m *Mirror) lower(p place, l layer) {
	sh := m.shareIn(p.segment)
	if sh == nil || p.n > len(sh.marks) || sh.marks[p.n-1][l] == 0 {
		return
	}
	mark := &sh.marks[p.n-1]
	if mark[l]--; mark[l] > 0 || l >= state {
		return
	}
	m.held[l]--
	h := &p.holders[sh.holder]
	for h.end[l] > 0 && sh.marks[h.end[l]-1][l] == 0 {
		h.end[l]--
	}
	for tier := int(l); tier < tiers && !mark.within(tier); tier++ {
		h.prefix[tier] = min(h.prefix[tier], uint16(p.n-1))
	}
}

// within reports whether the block is in the tier or a faster one.
func (k *mark) within(tier int) bool {
	return k[kv.GPU] > 0 || tier >= int(kv.CPU) && k[kv.CPU] > 0 || tier >= int(kv.Disk) && k[kv.Disk] > 0
}

// tidy gives up the end of the mirror's share in a segment, as far as it has nothing there.
func (m *Mirror) tidy(s *segment) {
	sh := m.shareIn(s)
	if sh == nil {
		return
	}
	was := len(sh.marks)
	n := was
	for n > 0 && sh.marks[n-1] == (mark{}) {
		n--
	}
	if n == was {
		return
	}
	if sh.marks = cut(sh.marks, n); n == 0 {
		m.drop(sh)
	} else if was == len(s.hashes) {
		m.index.trim(s)
	}
}

func (m *Mirror) drop(sh *share) {
	s := sh.segment
	last := len(s.holders) - 1
	s.holders[last].share.holder = sh.holder
	s.holders[sh.holder], s.holders[last] = s.holders[last], holder{}
	s.holders = s.holders[:last]
	m.shares[sh.number], m.spareNumbers, m.latest = nil, append(m.spareNumbers, sh.number), nil
	m.index.trim(s)
}
