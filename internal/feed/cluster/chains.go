package cluster

import "slices"

const (
	// segmentHashes is the grain at which a prompt can refer to an earlier one.
	segmentHashes = 32
	// reachBytes is how far back in the stream a reference may point. It is a quarter of what the store keeps, so a
	// gateway that reads from the start can resolve all that follows the first quarter.
	reachBytes = placementsBytes / 4
	// generationBytes is what a reader is sure to remember. The excess over reachBytes is for writers that lag.
	generationBytes = reachBytes * 3 / 2
)

// chain is a prompt's hashes as they travel: so many segments that the stream has spelled out before, named by their
// last hash, and the rest.
type chain struct {
	segments int
	last     uint64
	rest     []uint64
}

type segment struct {
	hashes [segmentHashes]uint64
	parent uint64 // the last hash of the segment before
	at     int64  // the position in the stream where it was last spelled out
}

// dictionary holds the segments that were lately read from the stream of placements. Every gateway reads the same
// entries in the same order, its own included, so what one finds here the others have too, whoever sent it. The zero
// value is empty.
type dictionary struct {
	newer, older      map[uint64]*segment // by last hash, which names the whole prefix
	position, rotated int64
}

// advance notes that so many bytes of the stream have been read.
func (d *dictionary) advance(bytes int) {
	if d.position += int64(bytes); d.position-d.rotated >= generationBytes {
		d.newer, d.older, d.rotated = nil, d.newer, d.position
	}
}

func (d *dictionary) find(last uint64) *segment {
	if s := d.newer[last]; s != nil {
		return s
	}
	return d.older[last]
}

// shorten returns hashes as a chain, which shares their memory.
func (d *dictionary) shorten(hashes []uint64) chain {
	c := chain{rest: hashes}
	for len(c.rest) >= segmentHashes {
		last := c.rest[segmentHashes-1]
		if s := d.find(last); s == nil || d.position-s.at > reachBytes {
			break
		}
		c = chain{c.segments + 1, last, c.rest[segmentHashes:]}
	}
	return c
}

// learn takes in the segments that a chain spells out. They are of use even if its own start is unknown.
func (d *dictionary) learn(c chain) {
	if d.newer == nil {
		d.newer = map[uint64]*segment{}
	}
	for parent, rest := c.last, c.rest; len(rest) >= segmentHashes; rest = rest[segmentHashes:] {
		s := &segment{hashes: [segmentHashes]uint64(rest), parent: parent, at: d.position}
		parent = s.hashes[segmentHashes-1]
		d.newer[parent] = s
	}
}

// expand returns all of a chain's hashes, or false if it refers to a segment that is not here.
func (d *dictionary) expand(c chain) ([]uint64, bool) {
	if c.segments == 0 {
		return c.rest, true
	}
	known := c.segments * segmentHashes
	hashes := slices.Grow([]uint64(nil), known+len(c.rest))[:known]
	for last := c.last; known > 0; known -= segmentHashes {
		s := d.find(last)
		if s == nil {
			return nil, false
		}
		copy(hashes[known-segmentHashes:], s.hashes[:])
		last = s.parent
	}
	return append(hashes, c.rest...), true
}
