// Package chat turns the body of a chat, Messages or Responses request into prompt text, by preparing it as an engine
// does and rendering the model's chat template as transformers does. It follows vLLM 0.35 and SGLang 1.0 with their
// default flags, and may import jinja and jsonview.
//
// It checks a request only as far as the prompt depends on it: the engine remains the judge of what is valid. Errors
// never quote the request.
package chat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// Dialect names the engine whose preparation of a request is followed.
type Dialect uint8

// The engines that are followed.
const (
	VLLM Dialect = iota
	SGLang
)

// MaxValues limits the JSON values of one request that are handed to a template, at about 150 bytes of memory each.
// A request with more is ErrUnsupported.
const MaxValues = 1 << 20

// Every error from Prepare wraps one of these.
var (
	// ErrInvalid means that the engine would refuse the request.
	ErrInvalid = errors.New("invalid request")
	// ErrUnsupported means that the engine may serve the request, but its prompt cannot be worked out here.
	ErrUnsupported = errors.New("unsupported request")
	// ErrTemplate means that the template failed or reached a limit.
	ErrTemplate = errors.New("chat template failed")
)

// Options describes a model's templates and the engine's flags that bear on them.
type Options struct {
	// Templates holds the sources by name. "default" is used unless the request has tools and "tool_use" exists.
	Templates map[string]string
	// ContentFormat is "string" or "openai", or "" or "auto" to tell from the template.
	ContentFormat string
	// Kwargs is a JSON object of default template keywords, or nil.
	Kwargs []byte
	// SpecialTokens holds bos_token, eos_token and the like.
	SpecialTokens map[string]string
	Dialect       Dialect
	// Now is the clock of strftime_now. Nil means time.Now.
	Now func() time.Time
}

// Renderer renders the requests for one model. It is safe for concurrent use.
type Renderer struct {
	plain, withTools *template // plain is nil if the model has a template only for tools
	defaults         *jinja.Dict
	specialTokens    *jinja.Dict
	dialect          Dialect
	now              func() time.Time

	// What engines find by trying the templates, worked out on first use.
	needsSystemFirst      func() bool
	showsInlineSystem     func() bool
	effortWithoutThinking func() string
}

// New parses the templates. If one is at fault, the error wraps ErrTemplate.
func New(o Options) (*Renderer, error) {
	if o.Dialect > SGLang {
		return nil, fmt.Errorf("unknown dialect %d", o.Dialect)
	}
	if !slices.Contains([]string{"", "auto", "string", "openai"}, o.ContentFormat) {
		return nil, fmt.Errorf("the content format is %q; use auto, string or openai", o.ContentFormat)
	}
	r := &Renderer{dialect: o.Dialect, now: o.Now, specialTokens: jinja.NewDict(len(o.SpecialTokens))}
	for _, name := range slices.Sorted(maps.Keys(o.SpecialTokens)) {
		r.specialTokens.Set(name, jinja.String(o.SpecialTokens[name]))
	}
	r.needsSystemFirst = sync.OnceValue(r.probeSystemFirst)
	r.showsInlineSystem = sync.OnceValue(r.probeInlineSystem)
	r.effortWithoutThinking = sync.OnceValue(r.probeEffortWithoutThinking)
	var err error
	if r.defaults, err = parseKwargs(o.Kwargs); err != nil {
		return nil, fmt.Errorf("the default template keywords: %w", err)
	}
	if r.plain, err = parseTemplate(o, "default"); err != nil {
		return nil, err
	}
	if r.withTools, err = parseTemplate(o, "tool_use"); err != nil {
		return nil, err
	}
	if r.withTools == nil {
		r.withTools = r.plain
	}
	if r.withTools == nil {
		return nil, fmt.Errorf("%w: there is no template named default or tool_use", ErrTemplate)
	}
	return r, nil
}

func parseKwargs(text []byte) (*jinja.Dict, error) {
	if len(text) == 0 {
		return nil, nil
	}
	root, err := jsonview.Parse(text)
	if err != nil {
		return nil, err
	}
	if root.Kind() != jsonview.Object {
		return nil, errors.New("not a JSON object")
	}
	var keep reader
	return keep.value(root).Dict(), keep.err
}

// API names the form of a request's body.
type API uint8

// The APIs whose requests are conversations.
const (
	Chat     API = iota
	Messages     // Anthropic's
	Responses
)

// Prompt is a request's text.
type Prompt struct {
	Text []byte
	// Apart counts the bytes at the end of Text that the engine tokenizes by themselves: an answer that SGLang continues.
	Apart int
}

// Prepare appends a request's prompt to dst, or returns dst at its old length with an error. It keeps neither.
func (r *Renderer) Prepare(dst []byte, api API, body jsonview.Value) (Prompt, error) {
	if body.Kind() != jsonview.Object {
		return Prompt{Text: dst}, fmt.Errorf("%w: the body is not a JSON object", ErrInvalid)
	}
	in := newReader(len(body.Raw()))
	defer in.release()
	prepare := [...][3]func(*Renderer, []byte, *reader, jsonview.Value) ([]byte, error){
		VLLM:   {Chat: (*Renderer).chatVLLM, Messages: (*Renderer).anthropicVLLM, Responses: (*Renderer).responsesVLLM},
		SGLang: {Chat: (*Renderer).chatSGLang, Messages: (*Renderer).anthropicSGLang, Responses: (*Renderer).responsesSGLang},
	}[r.dialect][api]
	text, err := prepare(r, dst, in, body)
	return Prompt{Text: text, Apart: in.apart}, err
}

// Render is Prepare for the text of a chat.
func (r *Renderer) Render(dst []byte, body jsonview.Value) ([]byte, error) {
	prompt, err := r.Prepare(dst, Chat, body)
	return prompt.Text, err
}

func (r *Renderer) templateFor(tools jinja.Value) (*template, error) {
	if !tools.IsNone() {
		return r.withTools, nil
	}
	if r.plain == nil {
		return nil, fmt.Errorf("%w: the model has a template only for requests with tools", ErrInvalid)
	}
	return r.plain, nil
}
