package jinja

import (
	"fmt"
	"iter"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// indexedFrom is the size at which a map beats a search of the entries.
const indexedFrom = 16

// Dict is a Python dict: it keeps the order of insertion. A nil Dict reads as empty.
type Dict struct {
	entries []entry
	index   map[hashKey]int // nil while the dict is small and has only string keys
}

type entry struct{ key, value Value }

// hashKey is the same for two values exactly when Python takes them for one key.
type hashKey struct {
	kind kind
	text string
}

// NewDict returns an empty dict with room for size entries.
func NewDict(size int) *Dict { return &Dict{entries: make([]entry, 0, size)} }

// Slab makes dicts out of memory that it reuses. The zero Slab is ready for use.
type Slab struct {
	dicts   []Dict
	entries []entry
	wanted  int // entries asked for since the last Reset
}

// maxSlabEntries keeps a slab to about 2 MB. Dicts beyond it are allocated one by one.
const maxSlabEntries = 1 << 14

// NewDict is like the function of that name, but the dict may be used only until Reset.
func (b *Slab) NewDict(size int) *Dict {
	b.wanted += max(size, 2)
	used := len(b.entries)
	if len(b.dicts) == cap(b.dicts) || size > cap(b.entries)-used {
		return NewDict(size)
	}
	b.entries = b.entries[:used+size]
	b.dicts = append(b.dicts, Dict{entries: b.entries[used : used : used+size]})
	return &b.dicts[len(b.dicts)-1]
}

// Reset takes all dicts back, and makes room for as many as were asked for.
func (b *Slab) Reset() {
	if room := min(2*b.wanted, maxSlabEntries); min(b.wanted, room) > cap(b.entries) {
		*b = Slab{dicts: make([]Dict, 0, room/2), entries: make([]entry, 0, room)}
	}
	clear(b.dicts)
	clear(b.entries)
	*b = Slab{dicts: b.dicts[:0], entries: b.entries[:0]}
}

// Value returns the dict as a value that shares its contents.
func (d *Dict) Value() Value { return Value{kind: kindDict, ref: d} }

// Len counts the entries.
func (d *Dict) Len() int {
	if d == nil {
		return 0
	}
	return len(d.entries)
}

// Get looks a key up.
func (d *Dict) Get(key string) (Value, bool) { return d.lookup(hashKey{kindString, key}) }

// Set adds an entry, or replaces the value of one and leaves it in its place.
func (d *Dict) Set(key string, value Value) {
	h, at := hashKey{kindString, key}, len(d.entries)
	if d.index != nil || at >= min(cap(d.entries), indexedFrom) || d.find(h) >= 0 {
		d.put(h, String(key), value)
		return
	}
	d.entries = d.entries[:at+1] // the room is still zero, and writing in place saves copying two values
	e := &d.entries[at]
	e.key.kind, e.key.str, e.value = kindString, key, value
}

// All yields, in order, the entries whose keys are strings.
func (d *Dict) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range d.Len() {
			if e := &d.entries[i]; e.key.kind == kindString && !yield(e.key.str, e.value) {
				return
			}
		}
	}
}

func (d *Dict) lookup(h hashKey) (Value, bool) {
	if at := d.find(h); at >= 0 {
		return d.entries[at].value, true
	}
	return Value{}, false
}

func (d *Dict) find(h hashKey) int {
	switch {
	case d == nil:
	case d.index != nil:
		if at, ok := d.index[h]; ok {
			return at
		}
	case h.kind == kindString:
		for at := range d.entries {
			if d.entries[at].key.str == h.text {
				return at
			}
		}
	}
	return -1
}

func (d *Dict) put(h hashKey, key, value Value) {
	if at := d.find(h); at >= 0 {
		d.entries[at].value = value
		return
	}
	if d.index == nil && (h.kind != kindString || len(d.entries) >= indexedFrom) {
		d.index = make(map[hashKey]int, cap(d.entries))
		for at, e := range d.entries {
			d.index[hashKey{kindString, e.key.str}] = at
		}
	}
	if d.index != nil {
		d.index[h] = len(d.entries)
	}
	d.entries = append(d.entries, entry{key, value})
}

func (s *state) setItem(d *Dict, key, value Value) {
	s.allocate(3 * valueBytes)
	d.put(s.mustHash(key), key, value)
}

func (s *state) mustHash(v Value) hashKey {
	h, ok := s.hash(v)
	if !ok {
		panic(fail("a %s cannot be a key", v.typeName()))
	}
	return h
}

func (s *state) hash(v Value) (hashKey, bool) {
	switch v.kind {
	case kindString, kindRange:
		s.scan(len(v.str))
		return hashKey{v.kind, v.str}, true
	case kindNone, kindUndefined:
		return hashKey{kind: v.kind}, true
	case kindBool, kindInt:
		return hashKey{kindInt, strconv.FormatInt(v.num, 16)}, true
	case kindBig:
		s.step(v.big().BitLen() / 16)
		return hashKey{kindInt, v.big().Text(16)}, true
	case kindFloat:
		if f := v.float(); f == math.Trunc(f) && !math.IsInf(f, 0) {
			n, _ := big.NewFloat(f).Int(nil)
			return s.hash(bigInt(n))
		}
		return hashKey{kindFloat, strconv.FormatInt(v.num, 16)}, true
	case kindTuple:
		return s.hashTuple(v.items())
	case kindList, kindDict, kindKeys, kindItems:
		return hashKey{}, false
	}
	s.step(16)
	return hashKey{v.kind, fmt.Sprintf("%p", v.ref)}, true
}

func (s *state) hashTuple(items []Value) (hashKey, bool) {
	s.enter()
	defer s.leave()
	var text []byte
	for _, item := range items {
		h, ok := s.hash(item)
		if !ok {
			return hashKey{}, false
		}
		s.allocate(len(h.text) + 32)
		text = strconv.AppendInt(append(text, byte(h.kind)), int64(len(h.text)), 10)
		text = append(append(text, ':'), h.text...)
	}
	return hashKey{kindTuple, string(text)}, true
}

// view returns the keys, the values or the items of a dict.
func (s *state) view(d *Dict, of kind) []Value {
	items := s.newItems(d.Len())
	if of == kindItems {
		s.allocate(d.Len() * 3 * valueBytes)
	}
	for _, e := range d.entries {
		switch of {
		case kindKeys:
			items = append(items, e.key)
		case kindValues:
			items = append(items, e.value)
		default:
			items = append(items, tuple(e.key, e.value))
		}
	}
	return slices.Clip(items)
}
