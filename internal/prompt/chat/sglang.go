package chat

import (
	"errors"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

func (r *Renderer) chatSGLang(dst []byte, in *reader, body jsonview.Value) ([]byte, error) {
	if isSet(body.Get("input_ids")) {
		in.fail(ErrUnsupported, "it sets input_ids")
	}
	effort, thinking := in.thinkingSGLang(body)
	kwargs, tools := r.kwargsSGLang(in, body, effort), in.toolsSGLang(body)
	for _, name := range [...]string{"thinking", "enable_thinking"} {
		if !thinking.IsNone() && body.Get("chat_template_kwargs").Get(name).Kind() == jsonview.Missing {
			kwargs.Set(name, thinking)
		}
	}
	t, err := r.templateFor(tools)
	if err != nil {
		return dst, err
	}
	list := body.Get("messages")
	in.is(list, jsonview.Array, "messages")
	messages := in.list(list, func(m jsonview.Value) jinja.Value { return in.messageSGLang(m, t.wantsParts) }).Items()
	continued := in.flag(body.Get("continue_final_message"), "continue_final_message", false)
	if in.err != nil {
		return dst, in.err
	}
	messages, prefix := takeFinalAnswer(messages, continued)
	out, err := r.applySGLang(dst, in, t, messages, tools, kwargs)
	if err != nil {
		return dst, err
	}
	in.apart = len(prefix)
	return append(out, prefix...), nil
}

func (r *Renderer) applySGLang(dst []byte, in *reader, t *template, messages []jinja.Value, tools jinja.Value, kwargs *jinja.Dict) ([]byte, error) {
	kwargs.Set("add_generation_prompt", jinja.Bool(true))
	kwargs.Set("tools", tools)
	out, err := r.apply(dst, in, t, messages, kwargs)
	if errors.Is(err, jinja.ErrRender) && !tools.IsNone() { // SGLang tries again with the bare functions
		for i, tool := range tools.Items() {
			tools.Items()[i] = field(tool, "function")
		}
		out, err = r.apply(dst, in, t, messages, kwargs)
	}
	return out, err
}

// takeFinalAnswer deals with a conversation that ends in the assistant's text. That text follows the generation prompt
// if it is to be continued, and is otherwise put in the user's mouth.
func takeFinalAnswer(messages []jinja.Value, continued bool) (rest []jinja.Value, prefix string) {
	last := len(messages) - 1
	if last < 0 || textField(messages[last], "role") != "assistant" {
		return messages, ""
	}
	content, _ := messages[last].Dict().Get("content")
	text, isText := content.Text()
	if isText && continued {
		return messages[:last], text
	}
	if _, reasons := messages[last].Dict().Get("reasoning_content"); isText && !reasons {
		user := jinja.NewDict(2)
		user.Set("role", jinja.String("user"))
		user.Set("content", content)
		messages[last] = user.Value()
	}
	return messages, ""
}

// thinkingSGLang returns the effort that a chat asks for in any of three fields, and whether the other two switch
// thinking on or off. Either may be None.
func (in *reader) thinkingSGLang(body jsonview.Value) (effort, thinking jinja.Value) {
	reasoning, config := body.Get("reasoning"), body.Get("thinking")
	var named jsonview.Value
	for _, v := range [...]jsonview.Value{
		body.Get("reasoning_effort"), reasoning.Get("reasoning_effort"), reasoning.Get("effort"), config.Get("effort"),
	} {
		if isSet(v) {
			named = v
		}
	}
	enabled := reasoning.Get("enabled")
	if !isSet(enabled) {
		enabled = reasoning.Get("enable")
	}
	switch {
	case isSet(config.Get("type")):
		thinking = jinja.Bool(!config.Get("type").Is("disabled"))
	case isSet(named):
	case config.Kind() == jsonview.Object || isSet(enabled) && in.flag(enabled, "enabled", false):
		thinking = jinja.Bool(true)
	}
	return in.effortSGLang(named), thinking
}

// effortSGLang returns a level of effort, which may also be a number, or None.
func (in *reader) effortSGLang(v jsonview.Value) jinja.Value {
	if v.Is("off") {
		return jinja.String("none")
	}
	if v.Kind() == jsonview.Number {
		in.fail(ErrUnsupported, "the reasoning effort is a number")
	}
	if level := in.effort(v); level != "" {
		return jinja.String(level)
	}
	return jinja.None()
}

// defaultsSGLang returns the server's keywords, with the request's effort unless the server names its own.
func (r *Renderer) defaultsSGLang(effort jinja.Value) *jinja.Dict {
	kwargs := jinja.NewDict(r.defaults.Len() + 5)
	if !effort.IsNone() {
		kwargs.Set("reasoning_effort", effort)
	}
	for name, v := range r.defaults.All() {
		kwargs.Set(name, v)
	}
	return kwargs
}

func (r *Renderer) kwargsSGLang(in *reader, body jsonview.Value, effort jinja.Value) *jinja.Dict {
	kwargs := r.defaultsSGLang(effort)
	if level, named := effort.Text(); named {
		kwargs.Set("thinking", jinja.Bool(level != "none"))
		kwargs.Set("enable_thinking", jinja.Bool(level != "none"))
	}
	for name, v := range in.optional(body.Get("chat_template_kwargs"), jsonview.Object, "chat_template_kwargs").Dict().All() {
		if name != "reasoning_effort" || !v.IsNone() {
			kwargs.Set(name, v)
		}
	}
	for _, name := range [...]string{"chat_template", "continue_final_message"} {
		if _, ok := kwargs.Get(name); ok {
			in.fail(ErrUnsupported, "a template keyword is named "+name)
		}
	}
	for _, name := range [...]string{"tools", "add_generation_prompt", "tokenize", "return_dict"} {
		if _, ok := kwargs.Get(name); ok {
			in.fail(ErrInvalid, "the engine sets the template keyword "+name+" itself")
		}
	}
	return kwargs
}

// toolsSGLang returns the tools that tool_choice leaves, or None.
func (in *reader) toolsSGLang(body jsonview.Value) jinja.Value {
	list, choice := body.Get("tools"), body.Get("tool_choice")
	in.checkToolChoice(choice, list)
	if !in.has(list, jsonview.Array, "tools") || list.Len() == 0 || choice.Is("none") {
		return jinja.None()
	}
	for tool := range list.Items() {
		in.checkSchemaSGLang(tool.Get("function").Get("parameters"), true)
	}
	return in.chosenTools(in.list(list, in.toolSGLang).Items(), in.str(choice.Get("function").Get("name")), false)
}

// toolSGLang keeps the fields of a function in the client's order, and adds the missing ones after them.
func (in *reader) toolSGLang(tool jsonview.Value) jinja.Value {
	fields, placed := []string{"description", "name", "parameters", "strict", "defer_loading"}, 0
	for key := range tool.Get("function").Members() {
		if at := slices.IndexFunc(fields, key.Is); at >= placed {
			name := fields[at]
			copy(fields[placed+1:], fields[placed:at])
			fields[placed] = name
			placed++
		}
	}
	return in.tool(tool, fields)
}

func (in *reader) messageSGLang(m jsonview.Value, wantsParts bool) jinja.Value {
	in.count()
	in.is(m.Get("role"), jsonview.String, "the role of a message")
	role, given := strings.ToLower(in.str(m.Get("role"))), m.Get("content")
	content, thinking := in.contentSGLang(given, role, wantsParts)
	message := in.dicts.NewDict(3)
	message.Set("role", jinja.String(role))
	if given.Kind() != jsonview.Array || !wantsParts { // SGLang moves a list of parts to the end
		message.Set("content", content)
	}
	if role != "user" {
		in.extrasSGLang(message, m, role, thinking)
	}
	message.Set("content", content)
	return message.Value()
}

// extrasSGLang adds the keys that a message may have unless it is the user's.
func (in *reader) extrasSGLang(message *jinja.Dict, m jsonview.Value, role string, thinking []string) {
	for _, name := range []string{"tool_call_id", "name", "phase"} {
		in.copyField(message, m, name, jsonview.String)
	}
	if reasoning := m.Get("reasoning"); role == "assistant" && reasoning.Kind() == jsonview.String {
		message.Set("reasoning_content", in.value(reasoning))
	} else if len(thinking) > 0 {
		message.Set("reasoning_content", jinja.String(strings.Join(thinking, "")))
	}
	in.copyField(message, m, "reasoning_content", jsonview.String)
	if calls := m.Get("tool_calls"); in.has(calls, jsonview.Array, "tool_calls") {
		message.Set("tool_calls", in.list(calls, in.toolCallSGLang))
	}
	if tools := m.Get("tools"); in.has(tools, jsonview.Array, "tools") {
		message.Set("tools", in.list(tools, in.toolSGLang))
	}
	in.copyField(message, m, "prefix", jsonview.Bool)
}

func (in *reader) toolCallSGLang(call jsonview.Value) jinja.Value {
	given := call.Get("function")
	in.is(given.Get("name"), jsonview.String, "the name of a tool call")
	arguments := jinja.None()
	if text := given.Get("arguments"); isSet(text) {
		var ok bool
		if arguments, ok = in.argumentsSGLang(text); !ok {
			in.fail(ErrInvalid, "the arguments of a tool call must be a JSON object")
		}
	}
	id := in.optional(call.Get("id"), jsonview.String, "the id of a tool call")
	return callSGLang(id, in.value(call.Get("index")), in.value(given.Get("name")), arguments)
}

func callSGLang(id, index, name, arguments jinja.Value) jinja.Value {
	function := jinja.NewDict(2)
	function.Set("name", name)
	function.Set("arguments", arguments)
	call := jinja.NewDict(4)
	call.Set("id", id)
	call.Set("index", index)
	call.Set("type", jinja.String("function"))
	call.Set("function", function.Value())
	return call.Value()
}

// contentSGLang returns a message's content, and apart from it the text of its thinking parts.
func (in *reader) contentSGLang(given jsonview.Value, role string, wantsParts bool) (jinja.Value, []string) {
	if given.Kind() != jsonview.Array {
		if isSet(given) || role == "user" {
			in.is(given, jsonview.String, "content that is not a list")
		}
		return jinja.String(in.str(given)), nil
	}
	var parts []jinja.Value
	var thinking []string
	for part := range given.Items() {
		switch kind := part.Get("type"); {
		case !in.count():
		case kind.Is("text") && in.is(part.Get("text"), jsonview.String, "the text of a part"):
			parts = append(parts, textPart(in.str(part.Get("text"))).Value())
		case role == "assistant" && (kind.Is("thinking") || kind.Is("reasoning")):
			thinking = append(thinking, in.str(part.Get("thinking"))+in.str(part.Get("text")))
		case slices.ContainsFunc([]string{"image_url", "video_url", "audio_url", "input_audio", "tool_reference"}, kind.Is):
			in.fail(ErrUnsupported, "a message has a part that is not text")
		default:
			in.fail(ErrInvalid, "a message has a part of an unknown type")
		}
	}
	if wantsParts && role != "tool" {
		return jinja.List(parts), thinking
	}
	text, _ := joinText(parts, " ")
	return jinja.String(text), thinking
}
