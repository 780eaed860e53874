package config

import (
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// decodeJSON turns a section into a JSON object with its keys in order, since a template may print them. It also
// takes the object as one string, the way vLLM's flag does.
func decodeJSON(r *report, n *yaml.Node, path string) []byte {
	if n.Kind == yaml.MappingNode {
		return appendJSON(r, nil, n, path)
	}
	object := jsontext.Value(n.Value)
	if !object.IsValid() || object.Kind() != '{' || object.Format() != nil {
		r.failf(path, "needs keys and values, or a JSON object in quotes: write {enable_thinking: false}")
		return nil
	}
	return object
}

func appendJSON(r *report, out []byte, n *yaml.Node, path string) []byte {
	switch n.Kind {
	case yaml.MappingNode:
		out = append(out, '{')
		for i, e := range entries(r, n, path) {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendString(out, e.key), ':')
			out = appendJSON(r, out, e.value, child(path, keyName(e.key)))
		}
		return append(out, '}')
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, inner := range n.Content {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(r, out, follow(inner), item(path, i))
		}
		return append(out, ']')
	}
	return appendScalar(r, out, n, path)
}

// appendScalar has only YAML's own typing to go by: a template's keywords have no declared types.
func appendScalar(r *report, out []byte, n *yaml.Node, path string) []byte {
	switch n.ShortTag() {
	case "!!null":
		return append(out, "null"...)
	case "!!bool":
		return strconv.AppendBool(out, strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		if raw := jsontext.Value(n.Value); raw.IsValid() && raw.Kind() == '0' {
			return append(out, raw...) // As written, so that 1.0 stays a float.
		}
		var f float64
		if n.Load(&f) != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			r.failAtf(n.Line, path, "%s is not a number that JSON has: write a finite one, or quote it", quote(n.Value))
			return out
		}
		text := strconv.FormatFloat(f, 'f', -1, 64)
		if n.ShortTag() == "!!float" && !strings.Contains(text, ".") {
			text += ".0"
		}
		return append(out, text...)
	}
	// YAML 1.1 reads these as booleans and 1.2 as text, and to a template the text "no" is true.
	if n.Style == 0 && setBool(new(bool), n.Value) == nil {
		r.failAtf(n.Line, path, "%s could be a switch or text: write true or false, or put it in quotes", n.Value)
	}
	return appendString(out, n.Value)
}

func appendString(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // It fails only on invalid UTF-8, which the parser lets none of through.
	return out
}
