// Package prompt turns a request into the keys that routing matches caches by: hashes of the engine's own token
// blocks where a tokenizer can follow the request, and hashes of its content where none can.
// It imports its own subpackages, wire and kv.
package prompt

import (
	"context"
	"errors"
	"sync"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// inlineBytes is the size up to which a body is tokenized without taking a worker.
	inlineBytes = 1 << 10
	// maxTokenizedBytes is over two million tokens of text. A larger body is routed on its content.
	maxTokenizedBytes = 16 << 20
)

// Why a request has content keys, besides the errors of Encode.
var (
	ErrNoTokenizer = errors.New("the model has no tokenizer")
	ErrTooLarge    = errors.New("the body is too large to tokenize")
)

// Keyer makes the keys of one model's requests. It is safe for concurrent use.
type Keyer struct {
	model, adapter string
	encoder        *Encoder
	workers        *Workers
	density        density
}

// NewKeyer returns a keyer for a model, or for one of its LoRA adapters. With a nil encoder it makes content keys.
func NewKeyer(model, adapter string, encoder *Encoder, workers *Workers) *Keyer {
	return &Keyer{model: model, adapter: adapter, encoder: encoder, workers: workers}
}

// Keys is one request's prompt.
type Keys struct {
	kv.Prompt
	// Untokenized says why the prompt is not Exact.
	Untokenized error
	// TextBytes is the size that Tokens was estimated from, if the engine's own count is worth passing to Learn.
	TextBytes int
}

// workspace is needed only while keys are made. Apart from them, one serves request after request and stays in the
// CPU's cache.
type workspace struct {
	tokens []uint32
	text   []byte
}

var (
	keysPool   = sync.Pool{New: func() any { return new(Keys) }}
	workspaces = sync.Pool{New: func() any { return new(workspace) }}
)

// Release gives the keys' memory back. Nothing may use them afterwards.
func (k *Keys) Release() {
	if 16*cap(k.Blocks) <= maxPooledBytes {
		keysPool.Put(k)
	}
}

// Key returns a request's keys. It cannot fail: whatever keeps it from the tokens leads to content keys.
func (k *Keyer) Key(ctx context.Context, req *openai.Request, blockSize int) *Keys {
	keys, w := keysPool.Get().(*Keys), workspaces.Get().(*workspace)
	root := kv.Root(k.model, k.adapter, req.Root.Get("cache_salt").Text())
	w.tokens, keys.Untokenized = k.tokenize(ctx, w.tokens[:0], req)
	if keys.Exact = keys.Untokenized == nil; keys.Exact {
		keys.Tokens, keys.BlockTokens, keys.TextBytes = len(w.tokens), blockSize, 0
		keys.Blocks = kv.AppendBlocks(keys.Blocks[:0], root, w.tokens, blockSize)
	} else {
		w.text = keys.chunk(w.text[:0], root, req, k.density.bytesPerToken())
	}
	if 4*cap(w.tokens)+cap(w.text) <= maxPooledBytes {
		workspaces.Put(w)
	}
	keys.Outline = kv.Outline{Own: keys.Outline.Own[:0], Other: keys.Outline.Other[:0], Ends: keys.Outline.Ends[:0]}
	if k.encoder != nil { // otherwise there is one kind of key, and nothing to bridge
		keys.outline(root, req)
	}
	return keys
}

func (k *Keyer) tokenize(ctx context.Context, dst []uint32, req *openai.Request) ([]uint32, error) {
	switch size := len(req.Body); {
	case size > maxTokenizedBytes:
		return dst, ErrTooLarge
	case k.encoder == nil:
		return givenTokens(dst, req)
	case size > inlineBytes:
		if err := k.workers.acquire(ctx); err != nil {
			return dst, err
		}
		defer k.workers.release()
	}
	return k.encoder.Encode(dst, req)
}

// givenTokens returns a prompt that was sent as token ids, which needs no tokenizer.
func givenTokens(dst []uint32, req *openai.Request) ([]uint32, error) {
	if req.Kind == openai.Completion && !isSet(req.Root.Get("truncate_prompt_tokens")) {
		if prompt, err := onlyPrompt(req.Root); err == nil && prompt.Kind() == jsonview.Array {
			return appendIDs(dst, prompt)
		}
	}
	return dst, ErrNoTokenizer
}

// Learn takes an engine's token count for a prompt whose keys had the given TextBytes.
func (k *Keyer) Learn(textBytes, promptTokens int) { k.density.observe(textBytes, promptTokens) }
