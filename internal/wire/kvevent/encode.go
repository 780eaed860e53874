package kvevent

import (
	"encoding/binary"
	"strconv"

	"github.com/tinylib/msgp/msgp"
)

// Form is the way that some releases of an engine write events.
type Form uint8

// The forms.
const (
	VLLM          Form = iota // maps, from 0.33
	VLLMShortMaps             // maps up to 0.32, whose stores have a shorter header
	VLLMArrays                // as in 0.22
	VLLMFirst                 // 0.9.0: arrays with signed hashes, and no rank
	SGLang                    // maps with signed hashes
	SGLangArrays              // as in 0.5.18
)

func (f Form) arrays() bool { return f == VLLMArrays || f == VLLMFirst || f == SGLangArrays }
func (f Form) sglang() bool { return f == SGLang || f == SGLangArrays }

// fields returns the fields that the form has for a type of event, in order.
func (f Form) fields(t Type) []field {
	var stored, removed []field
	switch f {
	case VLLM:
		stored, removed = vllmStored, vllmRemoved
	case VLLMShortMaps:
		stored, removed = vllmStored[:fieldSession], vllmRemoved
	case VLLMArrays:
		stored, removed = vllmStored[:fieldWindow], vllmRemoved[:3]
	case VLLMFirst:
		stored, removed = vllmStored[:fieldLoRAID], vllmRemoved[:1]
	case SGLang:
		stored, removed = sglangStored, sglangRemoved
	case SGLangArrays:
		stored, removed = sglangStored[:fieldMedium], sglangRemoved[:2]
	}
	switch t {
	case Stored:
		return stored
	case Removed:
		return removed
	default:
		return nil
	}
}

// Encoder writes batches byte for byte as an engine does. The zero value writes as the newest vLLM does by default.
type Encoder struct {
	Form Form
	// DigestHashes writes each hash as 32 bytes that end in it, as with VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES=0.
	DigestHashes bool
}

// Append appends b's payload to out, without what the form has no field for.
//
// An empty string, a Group or Rank of -1 and a Window of 0 count as unset. In vLLM's forms, extra_keys is made of the
// adapter's name, a media item for each Extra that is not 0, and the salt if the store has no parent.
func (c Encoder) Append(out []byte, b *Batch) []byte {
	parts := uint32(3)
	if c.Form == VLLMFirst {
		parts = 2
	}
	out = msgp.AppendFloat64(msgp.AppendArrayHeader(out, parts), b.Time)
	out = msgp.AppendArrayHeader(out, uint32(len(b.Events)))
	for i := range b.Events {
		switch e := &b.Events[i]; {
		case e.kept(fieldType) != nil:
			out = append(out, e.kept(fieldType)...)
		case c.Form.arrays():
			out = c.appendArray(out, e)
		default:
			out = c.appendMap(out, e)
		}
	}
	switch {
	case parts == 2:
		return out
	case b.Rank < 0:
		return msgp.AppendNil(out)
	default:
		return appendInt(out, int64(b.Rank))
	}
}

func (e *Event) kept(f field) []byte {
	if e.verbatim == nil {
		return nil
	}
	return e.verbatim[f]
}

func (c Encoder) appendArray(out []byte, e *Event) []byte {
	fields := c.Form.fields(e.Type)
	n := uint32(1 + len(fields))
	salted := c.Form == SGLangArrays && e.Type == Stored && e.Salt != ""
	if salted {
		n++
	}
	out = msgp.AppendString(msgp.AppendArrayHeader(out, n), e.Type.String())
	for _, f := range fields {
		out = c.appendValue(out, e, f)
	}
	if salted {
		out = msgp.AppendString(msgp.AppendMapHeader(out, 1), fieldNames[fieldSalt])
		out = msgp.AppendString(out, e.Salt)
	}
	return out
}

