// Package kvevent reads and writes the KV cache events of vLLM and SGLang: the msgpack batches, the ZeroMQ messages
// around them and the replay exchange. It knows formats and nothing of what an index makes of them, and imports only
// zmtp from this module.
package kvevent

// Batch is the events of one engine step, in order.
type Batch struct {
	Time   float64 // Unix seconds on the engine's clock
	Events []Event
	Rank   int // the data-parallel rank; -1 if absent
}

// Type is what an event does.
type Type uint8

// The types of event.
const (
	Stored Type = iota
	Removed
	Cleared
	// Unknown is any other type. Such an event has no fields.
	Unknown
)

// String returns the engines' name for the type.
func (t Type) String() string {
	switch t {
	case Stored:
		return "BlockStored"
	case Removed:
		return "BlockRemoved"
	case Cleared:
		return "AllBlocksCleared"
	default:
		return "Unknown"
	}
}

// NoToken stands for a token id outside the range of uint32, which only a placeholder for media can have.
const NoToken = 1<<32 - 1

// Event is a change to one cache. A field that the engine left out or set to nil is zero, except for Group.
type Event struct {
	Type      Type
	HasParent bool
	HasLoRAID bool
	Remote    bool // the blocks are on another node than the publisher
	// NoExtraKeys marks a store without vLLM's extra_keys, in which media cannot show, nor a salt unless it is SGLang's.
	NoExtraKeys bool
	// Lookahead marks a store whose hashes also cover tokens after each block, so equal blocks may differ in hash.
	Lookahead bool

	// Hashes holds an integer's bits whatever its sign, or the last 8 bytes of a digest, big endian.
	Hashes []uint64
	Parent uint64
	// Tokens holds the first of each of EAGLE's pairs. There need not be BlockSize of them for each hash.
	Tokens    []uint32
	BlockSize int
	// Extra is empty, or holds for each hash a digest of its media and embedding keys, 0 if it has none.
	Extra []uint64

	LoRAID   int64
	LoRAName string
	// Salt is on the store that starts a prompt in vLLM, and on every store in SGLang, whose salt covers media too.
	Salt   string
	Medium string
	Owner  string // the offloading tier or storage backend that sent the event; "" for the engine itself

	Group     int // -1 if absent
	GroupKind string
	Window    int // tokens

	verbatim *verbatim
}

// verbatim holds the msgpack of those fields that Event cannot give back. Under fieldType is a whole Unknown event.
type verbatim [fieldCount][]byte

// field is a member of some event in some engine. Those up to fieldLookahead are in the order of vLLM's stores.
type field uint8

const (
	fieldType field = iota
	fieldHashes
	fieldParent
	fieldTokens
	fieldBlockSize
	fieldLoRAID
	fieldMedium
	fieldLoRAName
	fieldExtraKeys
	fieldGroup
	fieldGroupKind
	fieldWindow
	fieldLocality
	fieldOwner
	fieldSession
	fieldLookahead
	fieldSalt
	fieldMediaSpans
	fieldRequestSalt
	fieldUnknown
	fieldCount
)

var fieldNames = [fieldCount]string{
	fieldType: "type", fieldHashes: "block_hashes", fieldParent: "parent_block_hash", fieldTokens: "token_ids",
	fieldBlockSize: "block_size", fieldLoRAID: "lora_id", fieldMedium: "medium", fieldLoRAName: "lora_name",
	fieldExtraKeys: "extra_keys", fieldGroup: "group_idx", fieldGroupKind: "kv_cache_spec_kind",
	fieldWindow: "kv_cache_spec_sliding_window", fieldLocality: "locality", fieldOwner: "ownership",
	fieldSession: "session_id", fieldLookahead: "lookahead_token_ids", fieldSalt: "cache_salt",
	fieldMediaSpans: "mm_routing_spans", fieldRequestSalt: "request_cache_salt", fieldUnknown: "an unknown field",
}

// The engines' fields, in the order of their classes. An older release has a prefix of each list.
var (
	vllmStored = []field{
		fieldHashes, fieldParent, fieldTokens, fieldBlockSize, fieldLoRAID, fieldMedium, fieldLoRAName, fieldExtraKeys,
		fieldGroup, fieldGroupKind, fieldWindow, fieldLocality, fieldOwner, fieldSession, fieldLookahead,
	}
	vllmRemoved  = []field{fieldHashes, fieldMedium, fieldGroup, fieldLocality, fieldOwner}
	sglangStored = []field{
		fieldHashes, fieldParent, fieldTokens, fieldBlockSize, fieldLoRAID, fieldMedium, fieldSalt, fieldSession,
		fieldLoRAName, fieldMediaSpans, fieldRequestSalt, fieldOwner,
	}
	sglangRemoved = []field{fieldHashes, fieldMedium, fieldOwner}
)

// fieldNamed finds a key, looking first after the previous one, where it nearly always is.
func fieldNamed(key []byte, previous field) field {
	for f := previous + 1; f < fieldUnknown; f++ {
		if fieldNames[f] == string(key) {
			return f
		}
	}
	for f := range min(previous+1, fieldUnknown) {
		if fieldNames[f] == string(key) {
			return f
		}
	}
	return fieldUnknown
}
