package chat

import (
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// anthropicVLLM renders a Messages body, which vLLM first turns into a chat request.
func (r *Renderer) anthropicVLLM(dst []byte, in *reader, body jsonview.Value) ([]byte, error) {
	list := body.Get("messages")
	in.is(list, jsonview.Array, "messages")
	kwargs := r.kwargsVLLM(in, body, settings{tools: in.anthropicTools(body), generate: true, effort: r.anthropicEffort(in, body)})
	t, err := r.templateForKwargs(in, kwargs)
	if err != nil {
		return dst, err
	}
	c := conversation{in: in, wantsParts: t.wantsParts, messages: make([]jinja.Value, 0, in.room(list)+1)}
	hoist := r.needsSystemFirst()

	mark := len(in.text)
	if system := body.Get("system"); system.Kind() == jsonview.String {
		in.str(system) // vLLM takes the billing header off a string only later, as a line
	} else if isSet(system) {
		in.systemText(system)
	}
	for m := range list.Items() {
		if hoist && m.Get("role").Is("system") {
			in.systemText(m.Get("content"))
		}
	}
	if text := in.since(mark); text != "" {
		c.addText("system", text)
	}
	for m := range list.Items() {
		switch role, content := m.Get("role"), m.Get("content"); {
		case !in.count():
			return dst, in.err
		case role.Is("user"):
			c.addAnthropic("user", content)
		case role.Is("assistant"):
			c.addAnthropic("assistant", content)
		case !role.Is("system"):
			in.fail(ErrInvalid, "the role of a message must be user, assistant or system")
		case !hoist:
			if text := in.systemText(content); text != "" {
				c.addText("system", text)
			}
		}
	}
	if in.err != nil {
		return dst, in.err
	}
	return r.apply(dst, in, t, c.messages, kwargs)
}

// anthropicEffort returns the reasoning effort that a Messages body amounts to, or "".
func (r *Renderer) anthropicEffort(in *reader, body jsonview.Value) string {
	effort := body.Get("output_config").Get("effort")
	if isSet(effort) && !slices.ContainsFunc(thinkingEfforts(), effort.Is) {
		in.fail(ErrInvalid, "the effort in output_config is not a known level")
	}
	thinking := body.Get("thinking")
	switch kind := thinking.Get("type"); {
	case kind.Is("disabled") || kind.Is("between_tools"):
		return r.effortWithoutThinking()
	case isSet(thinking) && !kind.Is("enabled") && !kind.Is("adaptive"):
		in.fail(ErrInvalid, "the type of thinking is not a known one")
	}
	return in.str(effort)
}

// systemText joins the text of a system message, less any block that is a billing header.
func (in *reader) systemText(content jsonview.Value) string {
	mark := len(in.text)
	add := func(v jsonview.Value) {
		if start := len(in.text); strings.HasPrefix(in.str(v), billingHeader) {
			in.text = in.text[:start]
		}
	}
	if content.Kind() == jsonview.String {
		add(content)
	} else if in.is(content, jsonview.Array, "content that is not a string") {
		for block := range content.Items() {
			if text := block.Get("text"); in.blockType(block) == "text" && in.has(text, jsonview.String, "the text of a block") {
				add(text)
			}
		}
	}
	return in.since(mark)
}

// blockType returns the type of a content block, and notes a fault if vLLM does not know it.
func (in *reader) blockType(block jsonview.Value) string {
	in.count()
	given := block.Get("type")
	for _, kind := range [...]string{
		"text", "tool_use", "tool_result", "thinking", "redacted_thinking", "image", "tool_reference", "tool_addition", "tool_removal",
	} {
		if given.Is(kind) {
			return kind
		}
	}
	in.fail(ErrInvalid, "a message has a block of an unknown type")
	return ""
}

// addAnthropic adds a user's or the assistant's message. The results of tools go before it, as messages of their own.
func (c *conversation) addAnthropic(role string, content jsonview.Value) {
	in := c.in
	if content.Kind() == jsonview.String {
		c.addText(role, in.str(content))
		return
	}
	in.is(content, jsonview.Array, "content that is not a string")
	var calls []jinja.Value
	var thoughts []string
	texts := make([]string, 0, 4)
	for block := range content.Items() {
		if in.err != nil {
			return
		}
		switch in.blockType(block) {
		case "text":
			if text := in.optionalText(block.Get("text"), "the text of a block"); text != "" {
				texts = append(texts, text)
			}
		case "thinking":
			if text := block.Get("thinking"); in.has(text, jsonview.String, "the thinking of a block") {
				thoughts = append(thoughts, in.str(text))
			}
		case "tool_use":
			calls = append(calls, in.toolUse(block))
		case "tool_result":
			if role == "user" {
				c.addToolResult(block)
			} else if result := block.Get("content"); result.Len() > 0 {
				in.fail(ErrUnsupported, "the assistant's message has a tool's result made of blocks")
			} else {
				texts = append(texts, "Tool result: "+in.str(result))
			}
		case "image":
			if block.Get("source").Len() > 0 {
				in.fail(ErrUnsupported, "a message has a block that is not text")
			}
		case "tool_addition", "tool_removal":
			in.fail(ErrInvalid, "only a system message may add or remove tools")
		}
	}
	if role == "user" && len(texts) == 0 {
		return
	}
	message := c.add(role, c.content(role, texts))
	if role == "assistant" && len(calls) > 0 {
		message.Set("tool_calls", jinja.List(calls))
	}
	if role == "assistant" && len(thoughts) > 0 {
		setReasoning(message, jinja.String(strings.Join(thoughts, "")))
	}
}

func (in *reader) toolUse(block jsonview.Value) jinja.Value {
	id := in.optionalText(block.Get("id"), "the id of a tool_use block")
	if id == "" {
		in.fail(ErrUnsupported, "a tool_use block has no id, so the engine makes one up")
	}
	arguments := in.optional(block.Get("input"), jsonview.Object, "the input of a tool_use block")
	if arguments.IsNone() {
		arguments = jinja.NewDict(0).Value()
	}
	function := in.dicts.NewDict(2)
	function.Set("arguments", arguments)
	function.Set("name", jinja.String(in.optionalText(block.Get("name"), "the name of a tool_use block")))
	return in.functionCall(jinja.String(id), function).Value()
}

// addToolResult adds a tool's message: the tools that it refers to, if any, and then all its text as one part.
func (c *conversation) addToolResult(block jsonview.Value) {
	in, result := c.in, block.Get("content")
	if isSet(result) && result.Kind() != jsonview.String {
		in.is(result, jsonview.Array, "the content of a tool's result that is not a string")
	}
	var names []string
	texts := append(make([]string, 0, 4), in.str(result))
	if result.Kind() == jsonview.Array {
		texts = texts[:0]
	}
	for item := range result.Items() {
		switch kind := item.Get("type"); {
		case !in.count() || !in.is(item, jsonview.Object, "each block of a tool's result"):
			return
		case kind.Is("text"):
			if text := item.Get("text"); text.Kind() == jsonview.Missing || in.is(text, jsonview.String, "the text of a block") {
				texts = append(texts, in.str(text))
			}
		case kind.Is("image"):
			in.fail(ErrUnsupported, "a tool's result has a block that is not text")
		case kind.Is("tool_reference"):
			name := in.str(item.Get("tool_name"))
			if name == "" {
				name = in.str(item.Get("name"))
			}
			if name != "" {
				names = append(names, name)
			}
		}
	}
	message := c.add("tool", c.resultContent(names, strings.Join(texts, "\n")))
	message.Set("tool_call_id", jinja.String(in.optionalText(block.Get("tool_use_id"), "tool_use_id")))
}

func (c *conversation) resultContent(references []string, text string) jinja.Value {
	if len(references) == 0 {
		return jinja.String(text)
	}
	if !c.wantsParts {
		if text != "" {
			references = append(references, text)
		}
		return jinja.String(strings.Join(references, "\n"))
	}
	parts := make([]jinja.Value, 0, len(references)+1)
	for _, name := range references {
		parts = append(parts, referencePart(name))
	}
	if text != "" {
		parts = append(parts, textPart(text).Value())
	}
	return jinja.List(parts)
}

// anthropicTools returns the tools in force at the end of the conversation, or None. tool_choice does not bear on them.
func (in *reader) anthropicTools(body jsonview.Value) jinja.Value {
	if choice := body.Get("tool_choice"); isSet(choice) {
		kind := choice.Get("type")
		if !kind.Is("auto") && !kind.Is("any") && !kind.Is("none") && (!kind.Is("tool") || in.str(choice.Get("name")) == "") {
			in.fail(ErrInvalid, "tool_choice must be auto, any, none or a named tool")
		}
	}
	tools := jinja.None()
	if list := body.Get("tools"); in.has(list, jsonview.Array, "tools") {
		tools = in.list(list, in.anthropicTool)
	}
	var changes []jsonview.Value
	for m := range body.Get("messages").Items() {
		if !m.Get("role").Is("system") {
			continue
		}
		for block := range m.Get("content").Items() {
			if kind := block.Get("type"); kind.Is("tool_addition") || kind.Is("tool_removal") {
				changes = append(changes, block)
			}
		}
	}
	if len(changes) == 0 || in.err != nil {
		return tools
	}
	return in.changeTools(tools.Items(), changes)
}

func (in *reader) changeTools(tools []jinja.Value, changes []jsonview.Value) jinja.Value {
	byName, removed := jinja.NewDict(len(tools)), map[string]bool{}
	for _, tool := range tools {
		byName.Set(textField(field(tool, "function"), "name"), tool)
	}
	for _, block := range changes {
		change, removes := block.Get("tool"), block.Get("type").Is("tool_removal")
		name := in.str(change.Get("name"))
		tool, declared := byName.Get(name)
		switch {
		case !in.count():
			return jinja.None()
		case change.Get("type").Is("tool_definition") && !removes:
			name = in.str(change.Get("definition").Get("name"))
			byName.Set(name, in.anthropicTool(change.Get("definition")))
		case !change.Get("type").Is("tool_reference") || !declared:
			in.fail(ErrInvalid, "a message adds or removes a tool that the request does not have")
		case !removes: // the tool is no longer deferred
			byName.Set(name, functionTool(without(field(tool, "function").Dict(), "defer_loading")).Value())
		}
		removed[name] = removes
	}
	kept := make([]jinja.Value, 0, byName.Len())
	for name, tool := range byName.All() {
		if !removed[name] {
			kept = append(kept, tool)
		}
	}
	return jinja.List(kept)
}

func (in *reader) anthropicTool(tool jsonview.Value) jinja.Value {
	if kind := tool.Get("type"); isSet(kind) && !kind.Is("custom") {
		in.fail(ErrInvalid, "the engine has none of the tools that Anthropic defines")
	}
	if !in.is(tool.Get("input_schema"), jsonview.Object, "the input_schema of a tool") {
		return jinja.None()
	}
	schema := in.value(tool.Get("input_schema"))
	if _, typed := schema.Dict().Get("type"); !typed && in.err == nil {
		schema.Dict().Set("type", jinja.String("object"))
	}
	return functionTool(in.flatFunction(tool, "", schema)).Value()
}
