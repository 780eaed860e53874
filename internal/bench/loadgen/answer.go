package loadgen

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

const (
	maxEventBytes  = 16 << 20  // one event, or an answer that is not streamed
	maxStreamBytes = 256 << 20 // a million tokens in a chunk each
)

// A failure is a Sample's Error: a kind, and after a colon what else is known.
type failure struct{ kind, detail string }

func (f failure) Error() string { return f.kind + ": " + f.detail }

const (
	kindConnection = "connection"
	kindTimeout    = "timeout"
	kindStream     = "stream error"
	kindCutShort   = "cut short"
	kindMalformed  = "malformed"
)

// answer gathers one response, from chat or from completions.
type answer struct {
	now      func() time.Duration
	keepText bool

	text                   []byte
	chunks                 []time.Duration // when each that carried output came
	choices, finished      bool
	prompt, output, cached int // from usage
}

func newAnswer(now func() time.Duration, keepText bool) *answer {
	return &answer{now: now, keepText: keepText, prompt: measure.Unknown, output: measure.Unknown, cached: measure.Unknown}
}

func (a *answer) readWhole(body io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(body, maxEventBytes+1))
	if err != nil {
		return failure{kindCutShort, err.Error()}
	}
	if len(data) > maxEventBytes {
		return failure{kindMalformed, fmt.Sprintf("the answer is over the limit of %d MiB", maxEventBytes>>20)}
	}
	if err := a.add(data); err != nil {
		return err
	}
	return a.complete()
}

// readStream reads server-sent events up to [DONE]. A server that sends none must have given a finish reason.
func (a *answer) readStream(body io.Reader) error {
	limited := &io.LimitedReader{R: body, N: maxStreamBytes}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, maxEventBytes)
	var data []byte
	for more := true; more; {
		more = lines.Scan()
		if line := lines.Bytes(); more && len(line) > 0 {
			if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				data = append(append(data, value...), '\n')
			}
			if len(data) <= maxEventBytes {
				continue
			}
		}
		event := bytes.TrimSpace(data)
		switch err := lines.Err(); {
		case string(event) == "[DONE]":
			return a.complete()
		case errors.Is(err, bufio.ErrTooLong) || len(data) > maxEventBytes || limited.N == 0:
			return failure{kindMalformed, fmt.Sprintf("over the limit of %d MiB an event or %d MiB a stream", maxEventBytes>>20, maxStreamBytes>>20)}
		case err != nil:
			return failure{kindCutShort, err.Error()}
		case len(event) > 0:
			if err := a.add(event); err != nil {
				return err
			}
		}
		data = data[:0]
	}
	if !a.finished {
		return failure{kindCutShort, "the stream ended with neither a finish reason nor [DONE]"}
	}
	return nil
}

func (a *answer) complete() error {
	if !a.choices {
		return failure{kindMalformed, "the answer has no choices"}
	}
	return nil
}

// add takes a chunk or a whole answer.
func (a *answer) add(data []byte) error {
	at := a.now()
	root, err := jsonview.Parse(data)
	if err != nil {
		return failure{kindMalformed, "not JSON: " + err.Error()}
	}
	if kind := root.Get("error").Kind(); kind == jsonview.Object || kind == jsonview.String || root.Get("object").Is("error") {
		return failure{kindStream, errorMessage(root)}
	}
	usage := root.Get("usage")
	readCount(&a.prompt, usage.Get("prompt_tokens"))
	readCount(&a.output, usage.Get("completion_tokens"))
	readCount(&a.cached, usage.Get("prompt_tokens_details").Get("cached_tokens"))

	for choice := range root.Get("choices").Items() {
		a.choices = true
		if reason := choice.Get("finish_reason"); reason.Is("abort") || reason.Is("error") {
			return failure{kindStream, "the engine gave up, with the finish reason " + reason.Text()}
		} else if reason.Kind() == jsonview.String {
			a.finished = true
		}
		if a.addOutput(choice) {
			a.chunks = append(a.chunks, at)
		}
	}
	return nil
}

// addOutput reports whether a choice carries anything generated. One that only names the role does not.
func (a *answer) addOutput(choice jsonview.Value) bool {
	message := choice.Get("delta")
	if message.Kind() != jsonview.Object {
		message = choice.Get("message")
	}
	for _, text := range [...]jsonview.Value{message.Get("content"), choice.Get("text")} {
		if hasText(text) {
			if a.keepText {
				a.text = text.AppendText(a.text)
			}
			return true
		}
	}
	return hasText(message.Get("reasoning")) || hasText(message.Get("reasoning_content")) || message.Get("tool_calls").Len() > 0
}

func hasText(v jsonview.Value) bool { return v.Kind() == jsonview.String && len(v.Raw()) > len(`""`) }

func readCount(count *int, v jsonview.Value) {
	if n, ok := v.Int(); ok && n >= 0 && n <= math.MaxInt32 {
		*count = int(n)
	}
}

// errorMessage reads the shapes of OpenAI and vLLM, SGLang, and FastAPI.
func errorMessage(root jsonview.Value) string {
	return cmp.Or(root.Get("error").Get("message").Text(), root.Get("error").Text(), root.Get("message").Text(),
		root.Get("detail").Text(), "no message")
}
