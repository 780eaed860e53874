package chat

import (
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// namespaceSeparator joins the name of a namespace to that of one of its tools.
const namespaceSeparator = "__"

// responsesVLLM renders a Responses body, whose items vLLM gathers into chat messages.
func (r *Renderer) responsesVLLM(dst []byte, in *reader, body jsonview.Value) ([]byte, error) {
	input := in.responsesInput(body)
	continued := endsUnfinished(input)
	kwargs := r.kwargsVLLM(in, body, settings{
		tools: in.responsesTools(body), generate: !continued, continued: continued,
		effort: in.effort(body.Get("reasoning").Get("effort")), keepsUnset: r.defaults.Len() == 0,
	})
	t, err := r.templateForKwargs(in, kwargs)
	if err != nil {
		return dst, err
	}
	c := itemGatherer{conversation: conversation{in: in, wantsParts: t.wantsParts, messages: make([]jinja.Value, 0, in.room(input)+2)}}
	if text := in.optionalText(body.Get("instructions"), "instructions"); text != "" {
		c.addText("system", text)
	}
	if input.Kind() == jsonview.String {
		c.addText("user", in.str(input))
	}
	for item := range input.Items() {
		if !in.count() {
			break
		}
		c.addItem(item)
	}
	c.endAnswer()
	if in.err != nil {
		return dst, in.err
	}
	return r.apply(dst, in, t, withoutDeveloper(c.messages, t), kwargs)
}

// responsesInput returns a Responses body's input, and notes a fault unless all of the prompt is in the body.
func (in *reader) responsesInput(body jsonview.Value) jsonview.Value {
	if isSet(body.Get("previous_response_id")) {
		in.fail(ErrUnsupported, "previous_response_id names a conversation that only the engine has")
	}
	if isSet(body.Get("prompt")) {
		in.fail(ErrInvalid, "the engine keeps no prompt templates")
	}
	input := body.Get("input")
	if input.Kind() != jsonview.String {
		in.is(input, jsonview.Array, "input that is not a string")
	}
	return input
}

// endsUnfinished reports whether the last item is a message or reasoning that the model is to continue.
func endsUnfinished(input jsonview.Value) bool {
	var last jsonview.Value
	for item := range input.Items() {
		last = item
	}
	kind, status := last.Get("type"), last.Get("status")
	return (kind.Kind() == jsonview.Missing || kind.Is("message") || kind.Is("reasoning")) &&
		(status.Is("in_progress") || status.Is("incomplete"))
}

// itemGatherer makes one message of the assistant's neighbouring items, as long as it has room for them.
type itemGatherer struct {
	conversation
	text, reasoning jinja.Value // None until an item brings them
	calls           []jinja.Value
}

func (c *itemGatherer) addItem(item jsonview.Value) {
	in, kind, role := c.in, item.Get("type"), item.Get("role")
	switch {
	case kind.Is("function_call") || kind.Is("custom_tool_call"):
		c.calls = append(c.calls, in.responsesCall(item))
	case kind.Is("reasoning"):
		if in.str(item.Get("encrypted_content")) != "" {
			in.fail(ErrInvalid, "the engine cannot read encrypted reasoning")
		}
		source := item.Get("content")
		if source.Len() == 0 {
			source = item.Get("summary")
		}
		c.fill(&c.reasoning, in.firstText(source))
	case kind.Is("function_call_output") || kind.Is("custom_tool_call_output"):
		c.endAnswer()
		in.is(item.Get("call_id"), jsonview.String, "call_id")
		if !isSet(item.Get("output")) {
			in.fail(ErrInvalid, "a tool's output is missing")
		}
		c.add("tool", in.partsOrTextVLLM(item.Get("output"), "tool", c.wantsParts)).Set("tool_call_id", in.value(item.Get("call_id")))
	case kind.Is("tool_search_call") || kind.Is("tool_search_output") || kind.Is("additional_tools"):
		in.fail(ErrUnsupported, "its input loads tools")
	case isSet(kind) && !kind.Is("message"):
		in.fail(ErrInvalid, "the input has an item of a type that the engine does not take")
	case !isSet(item.Get("content")):
		in.fail(ErrInvalid, "a message has no content")
	case role.Is("assistant"):
		if text := item.Get("content"); text.Kind() == jsonview.String && !isEmptyText(text) &&
			isSet(kind) && isSet(item.Get("id")) && isSet(item.Get("status")) {
			in.fail(ErrInvalid, "the content of an earlier answer with an id and a status must be a list")
		}
		c.fill(&c.text, in.firstText(item.Get("content")))
	case role.Is("user") || role.Is("system") || role.Is("developer"):
		c.endAnswer()
		c.messages = append(c.messages, in.messageVLLM(item, in.str(role), c.wantsParts).Value())
	default:
		in.fail(ErrInvalid, "the role of a message must be user, assistant, system or developer")
	}
}

// fill sets the answer's text or its reasoning, or that of a new answer if it has one already.
func (c *itemGatherer) fill(slot *jinja.Value, text string) {
	if !slot.IsNone() {
		c.endAnswer()
	}
	*slot = jinja.String(text)
}

func (c *itemGatherer) endAnswer() {
	if c.text.IsNone() && c.reasoning.IsNone() && c.calls == nil {
		return
	}
	var texts []string
	if text, ok := c.text.Text(); ok {
		texts = []string{text}
	}
	message := c.add("assistant", c.content("assistant", texts))
	if c.calls != nil {
		message.Set("tool_calls", jinja.List(c.calls))
	}
	if !c.reasoning.IsNone() {
		setReasoning(message, c.reasoning)
	}
	c.text, c.reasoning, c.calls = jinja.None(), jinja.None(), nil
}

// firstText returns a string, or the text of a list's first part: vLLM drops the others.
func (in *reader) firstText(content jsonview.Value) string {
	for part := range content.Items() {
		in.is(part.Get("text"), jsonview.String, "the text of a part")
		return in.str(part.Get("text"))
	}
	return in.str(content)
}

func (in *reader) responsesCall(item jsonview.Value) jinja.Value {
	in.is(item.Get("call_id"), jsonview.String, "call_id")
	in.is(item.Get("name"), jsonview.String, "the name of a call")
	name := in.str(item.Get("name"))
	var arguments jinja.Value
	if item.Get("type").Is("custom_tool_call") {
		in.is(item.Get("input"), jsonview.String, "the input of a call")
		arguments = object("input", jinja.String(in.str(item.Get("input"))))
	} else {
		in.is(item.Get("arguments"), jsonview.String, "the arguments of a call")
		arguments, _ = in.arguments(item.Get("arguments"))
		if space := in.str(item.Get("namespace")); space != "" {
			name = space + namespaceSeparator + name
		}
	}
	function := in.dicts.NewDict(2)
	function.Set("name", jinja.String(name))
	function.Set("arguments", arguments)
	return in.functionCall(in.value(item.Get("call_id")), function).Value()
}

// responsesTools returns the tools that can be called as functions, or None if the request has no tools at all.
func (in *reader) responsesTools(body jsonview.Value) jinja.Value {
	list := body.Get("tools")
	in.checkResponsesChoice(body.Get("tool_choice"), list)
	if list.Kind() == jsonview.Missing || !in.is(list, jsonview.Array, "tools") || list.Len() == 0 {
		return jinja.None()
	}
	tools := make([]jinja.Value, 0, in.room(list))
	addFunction := func(tool jsonview.Value, prefix string) {
		parameters := in.optional(tool.Get("parameters"), jsonview.Object, "the parameters of a tool")
		tools = append(tools, functionTool(in.flatFunction(tool, prefix, parameters)).Value())
	}
	for tool := range list.Items() {
		switch kind := tool.Get("type"); {
		case !in.count() || !in.is(kind, jsonview.String, "the type of a tool"):
			return jinja.None()
		case kind.Is("function"):
			addFunction(tool, "")
		case kind.Is("namespace"):
			prefix := in.str(tool.Get("name")) + namespaceSeparator
			for member := range tool.Get("tools").Items() {
				// Each name repeats the prefix, which must not multiply a request's size.
				if in.values += len(prefix) / 64; in.count() && member.Get("type").Is("function") {
					addFunction(member, prefix)
				}
			}
		case kind.Is("custom"):
			if tool.Get("format").Get("type").Is("grammar") {
				in.fail(ErrInvalid, "the engine takes no custom tool with a grammar")
			}
			function := without(in.flatFunction(tool, "", customParameters()), "strict", "defer_loading")
			tools = append(tools, functionTool(function).Value())
		case kind.Is("tool_search"):
			in.fail(ErrUnsupported, "it searches for tools")
		}
	}
	return jinja.List(tools)
}

func (in *reader) checkResponsesChoice(choice, tools jsonview.Value) {
	if kind := choice.Get("type"); !kind.Is("function") && !kind.Is("custom") {
		if choice.Is("required") && tools.Len() == 0 {
			in.fail(ErrInvalid, "tool_choice asks for a tool that the request does not have")
		}
		return
	}
	name := in.str(choice.Get("name"))
	inNamespaces := 0
	for tool := range tools.Items() {
		if !tool.Get("type").Is("namespace") && tool.Get("name").Is(name) {
			return
		}
		local, qualified := strings.CutPrefix(name, in.str(tool.Get("name"))+namespaceSeparator)
		for member := range tool.Get("tools").Items() {
			if qualified && member.Get("name").Is(local) {
				return
			}
			if member.Get("name").Is(name) {
				inNamespaces++
			}
		}
	}
	if inNamespaces != 1 {
		in.fail(ErrInvalid, "tool_choice does not name one of the request's tools")
	}
}

// customParameters is the schema under which vLLM shows a tool that takes free text.
func customParameters() jinja.Value {
	input := jinja.NewDict(2)
	input.Set("type", jinja.String("string"))
	input.Set("description", jinja.String("The freeform text payload for this tool."))
	schema := jinja.NewDict(4)
	schema.Set("type", jinja.String("object"))
	schema.Set("properties", object("input", input.Value()))
	schema.Set("required", jinja.List([]jinja.Value{jinja.String("input")}))
	schema.Set("additionalProperties", jinja.Bool(false))
	return schema.Value()
}
