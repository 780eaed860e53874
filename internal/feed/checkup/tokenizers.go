package checkup

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/prompt"
)

// loadEncoder loads once. That can take a second, and a fleet often shares one tokenizer.
type loadEncoder func() (*prompt.Encoder, error)

// encoder loads a tokenizer as the gateway would for a model on a kind of engine. It never downloads one.
func (c *Checkup) encoder(spec string, m config.Model, kind string) (*prompt.Encoder, error) {
	local, fetched := strings.CutPrefix(spec, prompt.Download)
	if fetched && !onThisMachine(local) {
		return nil, fmt.Errorf("%s is not in the cache yet: serve downloads it as it starts, and check never does", spec)
	}
	recipe := catalog.RecipeOf(local, m, kind)
	c.mu.Lock()
	load := c.encoders[recipe]
	if load == nil {
		load = sync.OnceValues(func() (*prompt.Encoder, error) { return recipe.Load(0) })
		c.encoders[recipe] = load
	}
	c.mu.Unlock()
	return load()
}

func onThisMachine(spec string) bool {
	if strings.HasPrefix(spec, prompt.Download) {
		return false
	}
	_, err := prompt.Locate(spec)
	return err == nil
}

// Tokenizers returns a warning for each configured tokenizer that does not load. It opens no connection.
func (c *Checkup) Tokenizers() []string {
	var warnings []string
	try := func(path string, m config.Model) {
		spec := cmp.Or(m.Tokenizer, c.config.Tokenizer.Default)
		if spec == "" || spec == prompt.Text || spec == prompt.Engine {
			return
		}
		switch _, err := c.encoder(spec, m, probe.VLLM); {
		case err != nil && strings.HasPrefix(spec, prompt.Download):
			warnings = append(warnings, fmt.Sprintf("%s: the tokenizer could not be checked: %v", path, err))
		case err != nil:
			warnings = append(warnings, fmt.Sprintf("%s: the tokenizer does not load, so requests will be routed on "+
				"their content: %v", path, err))
		}
	}
	try("tokenizer.default", config.Model{})
	for _, m := range c.config.Models {
		try(fmt.Sprintf("model %q", m.Name), m)
	}
	return warnings
}
