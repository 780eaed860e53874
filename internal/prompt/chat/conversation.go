package chat

import (
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// conversation collects the chat messages that vLLM makes of another API's request, as its template will see them.
type conversation struct {
	in         *reader
	wantsParts bool
	messages   []jinja.Value
}

func (c *conversation) add(role string, content jinja.Value) *jinja.Dict {
	message := c.in.dicts.NewDict(3)
	message.Set("role", jinja.String(role))
	message.Set("content", content)
	c.messages = append(c.messages, message.Value())
	return message
}

func (c *conversation) addText(role, text string) {
	c.add(role, textContentVLLM(text, role, c.wantsParts))
}

// content is for a message that is made of these text parts.
func (c *conversation) content(role string, texts []string) jinja.Value {
	if !c.wantsParts || role == "tool" {
		return jinja.String(strings.Join(texts, "\n"))
	}
	return textParts(texts)
}

func textParts(texts []string) jinja.Value {
	parts := make([]jinja.Value, len(texts))
	for i, text := range texts {
		parts[i] = textPart(text).Value()
	}
	return jinja.List(parts)
}

func setReasoning(message *jinja.Dict, text jinja.Value) {
	message.Set("reasoning", text)
	message.Set("reasoning_content", text)
}

func (in *reader) functionCall(id jinja.Value, function *jinja.Dict) *jinja.Dict {
	call := in.dicts.NewDict(3)
	call.Set("id", id)
	call.Set("function", function.Value())
	call.Set("type", jinja.String("function"))
	return call
}

func functionTool(function *jinja.Dict) *jinja.Dict {
	tool := jinja.NewDict(2)
	tool.Set("type", jinja.String("function"))
	tool.Set("function", function.Value())
	return tool
}

// flatFunction makes a function of a tool that holds its own name and description, as Messages and Responses have it.
func (in *reader) flatFunction(tool jsonview.Value, prefix string, parameters jinja.Value) *jinja.Dict {
	in.is(tool.Get("name"), jsonview.String, "the name of a tool")
	function := in.dicts.NewDict(3)
	function.Set("name", jinja.String(prefix+in.str(tool.Get("name"))))
	function.Set("description", in.optional(tool.Get("description"), jsonview.String, "the description of a tool"))
	function.Set("parameters", parameters)
	for _, name := range [...]string{"strict", "defer_loading"} {
		if v := tool.Get(name); isSet(v) {
			function.Set(name, jinja.Bool(in.flag(v, name, false)))
		}
	}
	return function
}

func referencePart(name string) jinja.Value {
	part := jinja.NewDict(2)
	part.Set("type", jinja.String("tool_reference"))
	part.Set("name", jinja.String(name))
	return part.Value()
}

// object returns a dict of one entry.
func object(name string, v jinja.Value) jinja.Value {
	d := jinja.NewDict(1)
	d.Set(name, v)
	return d.Value()
}

// without returns a copy of d that lacks these keys.
func without(d *jinja.Dict, names ...string) *jinja.Dict {
	rest := jinja.NewDict(d.Len())
	for name, v := range d.All() {
		if !slices.Contains(names, name) {
			rest.Set(name, v)
		}
	}
	return rest
}
