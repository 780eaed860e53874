package prompt

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/prompt/chat"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const simEndOfTurn = "<|end|>\n"

// simTemplate is the format of renderSimChat, for conversations that are first converted as vLLM converts them. Its
// comment tells vLLM's conversion to keep the developer's role.
const simTemplate = `{# "developer" #}` +
	"{% if tools %}<|tools|>\n{{ tools|tojson(separators=(',', ':')) }}" + simEndOfTurn + "{% endif %}" +
	"{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}" +
	"{% if m.tool_calls %}<|calls|>{{ m.tool_calls|tojson(separators=(',', ':')) }}{% endif %}" + simEndOfTurn + "{% endfor %}" +
	"{% if add_generation_prompt %}<|assistant|>\n{% endif %}"

func newSimModel() (model, error) {
	converter, err := chat.New(chat.Options{Templates: map[string]string{defaultTemplate: simTemplate}})
	return simModel{converter}, err
}

func (m simModel) render(dst []byte, req *openai.Request) (chat.Prompt, error) {
	if req.Kind == openai.Chat {
		text, err := renderSimChat(dst, req.Root)
		return chat.Prompt{Text: text}, err
	}
	return m.converter.Prepare(dst, apiOf(req.Kind), req.Root)
}

// renderSimChat writes each turn as "<|role|>\n", its text and "<|end|>\n", after a turn for any tools.
// Nothing is trimmed or rewritten, so a reply that is sent back extends the prompt that it answered.
func renderSimChat(dst []byte, body jsonview.Value) ([]byte, error) {
	messages := body.Get("messages")
	if messages.Kind() != jsonview.Array || messages.Len() == 0 {
		return nil, fmt.Errorf("%w: `messages` must be a non-empty list", ErrInvalid)
	}
	if isSet(body.Get("chat_template")) {
		return nil, fmt.Errorf("%w: the request brings its own `chat_template`", ErrUnsupported)
	}
	generate, err := readFlag(body, "add_generation_prompt", true)
	if err != nil {
		return nil, err
	}
	resume, err := readFlag(body, "continue_final_message", false)
	if err != nil {
		return nil, err
	}
	if generate && resume {
		return nil, fmt.Errorf("%w: `continue_final_message` needs `add_generation_prompt` to be false", ErrInvalid)
	}

	if tools := body.Get("tools"); tools.Len() > 0 {
		if dst, err = appendCompact(append(dst, "<|tools|>\n"...), tools); err != nil {
			return nil, err
		}
		dst = append(dst, simEndOfTurn...)
	}
	i := 0
	for message := range messages.Items() {
		if dst, err = appendSimTurn(dst, message); err != nil {
			return nil, fmt.Errorf("%w, in `messages[%d]`", err, i)
		}
		i++
	}
	switch {
	case resume:
		dst = dst[:len(dst)-len(simEndOfTurn)]
	case generate:
		dst = append(dst, "<|assistant|>\n"...)
	}
	return dst, nil
}

func appendSimTurn(dst []byte, message jsonview.Value) ([]byte, error) {
	role := message.Get("role")
	if role.Kind() != jsonview.String {
		return nil, fmt.Errorf("%w: `role` must be a string", ErrInvalid)
	}
	dst = append(role.AppendText(append(dst, "<|"...)), "|>\n"...)
	dst, err := appendSimContent(dst, message.Get("content"))
	if err != nil {
		return nil, err
	}
	if calls := message.Get("tool_calls"); calls.Len() > 0 {
		if dst, err = appendCompact(append(dst, "<|calls|>"...), calls); err != nil {
			return nil, err
		}
	}
	return append(dst, simEndOfTurn...), nil
}

// appendSimContent joins text parts with newlines, as vLLM does.
func appendSimContent(dst []byte, content jsonview.Value) ([]byte, error) {
	if content.Kind() == jsonview.String || !isSet(content) {
		return content.AppendText(dst), nil
	}
	if content.Kind() != jsonview.Array {
		return nil, fmt.Errorf("%w: `content` must be a string or a list of parts", ErrInvalid)
	}
	start := len(dst)
	for part := range content.Items() {
		text := part
		switch kind := part.Get("type").Text(); kind {
		case "text", "input_text", "output_text":
			text = part.Get("text")
		case "refusal", "thinking":
			text = part.Get(kind)
		default:
			if part.Kind() == jsonview.Object {
				return nil, fmt.Errorf("%w: a content part is not text", ErrUnsupported)
			}
		}
		if text.Kind() != jsonview.String {
			return nil, fmt.Errorf("%w: a text part must hold a string", ErrInvalid)
		}
		if len(dst) > start {
			dst = append(dst, '\n')
		}
		dst = text.AppendText(dst)
	}
	return dst, nil
}

// appendCompact drops the client's spacing, which no real template sees either.
func appendCompact(dst []byte, v jsonview.Value) ([]byte, error) {
	dst, err := jsontext.AppendFormat(dst, v.Raw(), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, fmt.Errorf("%w: tools and tool calls must be strict JSON", ErrUnsupported)
	}
	return dst, nil
}
