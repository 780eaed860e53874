package kvevent

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"
	"github.com/zeebo/xxh3"
)

// Limits on one batch. An engine step schedules some thousands of tokens, and SGLang stores a whole prompt at once.
const (
	MaxEvents = 1 << 18
	MaxHashes = 1 << 22
	MaxTokens = 1 << 24
	MaxDepth  = 32 // of arrays and maps within a field
)

const (
	// Memory beyond a thirty-second of a limit serves one batch only.
	keepShare = 32

	maxInterned      = 1024
	maxInternedBytes = 256
)

// ErrLimit says that a batch is over one of the limits.
var ErrLimit = errors.New("over a limit")

// Decoder decodes the batches of one stream. The zero value is ready, and is not for concurrent use.
type Decoder struct {
	// KeepVerbatim makes events carry what their fields leave out, such as whole digests, so that an Encoder of the same
	// form returns the very payload, less any unknown fields. The events then refer to the payload.
	KeepVerbatim bool

	r      reader
	batch  Batch
	hashes []uint64 // what the events' slices are cut from
	extra  []uint64
	tokens []uint32

	extraKeys []byte // of the event being read, unless all are nil
	holes     holes  // of the event being read
	patterns  [Removed + 1]pattern

	recent   [fieldCount]string
	interned map[string]string
}

// Decode reads a batch in any engine's form. The batch and its slices are valid until the next call, and its strings for
// good. Unknown fields are skipped. An error says where the fault is and quotes none of the payload.
func (d *Decoder) Decode(payload []byte) (*Batch, error) {
	d.r = reader{in: payload}
	d.reset()
	d.readBatch()
	err := d.r.err
	d.r, d.extraKeys = reader{}, nil
	clear(d.patterns[:])
	if err != nil {
		return nil, fmt.Errorf("KV event batch: %w", err)
	}
	return &d.batch, nil
}

func (d *Decoder) reset() {
	if cap(d.batch.Events) > MaxEvents/keepShare || max(cap(d.hashes), cap(d.extra)) > MaxHashes/keepShare ||
		cap(d.tokens) > MaxTokens/keepShare {
		// Old events point into the other three, so all go together.
		d.batch.Events, d.hashes, d.extra, d.tokens = nil, nil, nil, nil
	}
	d.batch = Batch{Events: d.batch.Events[:0], Rank: -1}
	d.hashes, d.extra, d.tokens = d.hashes[:0], d.extra[:0], d.tokens[:0]
}

func (d *Decoder) readBatch() {
	r := &d.r
	parts := r.array()
	if parts < 2 {
		r.fail(errors.New("want an array of a time and events"))
		return
	}
	if t := r.next(); t == msgp.IntType || t == msgp.UintType {
		d.batch.Time = float64(int64(r.bits()))
	} else {
		seconds, rest, err := msgp.ReadFloat64Bytes(r.rest())
		r.took(rest, err, "a time")
		d.batch.Time = seconds
	}

	n := r.array()
	if n > MaxEvents {
		r.fail(fmt.Errorf("%w: more than %d events", ErrLimit, MaxEvents))
	}
	for i := 0; i < n && r.err == nil; i++ {
		d.batch.Events = append(d.batch.Events, Event{})
		if d.readEvent(&d.batch.Events[i]); r.err != nil {
			r.err = fmt.Errorf("event %d: %w", i, r.err)
		}
	}

	if parts > 2 && !r.null() {
		d.batch.Rank = r.size()
	}
	for ; parts > 3 && r.err == nil; parts-- {
		r.skip()
	}
	if n := len(r.rest()); n > 0 {
		r.fail(fmt.Errorf("%d bytes follow its end", n))
	}
}

func (d *Decoder) readEvent(e *Event) {
	r := &d.r
	start := r.at
	if !d.readLike(&d.patterns[Removed], e) && !d.readLike(&d.patterns[Stored], e) {
		*e, d.extraKeys, d.holes.n = Event{Group: -1, NoExtraKeys: true}, nil, 0
		if r.next() == msgp.ArrayType {
			d.readArray(e)
		} else {
			d.readMap(e)
		}
		e.NoExtraKeys = e.NoExtraKeys && e.Type == Stored
		d.learn(e, start)
	}
	switch {
	case r.err != nil, e.Type == Cleared:
	case e.Type == Unknown:
		d.keep(e, fieldType, r.in[start:r.at])
	case e.Hashes == nil:
		r.fail(fmt.Errorf("a %s has no block_hashes", e.Type))
	case d.extraKeys != nil:
		d.readExtraKeys(e)
	}
}

