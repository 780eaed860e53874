package catalog

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// draft gathers what the engines say about one model.
type draft struct {
	card      Card
	engines   []*Engine
	blockSize int
	maxTokens int
	weights   string
}

// drafts returns the configured models in their order, and then the others in the order of their engines.
func (c *Catalog) drafts() (order []*draft, byName map[string]*draft) {
	byName = map[string]*draft{}
	find := func(name string) *draft {
		if byName[name] == nil {
			byName[name] = &draft{card: Card{ID: name}, weights: name}
			order = append(order, byName[name])
		}
		return byName[name]
	}
	for _, m := range c.config.Models {
		find(m.Name)
	}
	for _, e := range c.engines {
		for _, card := range e.served() {
			d := find(card.ID)
			if d.card.Raw == nil {
				d.card, d.weights = card, e.firstName(card)
			}
			d.maxTokens = max(d.maxTokens, cmp.Or(card.MaxModelLen, math.MaxInt))
			if n := len(d.engines); n == 0 || d.engines[n-1] != e {
				d.engines = append(d.engines, e)
			}
			if e.blockSize > 0 && (d.blockSize == 0 || e.blockSize < d.blockSize) {
				d.blockSize = e.blockSize
			}
		}
	}
	return order, byName
}

// rebuild publishes the models as the config and the engines now give them. The caller holds c.mu.
func (c *Catalog) rebuild() {
	old := c.current.Load()
	drafts, byName := c.drafts()
	var models []*Model
	for _, d := range drafts {
		base := cmp.Or(byName[d.card.Parent], d)
		previous := old.model(d.card.ID)
		m := c.build(d, base, previous)
		if previous == nil || !slices.Equal(previous.engines, m.engines) {
			c.dispatcher.SetMembers(m.Pool, m.Replicas())
		}
		models = append(models, m)
	}
	departed := slices.DeleteFunc(slices.Clone(old.departed), func(name string) bool { return byName[name] != nil })
	for _, m := range old.models {
		// A model whose engine now serves something else is gone. Otherwise it is only out of replicas.
		if byName[m.Name] == nil && !slices.ContainsFunc(m.engines, func(e *Engine) bool { return len(e.served()) > 0 }) {
			departed = append(departed, m.Name)
		}
	}
	noteKeyings(models)
	c.current.Store(newListing(models, departed[max(len(departed)-maxDeparted, 0):]))
	for _, m := range old.models {
		if byName[m.Name] == nil {
			c.dispatcher.SetMembers(m.Pool, nil)
			c.log.Info("model is no longer served", "model", m.Name)
		}
	}
}

// build makes a model from its draft, keeping what its previous version has learned. base is the model's own draft,
// or for an adapter its parent's.
func (c *Catalog) build(d, base *draft, previous *Model) *Model {
	settings := settingsOf(c.config, d.card.ID, base.card.ID)
	m := &Model{
		Name: d.card.ID, WireName: d.card.ID,
		Pool: new(router.Pool), Shadows: settings.Shadow, Settings: c.config.Routing.PolicySettings(settings.CostModel), Config: c.config,
		// The finest blocks serve a mixed pool, as each target rounds down to its own. SGLang's one-token pages
		// would only make the index larger.
		BlockSize: cmp.Or(settings.BlockSize, max(base.blockSize, fleet.DefaultBlockSize)),
		MaxTokens: d.maxTokens,
		Roles:     c.rolesOf(d, cmp.Or(previous, new(Model)).Roles),
		weights:   d.weights,
		aliases:   settings.Aliases,
		card:      d.card,
		source:    c.source(c.config, settings, base.card),
		chain:     base.weights,
		engines:   d.engines,

		TTFTObjective: settings.TTFTObjective, TPOTObjective: settings.TPOTObjective,
	}
	if d.card.Parent != "" && m.OnSGLang() && !strings.HasPrefix(m.Name, d.card.Parent+":") {
		m.WireName = d.card.Parent + ":" + m.Name // SGLang would answer the bare name with the base model
	}
	m.Shares = m.shares(settings.Split, previous)
	if previous != nil {
		m.Pool = previous.Pool
	}
	if previous != nil && previous.source == m.source && previous.chain == m.chain && previous.card.Parent == m.card.Parent {
		m.Keyer = previous.Keyer
	} else {
		m.Keyer = c.newKeyer(m)
	}
	return m
}

// newKeyer also logs how the model is served from now on.
func (c *Catalog) newKeyer(m *Model) *prompt.Keyer {
	adapter, keys := "", "tokens"
	if m.card.Parent != "" {
		adapter = m.Name
	}
	if m.source == (source{}) {
		keys = "content"
	}
	c.log.Info("serving model", "model", m.Name, "policy", m.Policies(), "keys", keys)
	if m.source.asks {
		return prompt.NewAskingKeyer(m.chain, adapter, c.asker(m.Name), c.workers)
	}
	return prompt.NewKeyer(m.chain, adapter, m.source.encoder, c.workers)
}
