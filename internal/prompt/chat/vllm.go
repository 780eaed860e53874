package chat

import (
	"slices"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

func (r *Renderer) chatVLLM(dst []byte, in *reader, body jsonview.Value) ([]byte, error) {
	if isSet(body.Get("chat_template")) {
		in.fail(ErrUnsupported, "it brings its own template")
	}
	kwargs := r.kwargsVLLM(in, body, settings{
		tools:     in.toolsVLLM(body),
		documents: in.documents(body.Get("documents")),
		generate:  in.flag(body.Get("add_generation_prompt"), "add_generation_prompt", true),
		continued: in.flag(body.Get("continue_final_message"), "continue_final_message", false),
		effort:    in.effort(body.Get("reasoning_effort")),
	})
	t, err := r.templateForKwargs(in, kwargs)
	if err != nil {
		return dst, err
	}
	list := body.Get("messages")
	in.is(list, jsonview.Array, "messages")
	messages := in.list(list, func(m jsonview.Value) jinja.Value {
		role := m.Get("role")
		in.is(role, jsonview.String, "the role of a message")
		in.checkShapeVLLM(m)
		return in.messageVLLM(m, in.str(role), t.wantsParts).Value()
	}).Items()
	if in.err != nil {
		return dst, in.err
	}
	return r.apply(dst, in, t, withoutDeveloper(messages, t), kwargs)
}

// settings are the fields of a request that become template keywords, whichever API it came by.
type settings struct {
	tools, documents    jinja.Value
	generate, continued bool
	effort              string // "" if none is named
	keepsUnset          bool   // the request's keywords reach the template even if they are null or "auto"
}

// effort returns the level of reasoning effort that v names, or "".
func (in *reader) effort(v jsonview.Value) string {
	if isSet(v) && !v.Is("none") && !v.Is("minimal") && !slices.ContainsFunc(thinkingEfforts(), v.Is) {
		in.fail(ErrInvalid, "the reasoning effort is not a known level")
	}
	return in.str(v)
}

// templateForKwargs returns the template to use, or the first fault in the request so far.
func (r *Renderer) templateForKwargs(in *reader, kwargs *jinja.Dict) (*template, error) {
	if in.err != nil {
		return nil, in.err
	}
	tools, _ := kwargs.Get("tools")
	return r.templateFor(tools)
}

// kwargsVLLM merges the template's keywords, weakest first: the server's defaults, the tools, the request's
// chat_template_kwargs, and the request's own fields.
func (r *Renderer) kwargsVLLM(in *reader, body jsonview.Value, s settings) *jinja.Dict {
	kwargs := in.dicts.NewDict(r.defaults.Len() + 3)
	merge := func(name string, v jinja.Value) {
		if text, _ := v.Text(); !v.IsNone() && text != "auto" {
			kwargs.Set(name, v)
		}
	}
	for name, v := range r.defaults.All() {
		merge(name, v)
	}
	own := in.optional(body.Get("chat_template_kwargs"), jsonview.Object, "chat_template_kwargs").Dict()
	if s.keepsUnset {
		for name, v := range own.All() {
			kwargs.Set(name, v)
		}
	}
	merge("tools", s.tools)
	for name, v := range own.All() {
		merge(name, v)
	}
	if source, _ := kwargs.Get("chat_template"); !source.IsNone() {
		in.fail(ErrUnsupported, "it brings its own template")
	}
	for _, name := range [...]string{"tokenize", "padding", "max_length", "tokenizer_kwargs", "return_dict", "return_tensors"} {
		if _, ok := own.Get(name); ok {
			in.fail(ErrInvalid, "the engine sets the template keyword "+name+" itself")
		}
	}
	if isSet(body.Get("kv_transfer_params").Get("prompt_token_ids")) {
		in.fail(ErrUnsupported, "kv_transfer_params has token ids that may replace its prompt")
	}
	if s.generate && s.continued {
		in.fail(ErrInvalid, "continue_final_message needs add_generation_prompt to be false")
	}
	merge("add_generation_prompt", jinja.Bool(s.generate))
	merge("continue_final_message", jinja.Bool(s.continued))
	merge("documents", s.documents)
	if s.effort != "" {
		merge("reasoning_effort", jinja.String(s.effort))
		if _, named := own.Get("enable_thinking"); !named {
			merge("enable_thinking", jinja.Bool(s.effort != "none"))
		}
	}
	for _, name := range []string{"tools", "documents"} {
		v, _ := kwargs.Get(name)
		if v.Truth() && (v.Items() == nil || slices.ContainsFunc(v.Items(), isNotDict)) {
			in.fail(ErrInvalid, "the template keyword "+name+" must be a list of objects")
		}
	}
	return kwargs
}

func isNotDict(v jinja.Value) bool { return v.Dict() == nil }

func (in *reader) documents(list jsonview.Value) jinja.Value {
	for document := range list.Items() {
		for _, field := range document.Members() {
			in.is(field, jsonview.String, "each field of a document")
		}
	}
	return in.optional(list, jsonview.Array, "documents")
}

// toolsVLLM returns the request's tools, or None. They are rendered whatever tool_choice says.
func (in *reader) toolsVLLM(body jsonview.Value) jinja.Value {
	list := body.Get("tools")
	in.checkToolChoice(body.Get("tool_choice"), list)
	if !in.has(list, jsonview.Array, "tools") || list.Len() == 0 {
		return jinja.None()
	}
	return in.list(list, func(tool jsonview.Value) jinja.Value {
		if kind := tool.Get("type"); kind.Kind() != jsonview.Missing && !kind.Is("function") {
			in.fail(ErrInvalid, "the type of a tool must be function")
		}
		in.has(tool.Get("function").Get("parameters"), jsonview.Object, "the parameters of a tool")
		return in.tool(tool, []string{"name", "description", "parameters", "strict", "defer_loading"})
	})
}

func (in *reader) checkToolChoice(choice, tools jsonview.Value) {
	if !isSet(choice) || choice.Is("none") || choice.Is("auto") || choice.Is("required") && tools.Len() > 0 {
		return
	}
	if name := in.str(choice.Get("function").Get("name")); name != "" {
		for tool := range tools.Items() {
			if tool.Get("function").Get("name").Is(name) {
				return
			}
		}
	}
	in.fail(ErrInvalid, "tool_choice asks for a tool that the request does not have")
}

// tool rebuilds a tool as both engines do: its function gets these fields in this order, and no others.
func (in *reader) tool(tool jsonview.Value, fields []string) jinja.Value {
	given := tool.Get("function")
	in.is(given.Get("name"), jsonview.String, "the name of a tool's function")
	in.has(given.Get("description"), jsonview.String, "the description of a tool")
	function := jinja.NewDict(3)
	for _, name := range fields {
		v := given.Get(name)
		if name == "defer_loading" && !isSet(v) {
			v = tool.Get(name)
		}
		if name != "strict" && name != "defer_loading" {
			function.Set(name, in.value(v))
		} else if isSet(v) {
			function.Set(name, jinja.Bool(in.flag(v, name, false)))
		}
	}
	rebuilt := jinja.NewDict(2)
	rebuilt.Set("type", jinja.String("function"))
	in.copyField(rebuilt, tool, "type", jsonview.String)
	rebuilt.Set("function", function.Value())
	in.copyField(rebuilt, tool, "defer_loading", jsonview.Bool)
	return rebuilt.Value()
}
