package simserver

import "testing"

func TestAShelfDropsItsOldestToStayWithinBothLimits(t *testing.T) {
	var s shelf[int, int]
	has := func(key int) bool {
		_, ok := s.get(key)
		return ok
	}
	s.put(1, 0, 1) // replaced below, so dropping this entry must not drop the key
	for key := range maxShelfEntries + 1 {
		s.put(key, key, 1)
	}
	if has(0) || !has(1) || len(s.values) != maxShelfEntries {
		t.Errorf("by number: 0 is kept %v, 1 is kept %v, and there are %d", has(0), has(1), len(s.values))
	}
	s.put(-1, 0, maxShelfBytes-2)
	if !has(-1) || !has(maxShelfEntries) || len(s.values) != 3 {
		t.Errorf("by size: there are %d", len(s.values))
	}
}
