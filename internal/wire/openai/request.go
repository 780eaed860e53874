// Package openai reads and edits OpenAI-style bodies without re-encoding them, and writes errors as engines do.
// It may import only other wire packages.
package openai

import (
	"bytes"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// Request is a body that is known to be a JSON object, with the fields that decide how it travels.
type Request struct {
	Kind   Kind
	Body   []byte
	Root   jsonview.Value
	Model  string // empty if the body names none
	Stream bool

	model jsonview.Value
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
		case req.model.Kind() != jsonview.Missing:
			// Parsers disagree on which one counts, so the engine might serve another model than the one routed.
			return nil, Errorf(http.StatusBadRequest, "The request names `model` more than once.").About("model")
		case value.Kind() != jsonview.String && value.Kind() != jsonview.Null:
			return nil, Errorf(http.StatusBadRequest, "`model` must be a string.").About("model")
		default:
			req.model, req.Model = value, value.Text()
		}
	}
	return req, nil
}

// truthy reads a flag as the engines' pydantic models do, which also take 1 and a few words for true.
func truthy(v jsonview.Value) bool {
	switch v.Kind() {
	case jsonview.Number:
		return string(v.Raw()) == "1" || string(v.Raw()) == "1.0"
	case jsonview.String:
		switch string(bytes.ToLower(v.AppendText(nil))) {
		case "true", "1", "yes", "on", "t", "y":
			return true
		}
	}
	return v.Bool()
}

// WithModel returns the body in pieces to be sent in order, with its model set to name and no other byte changed.
func (r *Request) WithModel(name string) [][]byte {
	if name == r.Model {
		return [][]byte{r.Body}
	}
	if r.model.Kind() != jsonview.Missing {
		start, end := r.model.Span()
		return [][]byte{r.Body[:start], AppendString(nil, name), r.Body[end:]}
	}
	member := AppendString([]byte(`"model":`), name)
	if r.Root.Len() > 0 {
		member = append(member, ',')
	}
	brace, _ := r.Root.Span()
	return [][]byte{r.Body[:brace+1], member, r.Body[brace+1:]}
}

// AppendString appends text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it fails only on invalid UTF-8, which it has replaced
	return dst
}
