package catalog

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/prompt/chat"
)

// Recipe is all that an encoder is made from, so that the models and adapters which agree on it can share one.
type Recipe struct {
	tokenizer, template, contentFormat, kwargs string
	dialect                                    chat.Dialect
}

// RecipeOf returns the recipe for a tokenizer under a model's template settings, on an engine that calls itself ownedBy.
func RecipeOf(tokenizer string, m config.Model, ownedBy string) Recipe {
	r := Recipe{tokenizer, m.ChatTemplate, cmp.Or(m.ChatTemplateContentFormat, "auto"), string(m.ChatTemplateKwargs), chat.VLLM}
	if ownedBy == sglang {
		r.dialect = chat.SGLang
	}
	return r
}

// Load makes the encoder, with a cache of so many tokens.
func (r Recipe) Load(cacheTokens int) (*prompt.Encoder, error) {
	return prompt.Load(r.tokenizer, prompt.Options{
		ChatTemplate: r.template, ContentFormat: r.contentFormat, TemplateKwargs: []byte(r.kwargs), Dialect: r.dialect, CacheTokens: cacheTokens,
	})
}

// source is where a model's tokens come from. With the zero value it has none.
type source struct {
	encoder *prompt.Encoder
	asks    bool // its engines
}

// source returns the configured tokenizer, or else the one at the model's root if this machine has it. Each is tried, and
// complained about, once.
func (c *Catalog) source(cfg *config.Config, settings config.Model, base Card) source {
	spec, configured := cmp.Or(settings.Tokenizer, base.Root), settings.Tokenizer != ""
	switch {
	case settings.Tokenizer == prompt.Engine:
		return source{asks: true}
	case spec == "", spec == prompt.Text:
		return source{}
	case !configured && strings.Contains(spec, "://"): // only the operator can ask for a download
		return source{}
	}
	recipe := RecipeOf(spec, settings, base.OwnedBy)
	encoder, tried := c.encoders.Load(recipe)
	if !tried {
		encoder, _ = c.encoders.LoadOrStore(recipe, c.load(recipe, cfg.Tokenizer.CacheTokens, configured, base))
	}
	return source{encoder: encoder.(*prompt.Encoder)}
}

// load logs why there is no encoder, and then returns nil.
func (c *Catalog) load(recipe Recipe, cacheTokens int, configured bool, base Card) *prompt.Encoder {
	if !configured {
		if _, err := prompt.Locate(recipe.tokenizer); err != nil {
			c.log.Info("the model's tokenizer is not on this machine, so it is routed on content; "+
				"for exact token counts pass --tokenizer with its directory, hf://org/name or builtin:engine", "model", base.ID, "root", base.Root)
			return nil
		}
	}
	encoder, err := recipe.Load(cacheTokens)
	if err != nil {
		c.log.Warn("routing on content, without a tokenizer: " + err.Error())
		return nil
	}
	return encoder
}

// encoders maps each Recipe that has been tried to its *prompt.Encoder, which is nil if it did not load.
type encoders struct{ sync.Map }

// prune drops the encoders that no model uses, but for the default.
func (e *encoders) prune(models []*Model, defaultSpec string) {
	for recipe, encoder := range e.Range {
		if recipe.(Recipe).tokenizer != defaultSpec && !slices.ContainsFunc(models, func(m *Model) bool { return m.source.encoder == encoder }) {
			e.Delete(recipe)
		}
	}
}
