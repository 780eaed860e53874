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

// settingsOf returns a model's entry in the config with the defaults filled in, and its policy as a split. An adapter takes its base's entry for
// whatever its own leaves out, aliases apart.
func settingsOf(cfg *config.Config, name, base string) config.Model {
	entry := func(name string) config.Model {
		if i := slices.IndexFunc(cfg.Models, func(m config.Model) bool { return m.Name == name }); i >= 0 {
			return cfg.Models[i]
		}
		return config.Model{}
	}
	m, b := entry(name), entry(base)
	fleetWide := config.Model{Policy: cfg.Routing.DefaultPolicy, Split: cfg.Routing.Split, Shadow: cfg.Routing.Shadow}
	for _, from := range [...]config.Model{m, b, fleetWide} {
		if len(m.Split) == 0 {
			if m.Split = from.Split; len(m.Split) == 0 && from.Policy != "" {
				m.Split = []config.Arm{{Policy: from.Policy, Percent: 100}}
			}
		}
		if len(m.Shadow) == 0 {
			m.Shadow = from.Shadow
		}
	}
	m.Tokenizer = cmp.Or(m.Tokenizer, b.Tokenizer, cfg.Tokenizer.Default)
	m.ChatTemplate = cmp.Or(m.ChatTemplate, b.ChatTemplate)
	m.ChatTemplateContentFormat = cmp.Or(m.ChatTemplateContentFormat, b.ChatTemplateContentFormat)
	m.BlockSize = cmp.Or(m.BlockSize, b.BlockSize)
	m.TTFTObjective = cmp.Or(m.TTFTObjective, b.TTFTObjective, cfg.Routing.TTFTObjective)
	m.TPOTObjective = cmp.Or(m.TPOTObjective, b.TPOTObjective, cfg.Routing.TPOTObjective)
	m.CostModel = cmp.Or(m.CostModel, b.CostModel, &cfg.Routing.CostModel)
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

func (c *Catalog) source(cfg *config.Config, settings config.Model, base Card) source {
	if settings.Tokenizer == prompt.Engine {
		return source{asks: true}
	}
	return source{encoder: c.encoder(cfg, settings, base)}
}

// encoder returns the configured tokenizer, or else the one at the model's root if this machine has it, or else nil.
// Each is tried, and complained about, once.
func (c *Catalog) encoder(cfg *config.Config, settings config.Model, base Card) *prompt.Encoder {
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
	if encoder, tried := c.encoders.Load(key); tried {
		return encoder.(*prompt.Encoder)
	}
	encoder, _ := c.encoders.LoadOrStore(key, c.load(cfg, key, settings, base))
	return encoder.(*prompt.Encoder)
}

// encoders maps each encoderKey that has been tried to its *prompt.Encoder, which is nil if it did not load.
type encoders struct{ sync.Map }

// prune drops the encoders that no model uses, but for the default.
func (e *encoders) prune(models []*Model, defaultSpec string) {
	for key, encoder := range e.Range {
		if key.(encoderKey).tokenizer != defaultSpec && !slices.ContainsFunc(models, func(m *Model) bool { return m.source.encoder == encoder }) {
			e.Delete(key)
		}
	}
}

func (c *Catalog) load(cfg *config.Config, key encoderKey, settings config.Model, base Card) *prompt.Encoder {
	spec := key.tokenizer
	if settings.Tokenizer == "" {
		if _, err := prompt.Locate(spec); err != nil {
			c.log.Info("the model's tokenizer is not on this machine, so it is routed on content; "+
				"for exact token counts pass --tokenizer with its directory, hf://org/name or builtin:engine", "model", base.ID, "root", spec)
			return nil
		}
	}
	encoder, err := prompt.Load(spec, prompt.Options{
		ChatTemplate:   settings.ChatTemplate,
		ContentFormat:  key.contentFormat,
		TemplateKwargs: settings.ChatTemplateKwargs,
		Dialect:        key.dialect,
		CacheTokens:    cfg.Tokenizer.CacheTokens,
	})
	if err != nil {
		c.log.Warn("routing on content, without a tokenizer: " + err.Error())
		return nil
	}
	return encoder
}
