package chat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// SGLang changes some JSON on its way to the template. A request that has any such is declined.

// argumentsSGLang is like arguments, but checks the numbers that SGLang parses itself.
func (in *reader) argumentsSGLang(v jsonview.Value) (parsed jinja.Value, ok bool) {
	object := in.parseArguments(v)
	if v.Kind() == jsonview.String {
		in.checkNumbersSGLang(object)
	}
	return in.objectOrEmpty(object)
}

// checkNumbersSGLang declines the numbers that SGLang's JSON parser does not read as Python's does: integers beyond
// 64 bits, and whatever is not finite.
func (in *reader) checkNumbersSGLang(v jsonview.Value) {
	if _, fits := v.Int(); v.Kind() == jsonview.Number && !fits {
		literal := string(v.Raw())
		if _, err := strconv.ParseFloat(literal, 64); err != nil || !strings.ContainsAny(literal, ".eE") {
			in.fail(ErrUnsupported, "the arguments of a tool call have a number that the engine may round")
		}
	}
	for item := range v.Items() {
		in.checkNumbersSGLang(item)
	}
	for _, member := range v.Members() {
		in.checkNumbersSGLang(member)
	}
}

// checkSchemaSGLang declines a tool's schema that SGLang rewrites: one with a type that JSON Schema does not have, or
// with definitions below its top.
func (in *reader) checkSchemaSGLang(schema jsonview.Value, top bool) {
	for item := range schema.Items() {
		in.checkSchemaSGLang(item, false)
	}
	for key, v := range schema.Members() {
		defines := key.Is("$defs") || key.Is("definitions")
		switch {
		case defines && !top, key.Is("type") && !isSchemaType(v):
			in.fail(ErrUnsupported, "the engine rewrites the schema of a tool")
		case defines || key.Is("properties") || key.Is("patternProperties") || key.Is("dependentSchemas"):
			for _, member := range v.Members() {
				in.checkSchemaSGLang(member, false)
			}
		case !key.Is("default") && !key.Is("const") && !key.Is("enum") && !key.Is("examples"):
			in.checkSchemaSGLang(v, false)
		}
	}
}

// isSchemaType reports whether v is one of JSON Schema's types, or a list of different ones.
func isSchemaType(v jsonview.Value) bool {
	types := []string{"string", "object", "integer", "number", "boolean", "array", "null"}
	for item := range v.Items() {
		at := slices.IndexFunc(types, item.Is)
		if at < 0 {
			return false
		}
		types = slices.Delete(types, at, at+1)
	}
	return v.Kind() == jsonview.Array || slices.ContainsFunc(types, v.Is)
}
