package kv

// EventKind is what has happened to some blocks.
type EventKind uint8

// The kinds of event.
const (
	// Stored adds one copy of each block. Engines may hold several.
	Stored EventKind = iota
	// Removed takes one copy of each away.
	Removed
	// Cleared empties the GPU's cache, and leaves the lower tiers.
	Cleared
)

// MaxSpan is the most blocks that one id can stand for.
const MaxSpan = 255

// Event is a change to one engine's cache, in the router's terms. Engines name blocks by ids of their own, and say
// what a block holds only when they store it.
type Event struct {
	Kind EventKind
	Tier Tier
	IDs  []uint64 // for a store, each follows the one before

	// A store continues the block that Parent names, or else starts a prompt whose chain begins at Root.
	Parent    uint64
	HasParent bool
	Root      Hash
	// Digests holds the content of the stored blocks, in blocks of BlockTokens, and equally many for each id. It is empty
	// if the engine only names blocks that it has described before. With Chained, these are the blocks' very hashes.
	Digests     []Hash
	BlockTokens int
	Chained     bool
	// Expires says that the engine will never announce the removal of these blocks.
	Expires bool

	// A hybrid model keeps state besides the blocks of its full attention, and can only resume a prompt where all of its
	// StateGroups have theirs for the last StateTokens. Those are not 0 in an event about one such group.
	StateGroups, StateTokens int
}
