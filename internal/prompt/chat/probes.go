package chat

import (
	"bytes"
	"slices"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// Engines learn how to convert a request by trying the model's template on conversations of their own.

// thinkingEfforts are the levels of effort that the Messages API names.
func thinkingEfforts() []string { return []string{"low", "medium", "high", "xhigh", "max"} }

// probeSystemFirst reports whether a template fails on a system message in mid-conversation.
func (r *Renderer) probeSystemFirst() bool {
	return slices.ContainsFunc([]*template{r.plain, r.withTools}, func(t *template) bool {
		_, ok := r.tryInlineSystem(t, "t")
		return !ok
	})
}

// tryInlineSystem renders a conversation with this text as a second system message. The engines do so in plain Jinja,
// without the special tokens, the functions and the generation tag of transformers.
func (r *Renderer) tryInlineSystem(t *template, text string) (prompt []byte, ok bool) {
	if t == nil || t.MarksGeneration() {
		return nil, false
	}
	c := conversation{in: new(reader)}
	c.addText("system", "t")
	c.addText("user", "t")
	c.addText("system", text)
	c.addText("user", "t")
	vars := jinja.NewDict(4)
	vars.Set("messages", jinja.List(c.messages))
	vars.Set("add_generation_prompt", jinja.Bool(false))
	vars.Set("strftime_now", jinja.Undefined())
	vars.Set("raise_exception", jinja.Undefined())
	prompt, err := t.Render(nil, vars, r.now)
	return prompt, err == nil
}

// probeEffortWithoutThinking returns "none" if the template has a prompt of its own for that effort, and else "low".
func (r *Renderer) probeEffortWithoutThinking() string {
	render := func(effort string) ([]byte, error) {
		body, _ := jsonview.Parse([]byte(`{"messages":[{"role":"user","content":"Hi"}],"reasoning_effort":"` + effort + `"}`))
		return r.Render(nil, body)
	}
	none, err := render("none")
	if err != nil || slices.ContainsFunc(thinkingEfforts(), func(effort string) bool {
		prompt, err := render(effort)
		return err == nil && bytes.Equal(prompt, none)
	}) {
		return "low"
	}
	return "none"
}

// probeInlineSystem reports whether SGLang finds that the template shows a system message in mid-conversation.
func (r *Renderer) probeInlineSystem() bool {
	const sentinel = "__sglang_inline_system_sentinel__"
	prompt, ok := r.tryInlineSystem(r.plain, sentinel)
	return ok && bytes.Contains(prompt, []byte(sentinel))
}
