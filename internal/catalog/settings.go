package catalog

import (
	"cmp"

	"github.com/inferrail/inferrail/internal/config"
)

// settingsOf returns a model's entry in the config with the defaults filled in, and its policy as a split. An adapter takes
// its base's entry for whatever its own leaves out, aliases apart.
func settingsOf(cfg *config.Config, name, base string) config.Model {
	m, b := cfg.ModelNamed(name), cfg.ModelNamed(base)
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
