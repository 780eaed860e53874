package chat

import (
	"bytes"
	"slices"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// vLLM learns how to convert a Messages request by trying the model's template on conversations of its own.

// thinkingEfforts are the levels of effort that the Messages API names.
func thinkingEfforts() []string { return []string{"low", "medium", "high", "xhigh", "max"} }

// probeSystemFirst reports whether a template fails on a system message in mid-conversation. vLLM tries it in plain
// Jinja, without the special tokens, the functions and the generation tag of transformers.
func (r *Renderer) probeSystemFirst() bool {
	return slices.ContainsFunc([]*template{r.plain, r.withTools}, func(t *template) bool {
		if t == nil || t.MarksGeneration() {
			return true
		}
		var c conversation
		for _, role := range [...]string{"system", "user", "system", "user"} {
			c.addText(role, "t")
		}
		vars := jinja.NewDict(4)
		vars.Set("messages", jinja.List(c.messages))
		vars.Set("add_generation_prompt", jinja.Bool(false))
		vars.Set("strftime_now", jinja.Undefined())
		vars.Set("raise_exception", jinja.Undefined())
		_, err := t.Render(nil, vars, r.now)
		return err != nil
	})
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
