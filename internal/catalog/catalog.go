// Package catalog knows which models are served. It joins what the config says with what the engines publish, and
// gives each model its pool and its keyer. It imports config, dispatch, prompt, the router core and wire.
package catalog

import (
	"cmp"
	"log/slog"
	"reflect"
	"runtime"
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

// The engines, as their cards name them.
const vllm, sglang = "vllm", "sglang"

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
func (m *Model) OnSGLang() bool { return m.card.OwnedBy == sglang }

// Replicas returns the replicas that serve the model.
func (m *Model) Replicas() []*fleet.Replica {
	replicas := make([]*fleet.Replica, len(m.engines))
	for i, e := range m.engines {
		replicas[i] = e.replica
	}
	return replicas
}
