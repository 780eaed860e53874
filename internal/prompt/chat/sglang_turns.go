package chat

import (
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
)

// turn is a chat message that SGLang makes of another API's request, while later items may still change it.
type turn struct {
	role      string
	texts     []string // the content: its text parts if isList, and otherwise pieces of one string
	isList    bool
	callID    jinja.Value
	phase     string
	reasoning []string // joined by line breaks
	calls     []jinja.Value
}

func textTurn(role, text string) turn { return turn{role: role, texts: []string{text}} }

// partsTurn makes a string of a lone part.
func partsTurn(role string, texts []string) turn {
	return turn{role: role, texts: texts, isList: len(texts) > 1}
}

// isEmpty reports whether the content is "" or missing.
func (t *turn) isEmpty() bool {
	return !t.isList && (len(t.texts) == 0 || len(t.texts) == 1 && t.texts[0] == "")
}

// message returns what messageSGLang would make of the turn.
func (t *turn) message(in *reader, wantsParts bool) jinja.Value {
	message := in.dicts.NewDict(3)
	message.Set("role", jinja.String(t.role))
	var content jinja.Value
	switch {
	case !t.isList:
		content = jinja.String(strings.Join(t.texts, ""))
	case !wantsParts || t.role == "tool":
		content = jinja.String(strings.Join(t.texts, " "))
	default:
		content = textParts(t.texts)
	}
	if !t.isList || !wantsParts {
		message.Set("content", content)
	}
	if !t.callID.IsNone() {
		message.Set("tool_call_id", t.callID)
	}
	if t.phase != "" && t.role != "user" {
		message.Set("phase", jinja.String(t.phase))
	}
	if len(t.reasoning) > 0 {
		message.Set("reasoning_content", jinja.String(strings.Join(t.reasoning, "\n")))
	}
	if len(t.calls) > 0 {
		message.Set("tool_calls", jinja.List(t.calls))
	}
	message.Set("content", content)
	return message.Value()
}

// applyTurns renders a converted request.
func (r *Renderer) applyTurns(dst []byte, in *reader, turns []turn, tools jinja.Value, kwargs *jinja.Dict) ([]byte, error) {
	if in.err != nil {
		return dst, in.err
	}
	t, err := r.templateFor(tools)
	if err != nil {
		return dst, err
	}
	messages := make([]jinja.Value, len(turns))
	for i := range turns {
		messages[i] = turns[i].message(in, t.wantsParts)
	}
	messages, _ = takeFinalAnswer(messages, false)
	return r.applySGLang(dst, in, t, messages, tools, kwargs)
}
