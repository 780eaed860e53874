package chat

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
)

// template is a chat template with what engines conclude from its source.
type template struct {
	*jinja.Template
	reads          map[string]bool
	wantsParts     bool // the content format is openai
	knowsDeveloper bool
	namesContent   bool
	readsReasoning bool // it takes reasoning_content from messages
}

// parseTemplate returns nil if there is no template of that name.
func parseTemplate(o Options, name string) (*template, error) {
	source, ok := o.Templates[name]
	if !ok {
		return nil, nil
	}
	parsed, err := jinja.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrTemplate, name, err)
	}
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(source, word) })
	}
	t := &template{
		Template: parsed, reads: map[string]bool{},
		knowsDeveloper: mentions(`"developer"`, `'developer'`), namesContent: mentions("content"),
		readsReasoning: mentions(".reasoning_content", `"reasoning_content"`, `'reasoning_content'`),
	}
	for _, variable := range parsed.Undeclared() {
		t.reads[variable] = true
	}
	switch {
	case o.ContentFormat == "openai" || o.ContentFormat == "string":
		t.wantsParts = o.ContentFormat == "openai"
	case o.Dialect == SGLang:
		t.wantsParts = mentions("image", "audio", "video", "vision") || parsed.LoopsOverContentOf("message", "msg", "m")
	default:
		t.wantsParts = parsed.LoopsOverContent()
	}
	return t, nil
}

// apply is transformers' apply_chat_template. It takes its keywords in kwargs, and changes them and the messages.
func (r *Renderer) apply(dst []byte, in *reader, t *template, messages []jinja.Value, kwargs *jinja.Dict) ([]byte, error) {
	if len(messages) == 0 {
		return dst, fmt.Errorf("%w: there are no messages", ErrInvalid)
	}
	if _, clash := kwargs.Get("messages"); clash {
		return dst, fmt.Errorf("%w: a template keyword is named messages", ErrInvalid)
	}
	vars := in.dicts.NewDict(kwargs.Len() + 4)
	vars.Set("messages", jinja.List(messages))
	vars.Set("tools", jinja.None())
	vars.Set("documents", jinja.None())
	for name, token := range r.specialTokens.All() {
		if t.reads[name] {
			vars.Set(name, token)
		}
	}
	for name, v := range kwargs.All() {
		if t.reads[name] && !isConsumed(name) {
			vars.Set(name, v)
		}
	}
	if continued, _ := kwargs.Get("continue_final_message"); continued.Truth() {
		return r.renderContinued(dst, t, messages[len(messages)-1].Dict(), vars)
	}
	return r.render(dst, t, vars)
}

// isConsumed reports whether apply_chat_template takes a keyword for itself.
func isConsumed(name string) bool {
	switch name {
	case "continue_final_message", "chat_template", "tokenize", "padding", "truncation", "max_length",
		"return_tensors", "return_dict", "return_assistant_tokens_mask", "tokenizer_kwargs":
		return true
	}
	return false
}

func (r *Renderer) render(dst []byte, t *template, vars *jinja.Dict) ([]byte, error) {
	out, err := t.Render(dst, vars, r.now)
	if err != nil {
		return dst, fmt.Errorf("%w: %w", ErrTemplate, err)
	}
	return out, nil
}

// continueTag is what transformers adds, with a space, to the last message, to find where that ends in the prompt.
const continueTag = "CONTINUE_FINAL_MESSAGE_TAG"

func (r *Renderer) renderContinued(dst []byte, t *template, last, vars *jinja.Dict) ([]byte, error) {
	holder, key := last, "content"
	content, _ := last.Get(key)
	for _, part := range content.Items() {
		if _, ok := part.Dict().Get("text"); ok {
			holder, key = part.Dict(), "text"
		}
	}
	content, _ = holder.Get(key)
	text, ok := content.Text()
	if !ok || !t.namesContent {
		return dst, fmt.Errorf("%w: the final message has no text to continue", ErrInvalid)
	}
	holder.Set(key, jinja.String(text+continueTag+" "))
	out, err := r.render(dst, t, vars)
	if err != nil {
		return dst, err
	}
	prompt := out[len(dst):]
	end := bytes.LastIndex(prompt, []byte(continueTag))
	if end < 0 || !bytes.Contains(prompt, []byte(strings.TrimFunc(text, jinja.IsSpace))) {
		return dst, fmt.Errorf("%w: it drops or changes the message that is to be continued", ErrTemplate)
	}
	if !bytes.HasPrefix(prompt[end:], []byte(continueTag+" ")) { // the template trims messages
		end = len(bytes.TrimRightFunc(prompt[:end], jinja.IsSpace))
	}
	return out[:len(dst)+end], nil
}
