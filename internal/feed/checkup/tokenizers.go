package checkup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/prompt/chat"
)

// encoderKey is all that an encoder is made from. A load can take a second, and a fleet often shares one tokenizer.
type encoderKey struct {
	spec, template, contentFormat, kwargs string
	dialect                               chat.Dialect
}

type loadEncoder func() (*prompt.Encoder, error)

// model returns a model's entry in the config, or an empty one.
func (c *Checkup) model(name string) config.Model {
	if i := slices.IndexFunc(c.config.Models, func(m config.Model) bool { return m.Name == name }); i >= 0 {
		return c.config.Models[i]
	}
	return config.Model{}
}

// encoder loads a tokenizer with a model's template settings. It never downloads one.
func (c *Checkup) encoder(spec string, m config.Model, dialect chat.Dialect) (*prompt.Encoder, error) {
	key := encoderKey{spec, m.ChatTemplate, cmp.Or(m.ChatTemplateContentFormat, "auto"), string(m.ChatTemplateKwargs), dialect}
	c.mu.Lock()
	load := c.encoders[key]
	if load == nil {
		load = sync.OnceValues(func() (*prompt.Encoder, error) {
			local, fetched := strings.CutPrefix(spec, prompt.Download)
			if fetched && !onThisMachine(local) {
				return nil, fmt.Errorf("%s is not in the cache yet: serve downloads it as it starts, and check never does", spec)
			}
			return prompt.Load(local, prompt.Options{
				ChatTemplate: key.template, ContentFormat: key.contentFormat, TemplateKwargs: m.ChatTemplateKwargs, Dialect: dialect,
			})
		})
		c.encoders[key] = load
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
		switch _, err := c.encoder(spec, m, chat.VLLM); {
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
