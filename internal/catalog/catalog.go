// Package catalog knows which models are served. It joins what the config says with what the engines publish, and
// gives each model its pool and its keyer. It imports config, dispatch, prompt, the router core and wire.
package catalog

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Card is a model as an engine lists it.
type Card struct {
	ID, Root, Parent, OwnedBy string
	MaxModelLen               int
	Raw                       []byte
}

// Model is what a request needs to be routed. It never changes; news about a model makes a new one.
type Model struct {
	Name      string
	Pool      *router.Pool
	Keyer     *prompt.Keyer
	BlockSize int
	MaxTokens int // the longest context of any of its engines, and no limit if one does not say

	weights string // the first of the names under which an engine serves these very weights
	aliases []string
	card    Card
	encoder *prompt.Encoder
}

// Catalog is safe for concurrent use, and reading it takes no lock.
type Catalog struct {
	config     *config.Config
	dispatcher *dispatch.Dispatcher
	workers    *prompt.Workers
	log        *slog.Logger
	current    atomic.Pointer[listing]

	mu       sync.Mutex // guards the engines' news and the encoders, and orders rebuilds
	engines  []*Engine
	encoders map[encoderKey]*prompt.Encoder
}

// Engine is one replica's entry, through which its news arrives.
type Engine struct {
	catalog    *Catalog
	replica    *fleet.Replica
	configured []string // the models it is limited to, if any
	cards      []Card
	blockSize  int
}

// New returns a catalog of no engine.
func New(cfg *config.Config, dispatcher *dispatch.Dispatcher, log *slog.Logger) *Catalog {
	t := cfg.Tokenizer
	c := &Catalog{
		config:     cfg,
		dispatcher: dispatcher,
		workers:    prompt.NewWorkers(cmp.Or(t.Workers, runtime.GOMAXPROCS(0)), t.QueueLength, t.MaxWait),
		log:        log,
		encoders:   map[encoderKey]*prompt.Encoder{},
	}
	c.current.Store(newListing(nil))
	return c
}

// AddEngine adds a replica, limited to the given models if there are any. Call it before Prepare.
func (c *Catalog) AddEngine(replica *fleet.Replica, models []string) *Engine {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := &Engine{catalog: c, replica: replica, configured: models}
	c.engines = append(c.engines, e)
	return e
}

// Lists takes the models that the engine publishes. It may take seconds, if one of them needs a tokenizer loaded.
func (e *Engine) Lists(cards []Card) {
	e.catalog.mu.Lock()
	defer e.catalog.mu.Unlock()
	// vLLM stamps each listing with the time and a random id, so the raw cards always differ.
	same := func(a, b Card) bool {
		return a.ID == b.ID && a.Root == b.Root && a.Parent == b.Parent && a.MaxModelLen == b.MaxModelLen
	}
	if !slices.EqualFunc(e.cards, cards, same) {
		e.cards = cards
		e.catalog.rebuild()
	}
}

// UsesBlocksOf takes the engine's block size in tokens.
func (e *Engine) UsesBlocksOf(blockSize int) {
	e.catalog.mu.Lock()
	defer e.catalog.mu.Unlock()
	if e.blockSize = blockSize; len(e.served()) > 0 {
		e.catalog.rebuild()
	}
}

// served returns the models that requests may reach the engine for. Configured names are taken on trust, so that an
// engine which lists nothing can still be used; their adapters come with them.
func (e *Engine) served() []Card {
	if len(e.configured) == 0 {
		return e.cards
	}
	var cards []Card
	for _, name := range e.configured {
		card := Card{ID: name}
		if i := slices.IndexFunc(e.cards, func(c Card) bool { return c.ID == name }); i >= 0 {
			card = e.cards[i]
		}
		cards = append(cards, card)
	}
	for _, card := range e.cards {
		if slices.Contains(e.configured, card.Parent) && !slices.Contains(e.configured, card.ID) {
			cards = append(cards, card)
		}
	}
	return cards
}

// firstName returns the name that the engine lists first for a card's weights. Its other names share that one's cache.
func (e *Engine) firstName(card Card) string {
	for _, other := range e.cards {
		if card.Root != "" && other.Root == card.Root && other.Parent == "" && card.Parent == "" {
			return other.ID
		}
	}
	return card.ID
}

// Prepare publishes the configured models and loads the configured tokenizers, the default one included, so that no
// model waits for it later.
func (c *Catalog) Prepare() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rebuild()
	if slices.ContainsFunc(c.engines, func(e *Engine) bool { return len(e.configured) == 0 }) {
		c.encoder(c.settings("", ""), Card{})
	}
}

// draft gathers what the engines say about one model.
type draft struct {
	card      Card
	replicas  []*fleet.Replica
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
			if !slices.Contains(d.replicas, e.replica) {
				d.replicas = append(d.replicas, e.replica)
			}
			if e.blockSize > 0 && (d.blockSize == 0 || e.blockSize < d.blockSize) {
				d.blockSize = e.blockSize
			}
		}
	}
	return order, byName
}

func (c *Catalog) rebuild() {
	old := c.current.Load()
	drafts, byName := c.drafts()
	var models []*Model
	for _, d := range drafts {
		base := d.card
		if parent := byName[d.card.Parent]; parent != nil {
			base = parent.card
		}
		m := c.build(d, base, old.model(d.card.ID))
		c.dispatcher.SetMembers(m.Pool, d.replicas)
		models = append(models, m)
	}
	c.current.Store(newListing(models))
	for _, m := range old.models {
		if byName[m.Name] == nil {
			c.dispatcher.SetMembers(m.Pool, nil)
			c.log.Info("model is no longer served", "model", m.Name)
		}
	}
}

// build makes a model from its draft, keeping what its previous version has learned. base is the model's own card,
// or for an adapter its parent's.
func (c *Catalog) build(d *draft, base Card, previous *Model) *Model {
	settings := c.settings(d.card.ID, base.ID)
	m := &Model{
		Name: d.card.ID,
		// The finest blocks serve a mixed pool, as each target rounds down to its own. SGLang's one-token pages
		// would only make the index larger.
		BlockSize: cmp.Or(settings.BlockSize, max(d.blockSize, fleet.DefaultBlockSize)),
		MaxTokens: d.maxTokens,
		weights:   d.weights,
		aliases:   settings.Aliases,
		card:      d.card,
		encoder:   c.encoder(settings, base),
	}
	if previous != nil {
		m.Pool = previous.Pool
	} else if pool, err := router.NewPool(settings.Policy, c.config.Routing.PolicySettings(settings.CostModel)); err != nil {
		panic(fmt.Errorf("a config that was not validated: %w", err))
	} else {
		m.Pool = pool
	}
	if previous != nil && previous.encoder == m.encoder && previous.weights == m.weights {
		m.Keyer = previous.Keyer
		return m
	}
	if base.ID == m.Name {
		m.Keyer = prompt.NewKeyer(m.weights, "", m.encoder, c.workers)
	} else {
		m.Keyer = prompt.NewKeyer(base.ID, m.Name, m.encoder, c.workers)
	}
	keys := "tokens"
	if m.encoder == nil {
		keys = "content"
	}
	c.log.Info("serving model", "model", m.Name, "policy", settings.Policy, "keys", keys)
	return m
}
