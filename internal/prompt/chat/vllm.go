package chat

import (
	"slices"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

func (r *Renderer) renderVLLM(dst []byte, in *reader, body jsonview.Value) ([]byte, error) {
	kwargs := r.kwargsVLLM(in, body)
	if in.err != nil {
		return dst, in.err
	}
	tools, _ := kwargs.Get("tools")
	t, err := r.templateFor(tools)
	if err != nil {
		return dst, err
	}
	messages := in.messagesVLLM(body.Get("messages"), t)
	if in.err != nil {
		return dst, in.err
	}
	return r.apply(dst, t, messages, kwargs)
}

// kwargsVLLM merges the template's keywords, weakest first: the server's defaults, the tools, the request's
// chat_template_kwargs, and the request's own fields.
func (r *Renderer) kwargsVLLM(in *reader, body jsonview.Value) *jinja.Dict {
	kwargs := jinja.NewDict(r.defaults.Len() + 3)
	merge := func(name string, v jinja.Value) {
		if text, _ := v.Text(); !v.IsNone() && text != "auto" {
			kwargs.Set(name, v)
		}
	}
	for name, v := range r.defaults.All() {
		merge(name, v)
	}
	merge("tools", in.toolsVLLM(body))
	own := in.optional(body.Get("chat_template_kwargs"), jsonview.Object, "chat_template_kwargs").Dict()
	for name, v := range own.All() {
		merge(name, v)
	}
	if _, ok := kwargs.Get("chat_template"); ok || isSet(body.Get("chat_template")) {
		in.fail(ErrUnsupported, "it brings its own template")
	}

	prompt := in.flag(body.Get("add_generation_prompt"), "add_generation_prompt", true)
	continued := in.flag(body.Get("continue_final_message"), "continue_final_message", false)
	if prompt && continued {
		in.fail(ErrInvalid, "continue_final_message needs add_generation_prompt to be false")
	}
	merge("add_generation_prompt", jinja.Bool(prompt))
	merge("continue_final_message", jinja.Bool(continued))
	merge("documents", in.documents(body.Get("documents")))
	if effort := body.Get("reasoning_effort"); in.has(effort, jsonview.String, "reasoning_effort") {
		if !slices.ContainsFunc([]string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}, effort.Is) {
			in.fail(ErrInvalid, "reasoning_effort is not a known level")
		}
		merge("reasoning_effort", in.value(effort))
		if _, named := own.Get("enable_thinking"); !named {
			merge("enable_thinking", jinja.Bool(!effort.Is("none")))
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