func typeNamed(tag []byte) Type {
	switch string(tag) {
	case "BlockStored":
		return Stored
	case "BlockRemoved":
		return Removed
	case "AllBlocksCleared":
		return Cleared
	default:
		return Unknown
	}
}

func (d *Decoder) readArray(e *Event) {
	r := &d.r
	n := r.array()
	if n == 0 {
		r.fail(errors.New("it has no type"))
	}
	var order []field
	switch e.Type = typeNamed(r.text()); e.Type {
	case Stored:
		order = vllmStored
	case Removed:
		order = vllmRemoved
	}
	for i := 0; i < n-1 && r.err == nil; i++ {
		switch {
		case i >= len(order):
			r.skip()
		case order[i] == fieldLoRAName && r.next() == msgp.MapType:
			// SGLang's arrays part from vLLM's here.
			d.readMetadata(e)
			order = nil
		default:
			d.readField(e, order[i])
		}
	}
}

func (d *Decoder) readMetadata(e *Event) {
	for n := d.r.pairs(); n > 0 && d.r.err == nil; n-- {
		if string(d.r.text()) == fieldNames[fieldSalt] {
			d.readField(e, fieldSalt)
		} else {
			d.r.skip()
		}
	}
}

func (d *Decoder) readMap(e *Event) {
	r := &d.r
	n := r.pairs()
	// Only the type says whether the other keys mean what we think. The engines put it first.
	start, before := r.at, 0
	for ; before < n && r.err == nil && string(r.text()) != "type"; before++ {
		r.skip()
	}
	if before == n {
		r.fail(errors.New("it has no type"))
	}
	if e.Type = typeNamed(r.text()); before == 0 {
		n--
	} else {
		r.at = start
	}
	for f := fieldType; n > 0 && r.err == nil; n-- {
		if f = fieldNamed(r.text(), f); f != fieldType && (e.Type == Stored || e.Type == Removed) {
			d.readField(e, f)
		} else {
			r.skip()
		}
	}
}

func (d *Decoder) readField(e *Event, f field) {
	r := &d.r
	start := r.at
	lossy := false
	if r.null() {
		// Nil is the same as absent, except to SGLang's request_cache_salt.
		lossy = f == fieldRequestSalt
	} else {
		lossy = d.readValue(e, f)
	}
	d.holes.note(f, start, r.at)
	if r.err != nil {
		r.err = fmt.Errorf("%s: %w", fieldNames[f], r.err)
	} else if lossy {
		d.keep(e, f, r.in[start:r.at])
	}
}

// readValue reports whether e lacks something that the value has.
func (d *Decoder) readValue(e *Event, f field) (lossy bool) {
	r := &d.r
	switch f {
	case fieldHashes:
		return d.readHashes(e)
	case fieldParent:
		e.HasParent = true
		e.Parent, lossy = r.hash()
	case fieldTokens:
		return d.readTokens(e)
	case fieldBlockSize:
		e.BlockSize = r.size()
	case fieldLoRAID:
		e.LoRAID, e.HasLoRAID = int64(r.bits()), true
	case fieldMedium:
		e.Medium = d.intern(f, r.text())
	case fieldLoRAName:
		e.LoRAName = d.intern(f, r.text())
	case fieldExtraKeys:
		e.NoExtraKeys = false
		d.findExtraKeys()
	case fieldGroup:
		e.Group = r.size()
	case fieldGroupKind:
		e.GroupKind = d.intern(f, r.text())
	case fieldWindow:
		e.Window = r.size()
	case fieldLocality:
		e.Remote = string(r.text()) == "REMOTE"
		return !e.Remote
	case fieldOwner:
		e.Owner = d.intern(f, r.text())
	case fieldSalt:
		e.Salt = d.intern(f, r.text())
	default:
		e.Lookahead = e.Lookahead || f == fieldLookahead
		r.skip()
		return true
	}
	return lossy
}

