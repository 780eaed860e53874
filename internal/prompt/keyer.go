// Package prompt turns a request into the keys that routing matches caches by: hashes of the engine's own token
// blocks where a tokenizer can follow the request, and hashes of its content where none can.
// It imports its own subpackages, wire and kv.
package prompt

import (
	"cmp"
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
	// audioTokens is the load of a transcription. A file's size says little, since it depends on the codec.
	audioTokens = 256
)

// Why a request has content keys, besides the errors of Encode.
var (
	ErrNoTokenizer = errors.New("the model has no tokenizer")
	ErrTooLarge    = errors.New("the body is too large to tokenize")
	ErrNoPrompt    = errors.New("this kind of request has no prompt that an engine caches")
	ErrPooled      = errors.New("embedding, classifying and ranking are routed on content")
	ErrChained     = errors.New("the prompt continues one that only an engine holds")
	ErrDisagreed   = errors.New("the engines' counts have disagreed with the tokenizer on such requests")
)

// Keyer makes the keys of one model's requests. It is safe for concurrent use.
type Keyer struct {
	model, adapter string
	// At most one of these two is set.
	encoder *Encoder
	asker   *asker

	workers *Workers
	density density
	check   selfCheck
}

// NewKeyer returns a keyer for a model, or for one of its LoRA adapters. With a nil encoder it makes content keys.
func NewKeyer(model, adapter string, encoder *Encoder, workers *Workers) *Keyer {
	return &Keyer{model: model, adapter: adapter, encoder: encoder, workers: workers}
}

func (k *Keyer) hasTokenizer() bool { return k.encoder != nil || k.asker != nil }

// Keys is one request's prompt.
type Keys struct {
	kv.Prompt
	// Untokenized says why the prompt is not Exact.
	Untokenized error

	witness Witness
}

// workspace is needed only while keys are made. Apart from them, one serves request after request and stays in the
// CPU's cache.
type workspace struct {
	chain  chain
	tokens []uint32 // those that follow the chain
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
	keys := keysPool.Get().(*Keys)
	o := keys.Outline
	*keys = Keys{Prompt: kv.Prompt{
		Blocks:  keys.Blocks[:0],
		Outline: kv.Outline{Own: o.Own[:0], Other: o.Other[:0], Ends: o.Ends[:0]},
	}}
	if !req.Kind.Computes() || req.Kind == openai.Audio {
		keys.Tokens, keys.BlockTokens, keys.Untokenized = 1, 1, ErrNoPrompt
		if req.Kind == openai.Audio {
			keys.Tokens = audioTokens
		}
		return keys
	}
	w := workspaces.Get().(*workspace)
	k.fill(ctx, keys, w, req, blockSize)
	if w.chain.blocks = nil; 4*cap(w.tokens)+cap(w.text) <= maxPooledBytes {
		workspaces.Put(w)
	}
	return keys
}

func (k *Keyer) fill(ctx context.Context, keys *Keys, w *workspace, req *openai.Request, blockSize int) {
	t := readTraits(req)
	root := kv.Root(k.model, cmp.Or(k.adapter, t.adapter), t.salt)
	demoted := k.check.demoted(t.class)
	w.chain, w.tokens = chain{root, blockSize, keys.Blocks}, w.tokens[:0]
	switch {
	case t.chained:
		keys.Untokenized = ErrChained
	case !req.Kind.Generates():
		keys.Untokenized = ErrPooled
	case !demoted:
		keys.Untokenized = k.tokenize(ctx, w, req)
	default:
		if w.tokens, keys.Untokenized = givenTokens(w.tokens, req); keys.Untokenized == nil {
			break
		}
		if keys.Untokenized = ErrDisagreed; t.countable && k.check.sample(t.class) {
			_ = k.tokenize(ctx, w, req) // without tokens there is nothing to check
		}
	}

	tokens := len(w.chain.blocks)*blockSize + len(w.tokens)
	if keys.Exact = keys.Untokenized == nil; keys.Exact {
		w.chain.extend(w.tokens)
		keys.Tokens, keys.BlockTokens, keys.Blocks = tokens, blockSize, w.chain.blocks
	} else {
		w.text = keys.chunk(w.text, root, req, k.density.bytesPerToken(), !t.chained)
	}
	// An outline is needed only where there are two kinds of key to bridge.
	if k.hasTokenizer() && req.Kind.Generates() && !t.chained {
		if opening, allText := keys.outline(root, req); allText {
			keys.witness.tokens, keys.witness.opening, keys.witness.class = tokens, opening, t.class
		}
	}
	if !t.countable {
		keys.witness = Witness{}
	}
}

// tokenize puts a prompt's tokens in an empty workspace, and on an error leaves it empty.
func (k *Keyer) tokenize(ctx context.Context, w *workspace, req *openai.Request) (err error) {
	switch size := len(req.Body); {
	case size > maxTokenizedBytes:
		return ErrTooLarge
	case k.encoder == nil:
		if w.tokens, err = givenTokens(w.tokens, req); k.asker != nil && errors.Is(err, ErrNoTokenizer) {
			w.tokens, err = k.asker.tokenize(ctx, w.tokens, req)
		}
		return err
	case size > inlineBytes:
		if err := k.workers.acquire(ctx); err != nil {
			return err
		}
		defer k.workers.release()
	}
	if w.tokens, err = k.encoder.encode(w.tokens, req, &w.chain); err != nil {
		w.chain.blocks = w.chain.blocks[:0]
	}
	return err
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
