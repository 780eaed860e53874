package simserver

import (
	"errors"
	"math/rand/v2"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	vocabularySize = 1024

	// A chat that sets no limit stops of its own accord, after this many tokens.
	minReplyTokens, maxReplyTokens = 24, 64
)

// word is one token of output.
type word struct {
	id      uint32
	escaped string // its text as it stands inside a JSON string
}

// vocabulary holds words that tokenize back to themselves, so that a reply sent back in the next turn finds the
// blocks that generating it left in the cache.
type vocabulary []word

func newVocabulary(encoder *prompt.Encoder) (vocabulary, error) {
	var v vocabulary
	for _, w := range encoder.Words(vocabularySize) {
		quoted := openai.AppendString(nil, w.Text)
		v = append(v, word{w.ID, string(quoted[1 : len(quoted)-1])})
	}
	if len(v) == 0 {
		return nil, errors.New("the tokenizer has no whole words to generate text from: choose another with --tokenizer")
	}
	return v, nil
}

// output is a reply that is known before it is generated. Equal prompts and seeds get equal text, on any server.
type output struct {
	vocabulary vocabulary
	seed       kv.Hash
	tokens     int
	stops      bool // the last token is the end of the sequence, which counts but has no text
}

// newOutput plans the reply to a prompt. One that was given a limit runs to it, which lets a benchmark choose
// its lengths.
func newOutput(v vocabulary, promptTokens []uint32, p params, limit int) output {
	seed := kv.Hash{Lo: p.seed}.NextTokens(promptTokens)
	o := output{vocabulary: v, seed: seed, tokens: limit}
	natural := max(minReplyTokens+int(seed.Hi%(maxReplyTokens-minReplyTokens+1)), p.minTokens+1)
	if p.maxTokens == 0 && !p.ignoreEOS && natural <= limit {
		o.tokens, o.stops = natural, true
	}
	return o
}

// word returns the token at position i.
func (o output) word(i int) word {
	if o.stops && i == o.tokens-1 {
		return word{}
	}
	var random rand.PCG
	random.Seed(o.seed.Hi, o.seed.Lo+uint64(i))
	return o.vocabulary[random.Uint64()%uint64(len(o.vocabulary))]
}

// appendText appends the whole reply as it stands inside a JSON string.
func (o output) appendText(b []byte) []byte {
	for i := range o.tokens {
		b = append(b, o.word(i).escaped...)
	}
	return b
}

func (o output) finishReason() string {
	if o.stops {
		return "stop"
	}
	return "length"
}
