// Package openai reads and edits OpenAI-style bodies without re-encoding them, and writes errors as engines do.
// It may import only other wire packages.
package openai

import (
	"bytes"
	"math"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// Request is a body that is known to be a JSON object or a form, with the fields that decide how it travels.
type Request struct {
	Kind   Kind
	Body   []byte
	Root   jsonview.Value
	Model  string // empty if the body names none
	Stream bool

	named bool // the body has a model field
	edits []Edit

	// Of a form: the model's name stands in Body[start:end], or else a field for it can be put there.
	boundary   string
	start, end int
}

// Scan reads body, which must stay unchanged while the request is in use. It checks only what routing depends on and
// leaves the rest to the engine. Its errors are of type *Error.
func Scan(kind Kind, body []byte) (*Request, error) {
	root, err := jsonview.Parse(body)
	if err != nil {
		return nil, Errorf(http.StatusBadRequest, "The request body is not valid JSON: %v.", err)
	}
	if root.Kind() != jsonview.Object {
		return nil, Errorf(http.StatusBadRequest, "The request body must be a JSON object.")
	}
	req := &Request{Kind: kind, Body: body, Root: root}
	for name, value := range root.Members() {
		switch {
		case name.Is("stream"):
			req.Stream = truthy(value)
		case !name.Is("model"):
		case req.named:
			return nil, namedTwice()
		case value.Kind() != jsonview.String && value.Kind() != jsonview.Null:
			return nil, Errorf(http.StatusBadRequest, "`model` must be a string.").About("model")
		default:
			req.Model, req.named = value.Text(), true
		}
	}
	return req, nil
}

// namedTwice is a refusal because parsers disagree on which name counts, so that the engine might serve another model
// than the one routed.
func namedTwice() *Error {
	return Errorf(http.StatusBadRequest, "The request names `model` more than once.").About("model")
}

// truthy reads a flag as the engines' pydantic models do, which also take 1 and a few words for true.
func truthy(v jsonview.Value) bool {
	switch v.Kind() {
	case jsonview.Number:
		return string(v.Raw()) == "1" || string(v.Raw()) == "1.0"
	case jsonview.String:
		return isTrue(v.AppendText(nil))
	}
	return v.Bool()
}

func isTrue(word []byte) bool {
	if len(word) > len("true") {
		return false
	}
	switch string(bytes.ToLower(word)) {
	case "true", "1", "yes", "on", "t", "y":
		return true
	}
	return false
}

// MaxOutput returns the most tokens that one choice of the answer can have, or 0 if the request sets no limit.
func (r *Request) MaxOutput() int {
	if !r.Kind.Generates() && r.Kind != Audio {
		return 1
	}
	for _, field := range [...]string{"max_completion_tokens", "max_output_tokens", "max_tokens"} {
		if n, ok := r.Root.Get(field).Int(); ok && n > 0 {
			return int(min(n, math.MaxInt32))
		}
	}
	return 0
}

// Prompts counts the prompts of a completion, which may be a batch of texts or of token lists. Other requests have one.
func (r *Request) Prompts() int {
	if prompt := r.Root.Get("prompt"); r.Kind == Completion {
		for first := range prompt.Items() {
			if first.Kind() != jsonview.Number {
				return prompt.Len()
			}
			break
		}
	}
	return 1
}

// Choices returns how many answers the request asks for.
func (r *Request) Choices() int {
	const most = 1 << 12
	choices := int64(1)
	for _, field := range [...]string{"n", "best_of"} {
		n, _ := r.Root.Get(field).Int()
		choices = max(choices, min(n, most))
	}
	return int(min(choices*int64(r.Prompts()), most))
}

// AppendString appends text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it fails only on invalid UTF-8, which it has replaced
	return dst
}
