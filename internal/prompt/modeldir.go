package prompt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/prompt/chat"
	"github.com/inferrail/inferrail/internal/prompt/tokenizer"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// defaultTemplate is transformers' name for the template that is used unless another fits better.
const defaultTemplate = "default"

// dirModel is a model directory's tokenizer and chat template.
type dirModel struct {
	tokenizer *tokenizer.Tokenizer
	cache     *tokenizer.Cache // nil if it is turned off
	renderer  *chat.Renderer   // nil if there is no template
}

func loadModelDir(dir string, o Options) (model, error) {
	templates, err := chooseTemplates(dir, o.ChatTemplate)
	if err != nil {
		return nil, err
	}
	m := new(dirModel)
	m.tokenizer, err = tokenizer.LoadDir(dir)
	if errors.Is(err, tokenizer.ErrDeclined) {
		return nil, fmt.Errorf("tokenizer in %s: %w; use builtin:text to route without tokens", dir, err)
	}
	if err != nil {
		return nil, fmt.Errorf("tokenizer in %s: %w; fetch the model's files again", dir, err)
	}
	if o.CacheTokens > 0 {
		m.cache = tokenizer.NewCache(m.tokenizer, o.CacheTokens)
	}
	if len(templates) == 0 {
		return m, nil
	}
	m.renderer, err = chat.New(chat.Options{
		Templates:     templates,
		ContentFormat: o.ContentFormat,
		Kwargs:        o.TemplateKwargs,
		SpecialTokens: m.tokenizer.SpecialTokens(),
		Dialect:       o.Dialect,
		Now:           time.Now,
	})
	if err != nil {
		return nil, fmt.Errorf("tokenizer in %s: %w", dir, err)
	}
	return m, nil
}

// chooseTemplates returns the chat templates by name: the one that override gives, or else the directory's own.
func chooseTemplates(dir, override string) (map[string]string, error) {
	if override == "" {
		templates, err := ownTemplates(os.DirFS(dir))
		if err != nil {
			return nil, fmt.Errorf("chat template in %s: %w", dir, err)
		}
		return templates, nil
	}
	text, err := tokenizer.ReadFile(os.DirFS(filepath.Dir(override)), filepath.Base(override))
	switch {
	case err == nil:
		return map[string]string{defaultTemplate: string(text)}, nil
	case strings.ContainsAny(override, "{}\n"): // vLLM's test for a template given in place of a path
		return map[string]string{defaultTemplate: override}, nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return nil, fmt.Errorf("chat template %q: %w; give a Jinja file's path, or the template itself", override, err)
}

// ownTemplates prefers template files to the processor's JSON file, and that to the tokenizer's config.
func ownTemplates(dir fs.FS) (map[string]string, error) {
	templates := map[string]string{}
	named, _ := fs.Glob(dir, "additional_chat_templates/*.jinja") // it fails only on a malformed pattern
	for i, file := range append([]string{"chat_template.jinja"}, named...) {
		text, err := tokenizer.ReadFile(dir, file)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case i == 0:
			templates[defaultTemplate] = string(text)
		default:
			templates[strings.TrimSuffix(path.Base(file), ".jinja")] = string(text)
		}
	}
	for _, file := range [...]string{"chat_template.json", "tokenizer_config.json"} {
		if len(templates) > 0 {
			break
		}
		config, err := tokenizer.ReadJSON(dir, file)
		if err != nil {
			return nil, err
		}
		if !addTemplates(templates, config.Get("chat_template")) {
			return nil, fmt.Errorf("%s: chat_template must be a string, or a list of objects with a name and a template", file)
		}
	}
	return templates, nil
}

// addTemplates reads the value of a chat_template key, and reports whether it is well formed.
func addTemplates(templates map[string]string, v jsonview.Value) bool {
	if v.Kind() == jsonview.String {
		templates[defaultTemplate] = v.Text()
		return true
	}
	for item := range v.Items() {
		name, text := item.Get("name"), item.Get("template")
		if name.Kind() != jsonview.String || text.Kind() != jsonview.String {
			return false
		}
		templates[name.Text()] = text.Text()
	}
	return v.Kind() == jsonview.Array || !isSet(v)
}

func (m *dirModel) render(dst []byte, req *openai.Request) (chat.Prompt, error) {
	if m.renderer == nil {
		return chat.Prompt{}, fmt.Errorf("%w: the model has none; name the one that its engines use, "+
			"or use the tokenizer builtin:engine", ErrTemplate)
	}
	return m.renderer.Prepare(dst, apiOf(req.Kind), req.Root)
}

func (m *dirModel) tokenize(dst []uint32, text []byte) ([]uint32, error) {
	if m.cache == nil {
		return m.tokenizer.Encode(dst, text)
	}
	return m.cache.Encode(dst, text)
}

func (m *dirModel) nextBreak(text []byte, at int) int { return m.tokenizer.NextBreak(text, at) }

func (m *dirModel) frame() (before, after []uint32) { return m.tokenizer.Frame() }

func (m *dirModel) words(n int) []Word {
	all := m.tokenizer.Words()
	words := make([]Word, max(0, min(n, len(all))))
	for i := range words {
		words[i] = Word(all[i])
	}
	return words
}

func (m *dirModel) cacheStats() (hits, misses uint64) {
	if m.cache == nil {
		return 0, 0
	}
	return m.cache.Stats()
}
