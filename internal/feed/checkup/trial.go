package checkup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// A trial's prompt is two blocks and spareWords long, so that repeating it must hit, but at most maxTrialWords.
	spareWords    = 32
	maxTrialWords = 2048
)

// A trial is what came of asking for one token. The prompt is the same at every check, so that checks share one
// entry in the cache, and a second request is needed only if the first did not hit.
type trial struct {
	sample    sample
	askForIDs bool
	answers   int
	// The rest is from the last answer. tokens is nil unless the engine returned the prompt's ids.
	took                       time.Duration
	promptTokens, cachedTokens int
	hasDetails                 bool
	tokens                     []uint32
}

func (e *exam) trialText() string {
	words := min(2*max(e.load.BlockSize, fleet.DefaultBlockSize)+spareWords, maxTrialWords)
	if e.subject.MaxModelLen > 0 {
		words = min(words, e.subject.MaxModelLen/2)
	}
	return "This is a check by Inferrail." + strings.Repeat(" one two red blue", words/4)
}

// refused reports whether the engine turned a request down as one that its model cannot take.
func refused(err error) bool {
	code := status(err)
	return code == http.StatusBadRequest || code == http.StatusNotFound || code == http.StatusUnprocessableEntity ||
		code == http.StatusNotImplemented
}

func (e *exam) try(ctx context.Context, limit time.Duration) trial {
	if limit <= 0 || e.load.Asleep || e.isHalf() {
		e.notef(rowGeneration, "not tried")
		return trial{}
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var t trial
	var err error
	text := e.trialText()
	// A strict server refuses the request for ids, and a model without a template refuses any chat.
	for _, t = range []trial{{sample: chatSample(text), askForIDs: true}, {sample: chatSample(text)}, {sample: textSample(text)}} {
		if err = e.generate(ctx, &t); !refused(err) {
			break
		}
	}
	switch {
	case refused(err):
		e.notef(rowGeneration, "it refuses chats and completions, as a model for embeddings or scores does")
		return t
	case errors.Is(err, context.DeadlineExceeded):
		e.warnf("it passes /health but made no token in %v: if it is not just busy, restart it", limit)
		return t
	case err != nil:
		e.warnf("it passes /health but did not generate: %v", err)
		return t
	}
	e.notef(rowGeneration, "one token after a prompt of %d in %s", t.promptTokens, duration(t.took))
	if t.sample.kind == openai.Completion {
		e.facts[rowGeneration] += "; it refuses chats, as a model with no --chat-template does"
	}
	if t.cachedTokens == 0 && !e.prefixCachingOff() {
		if err := e.generate(ctx, &t); err != nil {
			e.warnf("it generated once, but not a second time: %v", err)
		}
	}
	return t
}

// generate leaves t as it was if there is an error.
func (e *exam) generate(ctx context.Context, t *trial) error {
	options := `,"max_tokens":1`
	if t.askForIDs {
		options += `,"return_token_ids":true`
	}
	path, start := t.sample.kind.Path(), time.Now()
	page, err := e.engine.Post(ctx, path, t.sample.body(e.subject.ID, options))
	if err != nil {
		return err
	}
	// The prompt's ids are at the top of vLLM's answer, and in SGLang's choice.
	type withTokens struct {
		Tokens []uint32 `json:"prompt_token_ids"`
	}
	var answer struct {
		Tokens  []uint32     `json:"prompt_token_ids"`
		Choices []withTokens `json:"choices"`
		Usage   struct {
			PromptTokens int `json:"prompt_tokens"`
			Details      struct {
				CachedTokens *int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		} `json:"usage"`
	}
	if json.Unmarshal(page, &answer) != nil || len(answer.Choices) == 0 {
		return fmt.Errorf("the answer from %s is not a completion: check what stands between here and the engine", path)
	}
	t.answers++
	t.took, t.promptTokens = time.Since(start), answer.Usage.PromptTokens
	if t.tokens = answer.Tokens; len(t.tokens) == 0 {
		t.tokens = answer.Choices[0].Tokens
	}
	cached := answer.Usage.Details.CachedTokens
	t.hasDetails, t.cachedTokens = cached != nil, *cmp.Or(cached, new(int))
	return nil
}

func (e *exam) judgeUsage(t trial) {
	// SGLang and older vLLM leave the details out of an answer that had no hit.
	shouldShow := t.answers == 2 && e.load.Ranks <= 1 || t.answers > 0 && e.kind == probe.VLLM
	switch {
	case t.hasDetails:
		e.notef(rowUsage, "reported, %d of %d prompt tokens cached", t.cachedTokens, t.promptTokens)
	case e.about.details == on:
		e.notef(rowUsage, "reported whenever there is a hit")
	case e.about.details == off || shouldShow:
		e.notef(rowUsage, "not reported")
		e.warnf("its answers leave out cached_tokens, so clients and benchmarks cannot see cache hits: start it with %s",
			e.pick("--enable-prompt-tokens-details", "--enable-cache-report"))
	}
}
