package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/prompt/chat"
)

// settings returns a model's entry in the config with the defaults filled in. An adapter takes its base's entry for
// whatever its own leaves out, aliases apart.
func (c *Catalog) settings(name, base string) config.Model {
	entry := func(name string) config.Model {
		if i := slices.IndexFunc(c.config.Models, func(m config.Model) bool { return m.Name == name }); i >= 0 {
			return c.config.Models[i]
		}
		return config.Model{}
	}
	m, b := entry(name), entry(base)
	m.Policy = cmp.Or(m.Policy, b.Policy, c.config.Routing.DefaultPolicy)
	m.Tokenizer = cmp.Or(m.Tokenizer, b.Tokenizer, c.config.Tokenizer.Default)
	m.ChatTemplate = cmp.Or(m.ChatTemplate, b.ChatTemplate)
	m.ChatTemplateContentFormat = cmp.Or(m.ChatTemplateContentFormat, b.ChatTemplateContentFormat)
	m.BlockSize = cmp.Or(m.BlockSize, b.BlockSize)
	m.CostModel = cmp.Or(m.CostModel, b.CostModel, &c.config.Routing.CostModel)
	if m.ChatTemplateKwargs == nil {
		m.ChatTemplateKwargs = b.ChatTemplateKwargs
	}
	return m
}

// encoderKey is all that an encoder is made from, so that models and adapters which agree on it share one.
type encoderKey struct {
	tokenizer, template, contentFormat, kwargs string
	dialect                                    chat.Dialect
}

// source is where a model's tokens come from. With the zero value it has none.
type source struct {
	encoder *prompt.Encoder
	asks    bool // its engines
}

func (c *Catalog) source(settings config.Model, base Card) source {
	if settings.Tokenizer == prompt.Engine {
		return source{asks: true}
	}
	return source{encoder: c.encoder(settings, base)}
}

// encoder returns the configured tokenizer, or else the one at the model's root if this machine has it, or else nil.
// Each is tried, and complained about, once.
func (c *Catalog) encoder(settings config.Model, base Card) *prompt.Encoder {
	spec := cmp.Or(settings.Tokenizer, base.Root)
	// Only the operator can ask for a download.
	if spec == "" || spec == prompt.Text || settings.Tokenizer == "" && strings.Contains(spec, "://") {
		return nil
	}
	format := cmp.Or(settings.ChatTemplateContentFormat, "auto")
	key := encoderKey{spec, settings.ChatTemplate, format, string(settings.ChatTemplateKwargs), chat.VLLM}
	if base.OwnedBy == "sglang" {
		key.dialect = chat.SGLang
	}
	if encoder, tried := c.encoders[key]; tried {
		return encoder
	}
	c.encoders[key] = nil
	if settings.Tokenizer == "" {
		if _, err := prompt.Locate(spec); err != nil {
			c.log.Info("the model's tokenizer is not on this machine, so it is routed on content; "+
				"for exact token counts pass --tokenizer with its directory, hf://org/name or builtin:engine", "model", base.ID, "root", spec)
			return nil
		}
	}
	encoder, err := prompt.Load(spec, prompt.Options{
		ChatTemplate:   settings.ChatTemplate,
		ContentFormat:  format,
		TemplateKwargs: settings.ChatTemplateKwargs,
		Dialect:        key.dialect,
		CacheTokens:    c.config.Tokenizer.CacheTokens,
	})
	if err != nil {
		c.log.Warn("routing on content, without a tokenizer: " + err.Error())
		return nil
	}
	c.encoders[key] = encoder
	return encoder
}