func (c Encoder) appendMap(out []byte, e *Event) []byte {
	// msgspec sizes the header for all the keys that the class has, and then counts those it wrote into the last byte.
	fields := c.Form.fields(e.Type)
	if 1+len(fields) > 15 {
		out = append(out, leadMap16, 0, 1)
	} else {
		out = append(out, leadFixMap|1)
	}
	count := len(out) - 1
	out = msgp.AppendString(msgp.AppendString(out, fieldNames[fieldType]), e.Type.String())

	lastRequired := fieldLoRAName
	if c.Form.sglang() {
		lastRequired = fieldLoRAID
	}
	for _, f := range fields {
		key := len(out)
		out = msgp.AppendString(out, fieldNames[f])
		value := len(out)
		out = c.appendValue(out, e, f)
		if f > lastRequired && out[value] == leadNil && e.kept(f) == nil {
			out = out[:key]
		} else {
			out[count]++
		}
	}
	return out
}

// appendValue appends nil for a field that is unset.
func (c Encoder) appendValue(out []byte, e *Event, f field) []byte {
	switch {
	case e.kept(f) != nil:
		return append(out, e.kept(f)...)
	case f == fieldHashes:
		out = msgp.AppendArrayHeader(out, uint32(len(e.Hashes)))
		for _, h := range e.Hashes {
			out = c.appendHash(out, h)
		}
		return out
	case f == fieldTokens:
		out = msgp.AppendArrayHeader(out, uint32(len(e.Tokens)))
		for _, token := range e.Tokens {
			out = msgp.AppendUint32(out, token)
		}
		return out
	case f == fieldParent && e.HasParent:
		return c.appendHash(out, e.Parent)
	case f == fieldBlockSize:
		return appendInt(out, int64(e.BlockSize))
	case f == fieldLoRAID && e.HasLoRAID:
		return appendInt(out, e.LoRAID)
	case f == fieldMedium && e.Medium != "":
		return msgp.AppendString(out, e.Medium)
	case f == fieldLoRAName && e.LoRAName != "":
		return msgp.AppendString(out, e.LoRAName)
	case f == fieldExtraKeys && !e.NoExtraKeys:
		return appendExtraKeys(out, e)
	case f == fieldGroup && e.Group >= 0:
		return appendInt(out, int64(e.Group))
	case f == fieldGroupKind && e.GroupKind != "":
		return msgp.AppendString(out, e.GroupKind)
	case f == fieldWindow && e.Window > 0:
		return appendInt(out, int64(e.Window))
	case f == fieldLocality && e.Remote:
		return msgp.AppendString(out, "REMOTE")
	case f == fieldOwner && e.Owner != "":
		return msgp.AppendString(out, e.Owner)
	case f == fieldSalt && e.Salt != "":
		return msgp.AppendString(out, e.Salt)
	default:
		return msgp.AppendNil(out)
	}
}

func (c Encoder) appendHash(out []byte, h uint64) []byte {
	switch {
	case c.DigestHashes:
		var digest [32]byte
		binary.BigEndian.PutUint64(digest[len(digest)-8:], h)
		return msgp.AppendBytes(out, digest[:])
	case c.Form.sglang() || c.Form == VLLMFirst:
		return appendInt(out, int64(h))
	default:
		return msgp.AppendUint64(out, h)
	}
}

func appendExtraKeys(out []byte, e *Event) []byte {
	out = msgp.AppendArrayHeader(out, uint32(len(e.Hashes)))
	for block := range e.Hashes {
		header := len(out)
		out = append(out, leadFixArray)
		if e.LoRAName != "" {
			out = msgp.AppendString(out, e.LoRAName)
			out[header]++
		}
		if block < len(e.Extra) && e.Extra[block] != 0 {
			out = msgp.AppendString(msgp.AppendArrayHeader(out, 2), strconv.FormatUint(e.Extra[block], 16))
			out = appendInt(out, 0)
			out[header]++
		}
		if block == 0 && !e.HasParent && e.Salt != "" {
			out = msgp.AppendString(out, e.Salt)
			out[header]++
		}
		if out[header] == leadFixArray {
			out[header] = leadNil
		}
	}
	return out
}

// appendInt picks the type as msgspec does, which is unsigned wherever the value allows.
func appendInt(out []byte, v int64) []byte {
	if v >= 0 {
		return msgp.AppendUint64(out, uint64(v))
	}
	return msgp.AppendInt64(out, v)
}
