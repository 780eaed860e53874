package policy

// ReadBy returns the settings that the named policy reads, with the others zero.
func (s Settings) ReadBy(name string) Settings {
	switch name {
	case CostModel:
		s.PrefixBlocks, s.CacheWeight, s.LoadWeight = 0, 0, 0
		return s
	case KVAware:
		return Settings{CacheWeight: s.CacheWeight, LoadWeight: s.LoadWeight}
	case PrefixHash:
		return Settings{PrefixBlocks: s.PrefixBlocks}
	case LLMDSticky:
		return Settings{Cost: s.Cost}
	}
	return Settings{}
}

// AppendBlocksRead appends, in rising order, the places in a prompt of so many blocks that any policy with these settings
// may read. They are few, so whoever picks again later need not keep the whole prompt.
func (s Settings) AppendBlocksRead(places []int, blocks int) []int {
	opening := min(s.PrefixBlocks, blocks)
	for n := s.HotPrefix.Blocks; n > 0 && n <= blocks; n = nextCheckpoint(n) {
		if opening > 0 && opening <= n {
			if opening < n {
				places = append(places, opening-1)
			}
			opening = 0
		}
		places = append(places, n-1)
	}
	if opening > 0 {
		places = append(places, opening-1)
	}
	return places
}

// Memory is how far back the commits go that a policy's pick depends on.
type Memory uint8

// The lengths of memory.
const (
	NoCommit Memory = iota
	LastCommit
	EveryCommit
)

// MemoryOf returns the memory of a policy that New made.
func MemoryOf(p Policy) Memory {
	switch p := p.(type) {
	case interface{ forgets() }:
		return NoCommit
	case *roundRobin:
		return LastCommit
	case *costModel:
		if !p.SessionAffinity && p.hot == nil {
			return NoCommit
		}
	}
	return EveryCommit
}

func (forgetful) forgets() {}
