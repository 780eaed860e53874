package kvevent

import "bytes"

// pattern is the latest one-block event of a type in a batch. Engines send one such event for each block that they evict
// or generate, alike but for hash, parent and tokens. Comparing the bytes around those is quicker than parsing them.
type pattern struct {
	valid      bool
	event      Event
	extraKeys  []byte
	start, end int // in the payload
	holes      holes
}

// holes lists where an event's hashes, parent and tokens are in the payload.
type holes struct {
	n  int // more than fit if the event repeats a key
	at [3]hole
}

type hole struct {
	field      field
	start, end int
}

func (h *holes) note(f field, start, end int) {
	if f != fieldHashes && f != fieldParent && f != fieldTokens {
		return
	}
	if h.n < len(h.at) {
		h.at[h.n] = hole{f, start, end}
	}
	h.n++
}

// learn makes a pattern of e, which began at start and has just been read.
func (d *Decoder) learn(e *Event, start int) {
	if len(e.Hashes) != 1 || d.holes.n > len(d.holes.at) || d.KeepVerbatim || d.r.err != nil {
		return
	}
	p := &d.patterns[e.Type]
	*p = pattern{valid: true, event: *e, extraKeys: d.extraKeys, start: start, end: d.r.at, holes: d.holes}
	p.event.Hashes, p.event.Tokens, p.event.Parent, p.event.HasParent = nil, nil, 0, false
}

// readLike reads the next event if it fits p. If not, it has consumed nothing and left e in any state.
func (d *Decoder) readLike(p *pattern, e *Event) bool {
	if !p.valid {
		return false
	}
	r := &d.r
	start, hashes, tokens := r.at, len(d.hashes), len(d.tokens)
	fits, from := true, p.start
	for i, h := range p.holes.at[:p.holes.n] {
		if fits = r.repeats(from, h.start); !fits {
			break
		}
		if i == 0 {
			*e = p.event
		}
		if from = h.end; !r.null() {
			d.readValue(e, h.field)
		}
		// Giving up here spares a long store's tokens a second reading.
		if fits = len(e.Hashes) <= 1; !fits {
			break
		}
	}
	if fits && r.err == nil && r.repeats(from, p.end) {
		d.extraKeys = p.extraKeys
		return true
	}
	r.at, r.err, d.hashes, d.tokens = start, nil, d.hashes[:hashes], d.tokens[:tokens]
	return false
}

// repeats takes the next bytes if they are the same as those from start to end.
func (r *reader) repeats(start, end int) bool {
	if !bytes.HasPrefix(r.rest(), r.in[start:end]) {
		return false
	}
	r.at += end - start
	return true
}