func (d *Decoder) readHashes(e *Event) (lossy bool) {
	n := d.r.array()
	if n > MaxHashes-len(d.hashes) {
		d.r.fail(fmt.Errorf("%w: more than %d hashes in the batch", ErrLimit, MaxHashes))
		return false
	}
	e.Hashes = cut(&d.hashes, n)
	for i := 0; i < n && d.r.err == nil; i++ {
		h, digest := d.r.hash()
		e.Hashes[i], lossy = h, lossy || digest
	}
	return lossy
}

func (d *Decoder) readTokens(e *Event) (lossy bool) {
	r := &d.r
	n := r.array()
	if n > MaxTokens-len(d.tokens) {
		r.fail(fmt.Errorf("%w: more than %d tokens in the batch", ErrLimit, MaxTokens))
		return false
	}
	e.Tokens = cut(&d.tokens, n)
	for i := r.plainTokens(e.Tokens); i < n && r.err == nil; i += r.plainTokens(e.Tokens[i:]) {
		values := 1
		if r.next() == msgp.ArrayType {
			values, lossy = r.array(), true
		}
		if values == 0 {
			r.fail(errors.New("a token is an empty array"))
		}
		token := r.bits()
		e.Tokens[i], lossy = uint32(min(token, NoToken)), lossy || token > NoToken
		for ; values > 1 && r.err == nil; values-- {
			r.bits()
		}
		i++
	}
	return lossy
}

// findExtraKeys passes over extra_keys, whose meaning depends on fields that a map may have further on.
func (d *Decoder) findExtraKeys() {
	r := &d.r
	start := r.at
	n := r.array()
	for n > 0 && r.null() {
		n--
	}
	if n == 0 {
		return
	}
	for ; n > 0 && r.err == nil; n-- {
		r.skip()
	}
	d.extraKeys = r.in[start:r.at]
}

// readExtraKeys sorts each block's untagged keys into the adapter's name, the salt and the rest.
func (d *Decoder) readExtraKeys(e *Event) {
	r := reader{in: d.extraKeys}
	if n := r.array(); n != len(e.Hashes) {
		r.fail(fmt.Errorf("%d entries for %d hashes", n, len(e.Hashes)))
	}
	for block := 0; block < len(e.Hashes) && r.err == nil; block++ {
		if r.null() {
			continue
		}
		for i, n := 0, r.array(); i < n && r.err == nil; i++ {
			start := r.at
			if r.next() == msgp.StrType {
				key := r.text()
				if i == 0 && e.LoRAName != "" && string(key) == e.LoRAName {
					continue
				}
				// Early releases name media by a bare string too, ahead of the salt.
				if block == 0 && !e.HasParent && (i == n-1 || r.next() != msgp.StrType) {
					e.Salt = d.intern(fieldSalt, key)
					continue
				}
			} else {
				r.skip()
			}
			if e.Extra == nil {
				e.Extra = cut(&d.extra, len(e.Hashes))
				clear(e.Extra)
			}
			e.Extra[block] = max(1, xxh3.HashSeed(r.in[start:r.at], e.Extra[block]))
		}
	}
	if r.err != nil {
		d.r.fail(fmt.Errorf("extra_keys: %w", r.err))
	} else if e.Extra != nil {
		d.keep(e, fieldExtraKeys, d.extraKeys)
	}
}

// cut takes n more elements from the end of arena, and never returns nil. Earlier cuts stay valid when the arena moves.
func cut[T any](arena *[]T, n int) []T {
	start := len(*arena)
	*arena = slices.Grow(*arena, max(n, 1))[:start+n]
	return (*arena)[start : start+n : start+n]
}

func (d *Decoder) keep(e *Event, f field, raw []byte) {
	if !d.KeepVerbatim {
		return
	}
	if e.verbatim == nil {
		e.verbatim = new(verbatim)
	}
	e.verbatim[f] = raw
}

func (d *Decoder) intern(f field, b []byte) string {
	if d.recent[f] == string(b) {
		return d.recent[f]
	}
	if len(b) > maxInternedBytes {
		return string(b)
	}
	s, ok := d.interned[string(b)]
	if !ok {
		if d.interned == nil || len(d.interned) == maxInterned {
			d.interned = map[string]string{}
		}
		s = string(b)
		d.interned[s] = s
	}
	d.recent[f] = s
	return s
}
