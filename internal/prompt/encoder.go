package prompt

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"

	"github.com/inferrail/inferrail/internal/prompt/chat"
	"github.com/inferrail/inferrail/internal/prompt/lru"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Every error of Encode and Render wraps one of these.
var (
	// ErrInvalid marks a request that an engine would refuse.
	ErrInvalid = chat.ErrInvalid
	// ErrUnsupported marks a request that an engine may serve but whose tokens cannot be known here.
	ErrUnsupported = chat.ErrUnsupported
	// ErrTemplate marks a chat that the model's template refused or failed on, or a model without a template.
	ErrTemplate = chat.ErrTemplate
)

const (
	// Text names the absence of a tokenizer. Callers check for it before Load.
	Text = "builtin:text"
	// Sim names the simulator's stand-in tokenizer, which needs no files.
	Sim = "builtin:sim"
)

// maxPooledBytes keeps one huge prompt from pinning its buffer.
const maxPooledBytes = 4 << 20

// Options mirror the engine flags that change what a request turns into. Sim has one chat format and ignores them.
type Options struct {
	ChatTemplate   string // a file's path or the template's text; "" is the model's own
	ContentFormat  string // "", "auto", "string" or "openai"
	TemplateKwargs []byte // a JSON object, or nil
	Dialect        chat.Dialect
	CacheTokens    int // the size of the cache of repeated pieces; 0 turns it off
}

// Word is a vocabulary entry of the form " word".
type Word struct {
	ID   uint32
	Text string
}

// model is what differs between the stand-in and a model's own files.
type model interface {
	render(dst []byte, req *openai.Request) (chat.Prompt, error)
	tokenize(dst []uint32, text []byte) ([]uint32, error)
	// nextBreak returns a position from at on where text can be tokenized in two parts, or len(text).
	nextBreak(text []byte, at int) int
	// frame returns the tokens that add_special_tokens puts around a prompt.
	frame() (before, after []uint32)
	words(n int) []Word
	cacheStats() (hits, misses uint64)
}

// Encoder turns one model's requests into the token ids that its engines see. It is safe for concurrent use.
type Encoder struct {
	model     model
	foreign   foreignCode
	dialect   chat.Dialect
	stretches *stretches // nil without a cache
	scratch   sync.Pool  // of *[]byte
}

// Load returns the encoder that spec names: Sim, or whatever Locate finds.
func Load(spec string, o Options) (*Encoder, error) {
	e := &Encoder{scratch: sync.Pool{New: func() any { return new([]byte) }}}
	switch {
	case spec == Sim:
		var err error
		e.model, err = newSimModel()
		return e, err
	case spec == Text:
		return nil, errors.New("builtin:text stands for no tokenizer; name a model directory, org/name or builtin:sim")
	case spec == Engine:
		return nil, errors.New("builtin:engine asks running engines for tokens, so it works with `serve`; " +
			"here, name the model's directory, org/name or builtin:sim")
	case strings.HasPrefix(spec, "builtin:"):
		return nil, fmt.Errorf("there is no tokenizer %q; the built-in ones are builtin:engine, builtin:sim and builtin:text", spec)
	}
	dir, err := Locate(spec)
	if err != nil {
		return nil, err
	}
	if e.model, err = loadModelDir(dir, o); err != nil {
		return nil, err
	}
	e.foreign, e.dialect = findForeignCode(os.DirFS(dir), o), o.Dialect
	if o.CacheTokens > 0 {
		e.stretches = lru.New[stretch](o.CacheTokens) // in bytes: a block of 16 tokens has a hash of 16
	}
	return e, nil
}

// Encode appends the token ids of req's prompt to dst. On an error it returns dst as it was.
func (e *Encoder) Encode(dst []uint32, req *openai.Request) ([]uint32, error) {
	return e.encode(dst, req, nil)
}

