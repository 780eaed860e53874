package prompt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Engine names the tokenizer that is a replica itself. Callers check for it before Load.
const Engine = "builtin:engine"

// Limits on asking.
const (
	// An answer may take askTimeout, and askTimeoutPerMiB more for a large body: engines tokenize about a MiB a second.
	askTimeout       = time.Second
	askTimeoutPerMiB = 2 * time.Second
	maxAskedBytes    = 4 << 20
	// maxAsking is how many questions one keyer has open at once.
	maxAsking = 32
	// A route that has failed restAfter times in a row is left alone for minRest, doubling up to maxRest.
	restAfter = 3
	minRest   = time.Second
	maxRest   = time.Minute
)

// Why an engine gave no tokens.
var (
	ErrUnanswered = errors.New("the engine gave no tokens")
	ErrResting    = errors.New("the engine has not been giving tokens, so it was not asked")
)

// Asker posts JSON to one usable replica of a model. An answer that is not a 2xx is an error, and ctx bounds the call.
// If that error is an *openai.Error, its Status tells a bad request from a failing engine.
type Asker func(ctx context.Context, path string, body []byte) (answer []byte, err error)

// NewAskingKeyer returns a keyer that gets its tokens from the model's replicas, which must know it by the name of the
// adapter or else the model. Waiting for an engine takes no CPU, so it has permits of its own, with workers' queue
// length and wait.
func NewAskingKeyer(model, adapter string, ask Asker, workers *Workers) *Keyer {
	a := &asker{ask: ask, model: cmp.Or(adapter, model), permits: workers.resized(maxAsking)}
	a.plain.path = openai.Tokenize.Path()
	for _, kind := range [...]openai.Kind{openai.Chat, openai.Messages, openai.Responses} {
		a.renders[kind].path = kind.Path() + "/render"
	}
	return &Keyer{model: model, adapter: adapter, asker: a}
}

// asker gets tokens from /tokenize, which every engine has, or from vLLM's render routes, which take a real request
// of any API but are off by default.
type asker struct {
	ask     Asker
	model   string
	permits *Workers
	plain   route
	renders [openai.Messages + 1]route
	// renderChats is set once /tokenize has proved wrong about chats, as it is for models that are rendered by code.
	renderChats atomic.Bool
}

func (a *asker) distrustTokenize(c class) {
	if c == chats || c == chatsWithTools {
		a.renderChats.Store(true)
	}
}

// tokenize appends the tokens of a request that Generates. On an error it returns dst as it was.
func (a *asker) tokenize(ctx context.Context, dst []uint32, req *openai.Request) ([]uint32, error) {
	if len(req.Body) > maxAskedBytes {
		return dst, ErrTooLarge
	}
	// An engine would fetch and decode media just to count it, and its tokens are the same for any image.
	allText := true
	walk(req, func(p piece) { allText = allText && (p.form != opaque || p.weight < mediaBytes) })
	if !allText {
		return dst, fmt.Errorf("%w: the prompt has media", ErrUnsupported)
	}
	if req.Kind != openai.Completion && (req.Kind != openai.Chat || a.renderChats.Load()) {
		out, err := a.post(ctx, dst, &a.renders[req.Kind], func() []byte { return bytes.Join(req.With(a.model), nil) })
		if req.Kind != openai.Chat || !errors.Is(err, ErrResting) {
			return out, err
		}
	}
	if err := fitsTokenize(req); err != nil {
		return dst, err
	}
	return a.post(ctx, dst, &a.plain, func() []byte { return tokenizeBody(req, a.model) })
}

func (a *asker) post(ctx context.Context, dst []uint32, r *route, build func() []byte) ([]uint32, error) {
	if !r.open() {
		return dst, ErrResting
	}
	if err := a.permits.acquire(ctx); err != nil {
		return dst, err
	}
	defer a.permits.release()
	body := build()
	limited, cancel := context.WithTimeout(ctx, askTimeout+askTimeoutPerMiB*time.Duration(len(body))>>20)
	defer cancel()
	answer, err := a.ask(limited, r.path, body)
	out := dst
	if err == nil {
		out, err = appendAnswer(dst, answer)
	}
	refusal, refused := errors.AsType[*openai.Error](err)
	if refused {
		err = fmt.Errorf("status %d", refusal.Status) // its message may quote the prompt
	}
	switch {
	case err == nil:
		r.worked()
		return out, nil
	case ctx.Err() != nil: // the client left
	case refused && (refusal.Status == http.StatusBadRequest || refusal.Status == http.StatusUnprocessableEntity):
	default:
		r.failed()
	}
	return dst, fmt.Errorf("%w at %s: %w", ErrUnanswered, r.path, err)
}

func appendAnswer(dst []uint32, answer []byte) ([]uint32, error) {
	root, err := jsonview.Parse(answer)
	if err != nil {
		return dst, fmt.Errorf("its answer is not JSON: %w", err)
	}
	if list := firstSet(root, "tokens", "token_ids"); isTokenIDs(list) {
		if out, err := appendIDs(dst, list); err == nil {
			return out, nil
		}
	}
	return dst, errors.New("its answer has no list of token ids")
}

// route is one of the engines' routes, and how it has been doing.
type route struct {
	path string

	mu        sync.Mutex // guards the rest
	failures  int        // in a row
	rest      time.Duration
	restUntil time.Time
}

// open reports whether to ask. After a rest it lets one request try, and starts the next rest in case that fails.
func (r *route) open() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures < restAfter {
		return true
	}
	now := time.Now()
	if now.Before(r.restUntil) {
		return false
	}
	r.rest = min(2*r.rest, maxRest)
	r.restUntil = now.Add(r.rest)
	return true
}

func (r *route) worked() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = 0
}

func (r *route) failed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures++; r.failures == restAfter {
		r.rest = minRest
	}
	if r.failures >= restAfter {
		r.restUntil = time.Now().Add(r.rest)
	}
}
