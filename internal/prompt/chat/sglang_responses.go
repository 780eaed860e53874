package chat

import (
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// developerLabel is what SGLang puts before the developer's text, which it passes on as the system's.
const developerLabel = "Developer instructions:"

func (r *Renderer) responsesSGLang(dst []byte, in *reader, body jsonview.Value) ([]byte, error) {
	input, effort := in.responsesInput(body), body.Get("reasoning").Get("effort")
	level := in.effortSGLang(effort)
	if isSet(body.Get("reasoning")) && effort.Kind() == jsonview.Missing {
		level = jinja.String("medium")
	}
	kwargs, tools := r.kwargsSGLang(in, body, level), in.responsesToolsSGLang(body)

	turns := make([]turn, 0, in.room(input)+2)
	if text := in.optionalText(body.Get("instructions"), "instructions"); text != "" {
		turns = append(turns, textTurn("system", text))
	}
	if input.Kind() == jsonview.String {
		turns = append(turns, textTurn("user", in.str(input)))
	}
	for item := range input.Items() {
		if !in.count() {
			break
		}
		if next := in.itemSGLang(item); next.role != "" && (len(turns) == 0 || !turns[len(turns)-1].absorb(next)) {
			turns = append(turns, next)
		}
	}
	if !r.showsInlineSystem() {
		turns = systemFirst(turns)
	}
	return r.applyTurns(dst, in, turns, tools, kwargs)
}

// itemSGLang converts one item. The turn has no role if the item is dropped.
func (in *reader) itemSGLang(item jsonview.Value) turn {
	switch kind := item.Get("type"); {
	case kind.Is("function_call") || kind.Is("custom_tool_call"):
		in.is(item.Get("name"), jsonview.String, "the name of a call")
		in.is(item.Get("call_id"), jsonview.String, "call_id")
		call := callSGLang(in.value(item.Get("call_id")), jinja.None(), in.value(item.Get("name")), in.itemArguments(item))
		return turn{role: "assistant", calls: []jinja.Value{call}}
	case kind.Is("function_call_output") || kind.Is("custom_tool_call_output"):
		return turn{role: "tool", texts: in.itemTexts(item.Get("output")), callID: in.value(item.Get("call_id"))}
	case kind.Is("reasoning"):
		for _, name := range [...]string{"summary", "content"} {
			if texts := slices.DeleteFunc(in.itemTexts(item.Get(name)), func(text string) bool { return text == "" }); len(texts) > 0 {
				return turn{role: "assistant", reasoning: texts}
			}
		}
		if in.str(item.Get("encrypted_content")) != "" {
			in.fail(ErrUnsupported, "its reasoning is encrypted")
		}
		return turn{}
	case isSet(kind) && !kind.Is("message"):
		in.fail(ErrUnsupported, "its input has an item that is no message, call, output or reasoning")
		return turn{}
	}
	content := item.Get("content")
	next := turn{
		role: in.str(item.Get("role")), phase: in.str(item.Get("phase")),
		texts: in.itemTexts(content), isList: content.Kind() == jsonview.Array,
	}
	switch {
	case !isSet(content) || !slices.Contains([]string{"user", "assistant", "system", "developer"}, next.role):
		in.fail(ErrInvalid, "a message must have content, and the role user, assistant, system or developer")
	case next.role == "developer" && len(next.texts) == 0:
		next.role, next.texts = "system", []string{developerLabel}
	case next.role == "developer":
		next.role, next.texts[0] = "system", developerLabel+"\n"+next.texts[0]
	}
	return next
}

func (in *reader) itemArguments(item jsonview.Value) jinja.Value {
	if item.Get("type").Is("custom_tool_call") {
		return object("input", jinja.String(in.str(item.Get("input"))))
	}
	given, status := item.Get("arguments"), item.Get("status")
	arguments, ok := in.argumentsSGLang(given)
	if !ok && trimSpace(in.str(given)) != "" && !status.Is("incomplete") && !status.Is("in_progress") {
		in.fail(ErrInvalid, "the arguments of a call must be a JSON object")
	}
	return arguments
}

// itemTexts returns a string, or the text of each part of a list.
func (in *reader) itemTexts(content jsonview.Value) (texts []string) {
	if content.Kind() == jsonview.String {
		return []string{in.str(content)}
	}
	for part := range content.Items() {
		if part.Get("text").Kind() != jsonview.String {
			in.fail(ErrUnsupported, "an item has a part that is not text")
		}
		if in.count() {
			texts = append(texts, in.str(part.Get("text")))
		}
	}
	return texts
}

// absorb merges the assistant's next turn into this one if SGLang does, and reports whether it did.
func (t *turn) absorb(next turn) bool {
	onlyReasons := t.texts == nil && !t.isList && t.calls == nil && t.phase == ""
	if t.role != "assistant" || next.role != "assistant" ||
		t.phase != next.phase && !onlyReasons && (t.phase != "commentary" || next.calls == nil) {
		return false
	}
	if next.phase != "" {
		t.phase = next.phase
	}
	switch {
	case next.isEmpty():
	case t.isEmpty():
		t.texts, t.isList = next.texts, next.isList
	case !t.isList && !next.isList:
		t.texts = append(t.texts, "\n\n", next.texts[0])
	case !t.isList:
		t.texts, t.isList = append([]string{strings.Join(t.texts, "")}, next.texts...), true
	default:
		t.texts = append(t.texts, next.texts...)
	}
	t.calls, t.reasoning = append(t.calls, next.calls...), append(t.reasoning, next.reasoning...)
	return true
}

// systemFirst puts the text of all system messages into a first one.
func systemFirst(turns []turn) []turn {
	var texts []string
	turns = slices.DeleteFunc(turns, func(t turn) bool {
		if t.role == "system" {
			texts = append(texts, t.texts...)
		}
		return t.role == "system"
	})
	if len(texts) == 0 {
		return turns
	}
	return slices.Insert(turns, 0, textTurn("system", strings.Join(texts, "\n\n")))
}

// responsesToolsSGLang returns the functions and custom tools as far as tool_choice leaves them, or None.
func (in *reader) responsesToolsSGLang(body jsonview.Value) jinja.Value {
	var tools []jinja.Value
	for tool := range body.Get("tools").Items() {
		kind := tool.Get("type")
		if !in.count() || !kind.Is("function") && !kind.Is("custom") {
			continue
		}
		if tool.Get("format").Get("type").Is("grammar") {
			in.fail(ErrUnsupported, "a custom tool has a grammar")
		}
		parameters := in.optional(tool.Get("parameters"), jsonview.Object, "the parameters of a tool")
		if kind.Is("custom") {
			parameters = customParameters()
		}
		function := without(in.flatFunction(tool, "", parameters), "defer_loading")
		if kind.Is("custom") && tool.Get("description").Is("") {
			function.Set("description", jinja.None())
		}
		function.Set("strict", jinja.Bool(in.flag(tool.Get("strict"), "strict", false)))
		tools = append(tools, functionTool(function).Value())
	}
	choice := body.Get("tool_choice")
	if choice.Is("none") {
		return jinja.None()
	}
	name := ""
	if kind := choice.Get("type"); kind.Is("function") || kind.Is("custom") {
		if name = in.str(choice.Get("name")); name == "" {
			name = in.str(choice.Get("function").Get("name"))
		}
	}
	return in.chosenTools(tools, name, name != "" || choice.Is("required"))
}
