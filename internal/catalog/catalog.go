// Package catalog knows which models are served. It joins what the config says with what the engines publish, and
// gives each model its pool and its keyer. It imports config, dispatch, prompt, the router core and wire.
package catalog

import (
	"cmp"
	"log/slog"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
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
	WireName  string // what its engines must be sent as the model
	Pool      *router.Pool
	Shares    []Share // at least one
	Shadows   []string
	Settings  policy.Settings // of all those policies
	Config    *config.Config  // the whole of the one that all this comes from
	Keyer     *prompt.Keyer
	BlockSize int
	MaxTokens int // the longest context of any of its engines, and no limit if one does not say
	Roles     Roles
	// Each is 0 if there is none.
	TTFTObjective, TPOTObjective time.Duration

	weights string // the first of the names under which an engine serves these very weights
	chain   string // the name that its prompts' hashes start from: its own weights', or its base model's
	aliases []string
	card    Card
	source  source
	engines []*Engine
}

// Catalog is safe for concurrent use, and reading it takes no lock.
type Catalog struct {
	dispatcher *dispatch.Dispatcher
	workers    *prompt.Workers
	log        *slog.Logger
	current    atomic.Pointer[listing]

	mu      sync.Mutex // guards the config and the engines' news, and orders rebuilds
	config  *config.Config
	engines []*Engine

	encoders encoders
}

// New returns a catalog of no engine.
func New(cfg *config.Config, dispatcher *dispatch.Dispatcher, log *slog.Logger) *Catalog {
	t := cfg.Tokenizer
	c := &Catalog{
		config:     cfg,
		dispatcher: dispatcher,
		workers:    prompt.NewWorkers(cmp.Or(t.Workers, runtime.GOMAXPROCS(0)), t.QueueLength, t.MaxWait),
		log:        log,
	}
	c.current.Store(newListing(nil, nil))
	return c
}

// Prepare publishes the configured models and loads the configured tokenizers, the default one included, so that no
// model waits for it later.
func (c *Catalog) Prepare() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rebuild()
	for _, s := range c.config.AllReplicaSettings() {
		if len(s.Models) == 0 { // it may list a model that the config does not name
			c.source(c.config, settingsOf(c.config, "", ""), Card{})
			break
		}
	}
}

// Preload loads the tokenizers that a new config names for the models being served, and holds nothing up meanwhile.
func (c *Catalog) Preload(cfg *config.Config) {
	l := c.current.Load()
	for _, entry := range cfg.Models {
		base := Card{ID: entry.Name}
		if m := l.model(entry.Name); m != nil {
			base = cmp.Or(l.model(m.card.Parent), m).card
		}
		c.source(cfg, settingsOf(cfg, entry.Name, base.ID), base)
	}
}

// Reconfigure publishes the models under a new config. Requests that have their model already keep it as it was.
func (c *Catalog) Reconfigure(cfg *config.Config) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.config
	c.config = cfg
	if c.rebuild(); !reflect.DeepEqual(old.Models, cfg.Models) {
		c.encoders.prune(c.Models(), cfg.Tokenizer.Default)
	}
}

// CacheStats counts the lookups in the cache of the model's tokenizer, which its adapters share.
func (m *Model) CacheStats() (hits, misses uint64) {
	if m.source.encoder == nil {
		return 0, 0
	}
	return m.source.encoder.CacheStats()
}

// OnSGLang reports whether the model's card is SGLang's.
func (m *Model) OnSGLang() bool { return m.card.OwnedBy == "sglang" }

// Replicas returns the replicas that serve the model.
func (m *Model) Replicas() []*fleet.Replica {
	replicas := make([]*fleet.Replica, len(m.engines))
	for i, e := range m.engines {
		replicas[i] = e.replica
	}
	return replicas
}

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
	if d.card.Parent != "" && d.card.OwnedBy == "sglang" && !strings.HasPrefix(m.Name, d.card.Parent+":") {
		m.WireName = d.card.Parent + ":" + m.Name // SGLang would answer the bare name with the base model
	}
	if m.Shares = m.shares(settings.Split, previous); previous != nil {
		m.Pool = previous.Pool
	}
	if previous != nil && previous.source == m.source && previous.chain == m.chain && previous.card.Parent == m.card.Parent {
		m.Keyer = previous.Keyer
		return m
	}
	model, adapter, keys := m.chain, "", "tokens"
	if m.card.Parent != "" {
		adapter = m.Name
	}
	if m.source.asks {
		m.Keyer = prompt.NewAskingKeyer(model, adapter, c.asker(m.Name), c.workers)
	} else if m.Keyer = prompt.NewKeyer(model, adapter, m.source.encoder, c.workers); m.source.encoder == nil {
		keys = "content"
	}
	c.log.Info("serving model", "model", m.Name, "policy", m.Policies(), "keys", keys)
	return m
}