// encode is Encode. Given a chain and an empty dst, it may add the first tokens to the chain, and return only the rest.
func (e *Encoder) encode(dst []uint32, req *openai.Request, c *chain) ([]uint32, error) {
	cut, special, err := e.readFraming(req)
	if err != nil {
		return dst, err
	}
	start := len(dst)
	if req.Kind == openai.Completion {
		prompt, err := onlyPrompt(req.Root)
		if err != nil {
			return dst, err
		}
		if prompt.Kind() == jsonview.Array {
			out, err := appendIDs(dst, prompt)
			if err != nil {
				return dst, err
			}
			return cut.apply(out, start, 0, 0), nil
		}
	}

	buf, _ := e.scratch.Get().(*[]byte)
	defer e.scratch.Put(buf)
	rendered, err := e.render((*buf)[:0], req)
	if err != nil {
		return dst, err
	}
	if cap(rendered.Text) <= maxPooledBytes {
		*buf = rendered.Text
	}
	joint := len(rendered.Text) - rendered.Apart
	text, apart := rendered.Text[:joint], rendered.Text[joint:]
	var before, after []uint32
	if special {
		before, after = e.model.frame()
	}
	out := append(dst, before...) //nolint:gocritic // dst is returned on an error
	if c != nil && e.stretches != nil && cut.keep < 0 {
		out, text, err = e.hashStretches(c, out, text)
	}
	if err == nil {
		out, err = e.model.tokenize(out, text)
	}
	if err == nil && len(apart) > 0 {
		out, err = e.model.tokenize(out, apart)
	}
	if err != nil {
		return dst, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return cut.apply(append(out, after...), start, len(before), len(after)), nil
}

// readFraming returns how req's tokens are cut, and whether special tokens go around them.
func (e *Encoder) readFraming(req *openai.Request) (cut truncation, special bool, err error) {
	if e.dialect == chat.SGLang { // it has no fields for either
		return truncation{keep: -1}, req.Kind == openai.Completion, nil
	}
	if req.Kind != openai.Chat && req.Kind != openai.Completion {
		// These have no fields for either. vLLM adds special tokens for Responses, even after a template that wrote them.
		return truncation{keep: -1}, req.Kind == openai.Responses, nil
	}
	if req.Kind == openai.Completion && isSet(req.Root.Get("suffix")) {
		return cut, false, fmt.Errorf("%w: vLLM takes a `suffix` only for models that it has an encoder for", ErrUnsupported)
	}
	if cut, err = readTruncation(req.Root); err != nil {
		return cut, false, err
	}
	special, err = readFlag(req.Root, "add_special_tokens", req.Kind == openai.Completion)
	return cut, special, err
}

// Render appends the text of req's prompt to dst, before special tokens are added and before truncation. A prompt
// given as token ids has no text, and is ErrUnsupported.
func (e *Encoder) Render(dst []byte, req *openai.Request) ([]byte, error) {
	rendered, err := e.render(dst, req)
	if err != nil {
		return dst, err
	}
	return rendered.Text, nil
}

func (e *Encoder) render(dst []byte, req *openai.Request) (chat.Prompt, error) {
	if !req.Kind.Generates() && req.Kind != openai.CountTokens {
		return chat.Prompt{}, fmt.Errorf("%w: the tokens of a request to %s are not worked out", ErrUnsupported, req.Kind.Path())
	}
	if err := e.foreign.decline(req.Kind); err != nil {
		return chat.Prompt{}, err
	}
	if req.Kind != openai.Completion {
		return e.model.render(dst, req)
	}
	prompt, err := onlyPrompt(req.Root)
	if err == nil && prompt.Kind() != jsonview.String {
		err = fmt.Errorf("%w: the prompt is token ids and has no text", ErrUnsupported)
	}
	return chat.Prompt{Text: prompt.AppendText(dst)}, err
}

// apiOf returns the API of a kind of request that is a conversation.
func apiOf(kind openai.Kind) chat.API {
	switch {
	case kind.Anthropic():
		return chat.Messages
	case kind == openai.Responses:
		return chat.Responses
	}
	return chat.Chat
}

// Words returns up to n distinct words, always the same ones. Each is one token, and stays that token wherever it
// stands in a concatenation of them.
func (e *Encoder) Words(n int) []Word { return e.model.words(n) }

// CacheStats counts the pieces of text that were found in the caches, and those that had to be tokenized.
func (e *Encoder) CacheStats() (hits, misses uint64) {
	if hits, misses = e.model.cacheStats(); e.stretches != nil {
		hits += e.stretches.Hits()
	}
	return hits, misses
}

// onlyPrompt returns a completion's one prompt: a string, or an array that should hold token ids.
func onlyPrompt(body jsonview.Value) (jsonview.Value, error) {
	prompt := body.Get("prompt")
	if isSet(body.Get("prompt_embeds")) {
		return prompt, fmt.Errorf("%w: `prompt_embeds` has no token ids", ErrUnsupported)
	}
	for first := range prompt.Items() {
		if first.Kind() == jsonview.String || first.Kind() == jsonview.Array {
			if n := prompt.Len(); n > 1 {
				return prompt, fmt.Errorf("%w: `prompt` is a batch of %d prompts", ErrUnsupported, n)
			}
			prompt = first
		}
		break
	}
	if prompt.Kind() != jsonview.String && (prompt.Kind() != jsonview.Array || prompt.Len() == 0) {
		return prompt, fmt.Errorf("%w: `prompt` must be a string or a non-empty list of token ids", ErrInvalid)
	}
	return prompt, nil
}

func appendIDs(dst []uint32, list jsonview.Value) ([]uint32, error) {
	start := len(dst)
	for item := range list.Items() {
		id, ok := item.Int()
		if !ok || id < 0 || id > math.MaxUint32 {
			return nil, fmt.Errorf("%w: `prompt[%d]` is not a token id", ErrInvalid, len(dst)-start)
		}
		dst = append(dst, uint32(id))
	}
	return dst, nil
}

func isSet(v jsonview.Value) bool { return v.Kind() != jsonview.Missing && v.Kind() != jsonview.Null }

func readFlag(body jsonview.Value, name string, unset bool) (bool, error) {
	v := body.Get(name)
	if !isSet(v) {
		return unset, nil
	}
	if v.Kind() != jsonview.Bool {
		return false, fmt.Errorf("%w: `%s` must be true or false", ErrInvalid, name)
	}
	return v.Bool(), nil
}
