package policy

// sessionGeneration is how many conversations are remembered at the least, and half of how many at the most.
const sessionGeneration = 1 << 16

// sessions maps conversations to the key of their last target. When the newer map fills, the older is dropped whole,
// which bounds memory without a list to keep in order.
type sessions struct{ newer, older map[uint64]uint64 }

func (s *sessions) last(session uint64) (key uint64, ok bool) {
	if key, ok = s.newer[session]; !ok {
		key, ok = s.older[session]
	}
	return key, ok
}

func (s *sessions) remember(session, key uint64) {
	if s.newer == nil || len(s.newer) >= sessionGeneration {
		s.newer, s.older = map[uint64]uint64{}, s.newer
	}
	s.newer[session] = key
}
