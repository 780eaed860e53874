package chat

import (
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// billingHeader starts a line that some clients put first in a system message and change with every request.
const billingHeader = "x-anthropic-billing-header"

// withoutDeveloper makes system messages of the developer's, unless the template knows that role.
func withoutDeveloper(messages []jinja.Value, t *template) []jinja.Value {
	if t.knowsDeveloper {
		return messages
	}
	converted := false
	for i, m := range messages {
		if textField(m, "role") == "developer" {
			message := without(m.Dict(), "tools")
			message.Set("role", jinja.String("system"))
			messages[i], converted = message.Value(), true
		}
	}
	if converted {
		return mergeSystemMessages(messages)
	}
	return messages
}

// checkShapeVLLM refuses the chat messages that fit none of vLLM's types, or that fit best a type of OpenAI's which
// then fails on their parts.
func (in *reader) checkShapeVLLM(m jsonview.Value) {
	content := m.Get("content")
	if content.Kind() == jsonview.String {
		return
	}
	calls := m.Get("tool_calls")
	if content.Kind() == jsonview.Null && calls.Kind() == jsonview.Null {
		in.fail(ErrInvalid, "the content and the tool_calls of a message are both null")
	}
	if content.Len() == 0 || calls.Len() > 0 || calls.Kind() == jsonview.Null ||
		m.Get("reasoning").Kind() != jsonview.Missing || isSet(m.Get("reasoning_content")) ||
		m.Get("role").Is("tool") && !isSet(m.Get("tool_call_id")) {
		return
	}
	for part := range content.Items() {
		if kind := part.Get("type"); part.Kind() != jsonview.String && !kind.Is("input_text") && !kind.Is("output_text") {
			return
		}
	}
	in.fail(ErrInvalid, "the parts of a message must be objects of a type that chats have")
}

// messageVLLM keeps the keys that vLLM shows to a template, in its order.
func (in *reader) messageVLLM(m jsonview.Value, role string, wantsParts bool) *jinja.Dict {
	in.count()
	message := in.dicts.NewDict(3)
	message.Set("role", jinja.String(role))
	message.Set("content", in.contentVLLM(m, role, wantsParts))
	switch role {
	case "assistant":
		if calls := m.Get("tool_calls"); in.has(calls, jsonview.Array, "tool_calls") && calls.Len() > 0 {
			message.Set("tool_calls", in.list(calls, in.toolCallVLLM))
		}
		reasoning := m.Get("reasoning")
		if !isSet(reasoning) {
			reasoning = m.Get("reasoning_content")
		}
		if reasoning.Kind() == jsonview.Object {
			in.fail(ErrUnsupported, "the reasoning of a message is not text")
		}
		if in.has(reasoning, jsonview.String, "reasoning") {
			setReasoning(message, in.value(reasoning))
		}
	case "tool":
		if id := m.Get("tool_call_id"); id.Kind() != jsonview.Missing {
			message.Set("tool_call_id", in.optional(id, jsonview.String, "tool_call_id"))
		}
	}
	for _, name := range []string{"name", "task"} {
		if v := m.Get(name); v.Kind() == jsonview.String {
			message.Set(name, in.value(v))
		}
	}
	if role == "developer" {
		message.Set("tools", in.developerTools(m.Get("tools")))
	}
	return message
}

// toolCallVLLM rebuilds a call in the order of the OpenAI SDK's types, by which vLLM validates it. Other keys follow.
func (in *reader) toolCallVLLM(call jsonview.Value) jinja.Value {
	given := call.Get("function")
	if !call.Get("type").Is("function") {
		in.fail(ErrInvalid, "the type of a tool call must be function")
	}
	in.is(call.Get("id"), jsonview.String, "the id of a tool call")
	in.is(given.Get("name"), jsonview.String, "the name of a tool call")
	in.is(given.Get("arguments"), jsonview.String, "the arguments of a tool call")
	arguments, _ := in.arguments(given.Get("arguments"))
	function := in.dicts.NewDict(2)
	function.Set("arguments", arguments)
	function.Set("name", in.value(given.Get("name")))
	rebuilt := in.functionCall(in.value(call.Get("id")), function)
	in.copyOthers(function, given)
	in.copyOthers(rebuilt, call)
	return rebuilt.Value()
}

// developerTools is like toolCallVLLM for the tools of a developer's message, where nothing is added or dropped.
func (in *reader) developerTools(list jsonview.Value) jinja.Value {
	if !in.has(list, jsonview.Array, "the tools of a message") {
		return jinja.None()
	}
	return in.list(list, func(tool jsonview.Value) jinja.Value {
		given, function := tool.Get("function"), jinja.NewDict(3)
		in.is(given, jsonview.Object, "the function of a tool")
		for _, name := range []string{"name", "description", "parameters", "strict"} {
			if v := given.Get(name); v.Kind() != jsonview.Missing {
				function.Set(name, in.value(v))
			}
		}
		in.copyOthers(function, given)
		rebuilt := jinja.NewDict(2)
		rebuilt.Set("function", function.Value())
		rebuilt.Set("type", in.value(tool.Get("type")))
		in.copyOthers(rebuilt, tool)
		return rebuilt.Value()
	})
}

// copyOthers adds the members of an object that d does not have yet.
func (in *reader) copyOthers(d *jinja.Dict, from jsonview.Value) {
	for key, member := range from.Members() {
		name := in.str(key)
		if _, ok := d.Get(name); !ok && in.err == nil {
			d.Set(name, in.value(member))
		}
	}
}

func (in *reader) contentVLLM(m jsonview.Value, role string, wantsParts bool) jinja.Value {
	content := m.Get("content")
	if role == "assistant" && (!isSet(content) || isEmptyText(content) || content.Kind() == jsonview.Array && content.Len() == 0) {
		if refusal := m.Get("refusal"); refusal.Kind() == jsonview.String && !isEmptyText(refusal) {
			content = refusal
		}
	}
	if role != "assistant" && content.Kind() == jsonview.Null {
		in.fail(ErrInvalid, "only the assistant's content may be null")
	}
	return in.partsOrTextVLLM(content, role, wantsParts)
}

// textContentVLLM is the content of a message that came as one string.
func textContentVLLM(text, role string, wantsParts bool) jinja.Value {
	text, kept := withoutBillingHeader(text, role)
	switch {
	case !wantsParts || role == "tool":
		return jinja.String(text)
	case kept:
		return jinja.List([]jinja.Value{textPart(text).Value()})
	}
	return jinja.List(nil)
}

func (in *reader) partsOrTextVLLM(content jsonview.Value, role string, wantsParts bool) jinja.Value {
	if content.Kind() == jsonview.String {
		return textContentVLLM(in.str(content), role, wantsParts)
	}
	var parts []jinja.Value
	if in.has(content, jsonview.Array, "content that is not a string") {
		parts = in.list(content, func(part jsonview.Value) jinja.Value { return in.partVLLM(part, role, wantsParts) }).Items()
		parts = slices.DeleteFunc(parts, jinja.Value.IsNone)
	}
	if wantsParts && role != "tool" {
		return jinja.List(parts)
	}
	if text, onlyText := joinText(parts, "\n"); onlyText {
		return jinja.String(text)
	}
	return jinja.List(parts)
}

// withoutBillingHeader drops that line from a system message. kept is false if nothing else was there.
func withoutBillingHeader(text, role string) (rest string, kept bool) {
	if role != "system" || !strings.HasPrefix(text, billingHeader) {
		return text, true
	}
	_, rest, _ = strings.Cut(text, "\n")
	return rest, rest != ""
}

// partVLLM returns one part of a message's content, or None if it is dropped.
func (in *reader) partVLLM(part jsonview.Value, role string, wantsParts bool) jinja.Value {
	in.count()
	kind, source := "text", part
	if part.Kind() != jsonview.String {
		kind = in.str(part.Get("type"))
		if source = part.Get(in.textKey(part, kind)); !isSet(source) && (kind == "text" || kind == "refusal") {
			return jinja.None()
		}
	}
	in.is(source, jsonview.String, "the text of a part")
	text, kept := in.str(source), true
	if kind == "text" {
		text, kept = withoutBillingHeader(text, role)
	}
	if !kept || text == "" && !wantsParts {
		return jinja.None()
	}
	if kind == "tool_reference" && wantsParts {
		return referencePart(text)
	}
	rebuilt := textPart(text)
	for key, member := range part.Members() {
		if name := in.str(key); wantsParts && in.err == nil && !isKnownPartField(name) {
			rebuilt.Set(name, in.value(member))
		}
	}
	return rebuilt.Value()
}

// textKey names the member that holds the text of a part.
func (in *reader) textKey(part jsonview.Value, kind string) string {
	if part.Kind() == jsonview.Object && (kind == "" || isSet(part.Get("uuid"))) {
		kind = "image_url" // vLLM looks for media in such a part
	}
	switch kind {
	case "text", "input_text", "output_text":
		return "text"
	case "refusal", "thinking":
		return kind
	case "tool_reference":
		return "name"
	case "image_url", "input_image", "image_pil", "image_embeds", "audio_url", "input_audio", "audio_embeds",
		"video_url", "video_embeds", "prompt_embeds":
		in.fail(ErrUnsupported, "a message has a part that is not text")
	default:
		in.fail(ErrInvalid, "a message has a part of an unknown type")
	}
	return ""
}

func isKnownPartField(name string) bool {
	switch name {
	case "type", "text", "refusal", "thinking", "closed", "name", "uuid", "data", "file", "image_url", "image_pil",
		"image_embeds", "audio_url", "input_audio", "audio_embeds", "video_url", "video_embeds":
		return true
	}
	return false
}

// mergeSystemMessages puts all system messages into a first one, unless that is so already.
func mergeSystemMessages(messages []jinja.Value) []jinja.Value {
	isSystem := func(m jinja.Value) bool { return textField(m, "role") == "system" }
	if !slices.ContainsFunc(messages[1:], isSystem) {
		return messages
	}
	var texts []string
	for _, m := range messages {
		if !isSystem(m) {
			continue
		}
		content, _ := m.Dict().Get("content")
		text, ok := content.Text()
		if !ok {
			text, _ = joinText(content.Items(), "\n")
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	merged := jinja.NewDict(2)
	merged.Set("role", jinja.String("system"))
	merged.Set("content", jinja.String(strings.Join(texts, "\n\n")))
	return slices.Insert(slices.DeleteFunc(messages, isSystem), 0, merged.Value())
}
