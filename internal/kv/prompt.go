package kv

// Prompt is all that routing knows of a request's text.
type Prompt struct {
	// Exact says that Blocks were hashed from the engine's own tokens. Otherwise they are content keys, hashed from
	// chunks of the request, and every token count here is an estimate.
	Exact       bool
	Tokens      int
	Blocks      []Hash
	BlockTokens int // what one of Blocks stands for

	Outline Outline
}

// Outline is a coarse chain over a request's content, which can be had with or without tokens. Token blocks and
// content keys never match each other, so it is how a conversation finds its cache after passing from one to the other.
type Outline struct {
	Own   []Hash // recorded with this prompt
	Other []Hash // what Own would be under the other kind of key
	Ends  []int  // the estimated tokens up to the end of each link
}

// Tier is where an engine keeps a block, fastest first.
type Tier uint8

// The tiers. A block outside GPU memory has to be loaded before it is of use.
const (
	GPU Tier = iota
	CPU
	Disk
	tiers
)

// Match is how many leading tokens of a prompt a target holds in each tier and those above it.
type Match [tiers]int

// Trunk is a prefix from which prompts go their separate ways, such as a system prompt. The zero value is none.
type Trunk struct {
	Blocks      int
	Branches    int     // different continuations so far
	AddedTokens int     // the size of all that has been built on it
	Share       float64 // of the model's recent requests, those that start with it
}
