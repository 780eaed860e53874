package chat

import (
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// anthropicSGLang renders a Messages body. What SGLang does with thinking depends on its reasoning parser, so that is
// followed only for templates that have the usual variables for it, whose engines are taken to run with one.
func (r *Renderer) anthropicSGLang(dst []byte, in *reader, body jsonview.Value) ([]byte, error) {
	tools := in.anthropicToolsSGLang(body)
	t, err := r.templateFor(tools)
	if err != nil {
		return dst, err
	}
	kwargs := r.defaultsSGLang(in.anthropicEffortSGLang(body))
	if thinking := body.Get("thinking"); isSet(thinking) {
		if !t.reads["enable_thinking"] {
			in.fail(ErrUnsupported, "what thinking does to this template depends on the engine's reasoning parser")
		}
		kwargs.Set("enable_thinking", jinja.Bool(!thinking.Get("type").Is("disabled")))
	}

	list := body.Get("messages")
	in.is(list, jsonview.Array, "messages")
	c := anthropicTurns{in: in, readsReasoning: t.readsReasoning, turns: make([]turn, 1, in.room(list)+1)}
	system := in.textsOf(body.Get("system"), false)
	if body.Get("system").Kind() == jsonview.String && trimSpace(strings.Join(system, "")) == "" {
		system = nil
	}
	leading := true
	for m := range list.Items() {
		role, content := m.Get("role"), m.Get("content")
		leading = leading && role.Is("system")
		switch {
		case !in.count():
			return dst, in.err
		case isSet(m.Get("clear_at")):
			in.fail(ErrUnsupported, "a message sets clear_at")
		case !role.Is("user") && !role.Is("assistant") && !role.Is("system"):
			in.fail(ErrInvalid, "the role of a message must be user, assistant or system")
		case !role.Is("system") || r.showsInlineSystem():
			c.add(in.str(role), content)
		case leading:
			system = append(system, in.textsOf(content, true)...)
		default:
			c.attach(strings.Join(in.textsOf(content, true), "\n"))
		}
	}
	if c.turns[0] = textTurn("system", strings.Join(system, "\n")); len(system) == 0 {
		c.turns = c.turns[1:]
	}
	return r.applyTurns(dst, in, c.turns, tools, kwargs)
}

func trimSpace(text string) string { return strings.TrimFunc(text, jinja.IsSpace) }

func (in *reader) anthropicEffortSGLang(body jsonview.Value) jinja.Value {
	effort := body.Get("output_config").Get("effort")
	if effort.Is("xhigh") {
		return jinja.String("max")
	}
	return in.optional(effort, jsonview.String, "the effort in output_config")
}

// textsOf returns a string, or the text blocks of a list, without the empty ones.
func (in *reader) textsOf(content jsonview.Value, trim bool) (texts []string) {
	add := func(v jsonview.Value) {
		text := in.str(v)
		if trim {
			text = trimSpace(text)
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	add(content)
	for block := range content.Items() {
		if in.count() && in.blockTypeSGLang(block) == "text" {
			add(block.Get("text"))
		}
	}
	return texts
}

// blockTypeSGLang returns the type of a content block, and notes a fault if it is not followed.
func (in *reader) blockTypeSGLang(block jsonview.Value) string {
	if kind := block.Get("type"); !kind.Is("image") && !kind.Is("search_result") && !kind.Is("tool_reference") {
		kind := in.blockType(block)
		if kind == "tool_addition" || kind == "tool_removal" {
			in.fail(ErrUnsupported, "a message adds or removes a tool")
		}
		return kind
	}
	in.fail(ErrUnsupported, "a message has a block that is not text")
	return ""
}

// anthropicTurns converts messages one by one. The first turn is kept for the system's.
type anthropicTurns struct {
	in             *reader
	readsReasoning bool
	turns          []turn
}

func (c *anthropicTurns) add(role string, content jsonview.Value) {
	in := c.in
	if content.Kind() == jsonview.String {
		c.turns = append(c.turns, textTurn(role, in.str(content)))
		return
	}
	in.is(content, jsonview.Array, "content that is not a string")
	var texts, thoughts []string
	var calls []jinja.Value
	for block := range content.Items() {
		switch kind := in.blockTypeSGLang(block); {
		case in.err != nil:
			return
		case kind == "text" && in.is(block.Get("text"), jsonview.String, "the text of a block"):
			texts = append(texts, in.str(block.Get("text")))
		case kind == "redacted_thinking" && role == "assistant":
			in.fail(ErrInvalid, "the engine cannot read redacted thinking")
		case kind == "thinking" && role == "assistant" && !isEmptyText(block.Get("thinking")):
			if thoughts = append(thoughts, in.str(block.Get("thinking"))); !c.readsReasoning {
				in.fail(ErrUnsupported, "how this template is shown earlier thinking depends on the engine's reasoning parser")
			}
		case kind == "tool_use" && role != "user":
			use := in.toolUse(block)
			function := field(use, "function")
			in.checkNumbersSGLang(block.Get("input"))
			calls = append(calls, callSGLang(field(use, "id"), jinja.None(), field(function, "name"), field(function, "arguments")))
		case kind == "tool_result" && role == "user":
			if len(texts) > 0 {
				c.turns, texts = append(c.turns, partsTurn(role, texts)), nil
			}
			result := partsTurn("tool", in.textsOf(block.Get("content"), false))
			result.callID = jinja.String(in.str(block.Get("tool_use_id")))
			c.turns = append(c.turns, result)
		case kind == "tool_result":
			texts = append(texts, "Tool result: "+strings.Join(in.textsOf(block.Get("content"), false), "\n"))
		}
	}
	if len(texts) > 0 || role != "user" {
		last := partsTurn(role, texts)
		last.reasoning, last.calls = thoughts, calls
		c.turns = append(c.turns, last)
	}
}

// attach puts a system message in mid-conversation into the user's or a tool's turn before it, or into a new one.
func (c *anthropicTurns) attach(text string) {
	note, last := "<system>"+text+"</system>", &c.turns[len(c.turns)-1]
	switch {
	case text == "":
	case last.role != "user" && last.role != "tool":
		c.turns = append(c.turns, textTurn("user", note))
	case last.isList || last.isEmpty():
		last.texts = append(last.texts, note)
	default:
		last.texts = append(last.texts, "\n\n", note)
	}
}

// anthropicToolsSGLang returns the client's own tools as far as tool_choice leaves them, or None.
func (in *reader) anthropicToolsSGLang(body jsonview.Value) jinja.Value {
	var tools []jinja.Value
	for tool := range body.Get("tools").Items() {
		if kind := tool.Get("type"); !in.count() || isSet(kind) && !kind.Is("custom") {
			continue
		}
		flat := field(in.anthropicTool(tool), "function")
		function := without(flat.Dict(), "strict", "defer_loading")
		if field(flat, "description").IsNone() { // a field that is left out goes last
			function = without(function, "description")
		}
		function.Set("strict", jinja.Bool(in.flag(tool.Get("strict"), "strict", false)))
		function.Set("description", field(flat, "description"))
		rebuilt := functionTool(function)
		if deferred := field(flat, "defer_loading"); !deferred.IsNone() {
			function.Set("defer_loading", deferred)
			rebuilt.Set("defer_loading", deferred)
		}
		in.checkSchemaSGLang(tool.Get("input_schema"), true)
		tools = append(tools, rebuilt.Value())
	}
	choice := body.Get("tool_choice")
	switch kind := choice.Get("type"); {
	case kind.Is("none"):
		return jinja.None()
	case kind.Is("tool"):
		return in.chosenTools(tools, in.str(choice.Get("name")), true)
	default:
		return in.chosenTools(tools, "", kind.Is("any"))
	}
}

// chosenTools keeps the tools with this name, if there is one, and returns None in place of an empty list.
func (in *reader) chosenTools(tools []jinja.Value, name string, required bool) jinja.Value {
	tools = slices.DeleteFunc(tools, func(tool jinja.Value) bool {
		return name != "" && textField(field(tool, "function"), "name") != name
	})
	if len(tools) > 0 {
		return jinja.List(tools)
	}
	if required {
		in.fail(ErrInvalid, "tool_choice asks for a tool that the request does not have")
	}
	return jinja.None()
}
