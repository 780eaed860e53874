package prompt

import (
	"fmt"
	"strconv"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// fitsTokenize returns an error for a chat or a completion whose tokens /tokenize cannot give.
func fitsTokenize(req *openai.Request) error {
	if isSet(req.Root.Get("truncate_prompt_tokens")) {
		return fmt.Errorf("%w: /tokenize does not truncate", ErrUnsupported)
	}
	if req.Kind == openai.Completion {
		_, err := onlyPrompt(req.Root)
		return err
	}
	if req.Root.Get("messages").Kind() != jsonview.Array {
		return fmt.Errorf("%w: `messages` must be a list", ErrInvalid)
	}
	return nil
}

// tokenizeBody builds the question for a request that fitsTokenize, out of the request's own bytes.
func tokenizeBody(req *openai.Request, model string) []byte {
	const slack = 256
	body := req.Root
	out := openai.AppendString(append(make([]byte, 0, len(req.Body)+slack), `{"model":`...), model)
	out = appendMembers(out, body, "add_special_tokens")
	if req.Kind == openai.Completion {
		prompt, _ := onlyPrompt(body)
		return append(appendMember(out, "prompt", prompt.Raw()), '}')
	}
	// vLLM ignores the last three here, and SGLang reads them.
	out = appendMembers(out, body, "tools", "add_generation_prompt", "continue_final_message", "chat_template",
		"tool_choice", "documents", "reasoning_effort")
	out = appendKeywords(out, body)
	out = appendMember(out, "messages", []byte("["))
	for message := range body.Get("messages").Items() {
		out = append(appendComma(out), message.Raw()...)
		// vLLM takes the older name in a real request alone.
		if old := message.Get("reasoning_content"); isSet(old) && !isSet(message.Get("reasoning")) {
			out = append(appendMember(out[:len(out)-1], "reasoning", old.Raw()), '}')
		}
	}
	return append(out, "]}"...)
}

// appendKeywords adds the template's keywords, with those that vLLM derives from fields which /tokenize lacks.
func appendKeywords(out []byte, body jsonview.Value) []byte {
	keywords, effort := body.Get("chat_template_kwargs"), body.Get("reasoning_effort")
	if !isSet(keywords) && !isSet(effort) && !isSet(body.Get("documents")) {
		return out
	}
	out = appendMember(out, "chat_template_kwargs", []byte("{"))
	for name, value := range keywords.Members() {
		if overridden := name.Is("documents") || name.Is("reasoning_effort"); !overridden || !isSet(body.Get(name.Text())) {
			out = append(append(append(appendComma(out), name.Raw()...), ':'), value.Raw()...)
		}
	}
	out = appendMembers(out, body, "documents", "reasoning_effort")
	if isSet(effort) && keywords.Get("enable_thinking").Kind() == jsonview.Missing {
		out = appendMember(out, "enable_thinking", strconv.AppendBool(nil, !effort.Is("none")))
	}
	return append(out, '}')
}

// appendMembers copies those of an object's members that are set.
func appendMembers(out []byte, object jsonview.Value, names ...string) []byte {
	for _, name := range names {
		if v := object.Get(name); isSet(v) {
			out = appendMember(out, name, v.Raw())
		}
	}
	return out
}

func appendMember(out []byte, name string, value []byte) []byte {
	return append(append(openai.AppendString(appendComma(out), name), ':'), value...)
}

// appendComma adds one unless an object or an array has just been opened.
func appendComma(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}
