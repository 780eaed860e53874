package catalog

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Engine is one replica's entry, through which its news arrives. The catalog's lock guards it.
type Engine struct {
	catalog    *Catalog
	replica    *fleet.Replica
	ask        prompt.Asker
	configured []string // the models it is limited to, if any
	confirmed  []string // those of them that it has ever listed
	cards      []Card
	listed     bool // the cards are its own word, even if there are none
	blockSize  int
	away       bool

	keying atomic.Pointer[Keying] // read without the lock
}

// AddEngine adds a replica, limited to the given models if there are any. It serves from the next news of any engine,
// or from Prepare. ask posts a question to it.
func (c *Catalog) AddEngine(replica *fleet.Replica, models []string, ask prompt.Asker) *Engine {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := &Engine{catalog: c, replica: replica, configured: models, ask: ask}
	c.engines = append(c.engines, e)
	return e
}

// change edits the entry, and publishes the result if edit says that there is any.
func (e *Engine) change(edit func() bool) {
	e.catalog.mu.Lock()
	defer e.catalog.mu.Unlock()
	if edit() {
		e.catalog.rebuild()
	}
}

// Lists takes the models that the engine publishes. It may take seconds, if one of them needs a tokenizer loaded.
func (e *Engine) Lists(cards []Card) {
	// vLLM stamps each listing with the time and a random id, so the raw cards always differ.
	same := func(a, b Card) bool {
		return a.ID == b.ID && a.Root == b.Root && a.Parent == b.Parent && a.OwnedBy == b.OwnedBy && a.MaxModelLen == b.MaxModelLen
	}
	e.change(func() bool {
		if e.listed && slices.EqualFunc(e.cards, cards, same) {
			return false
		}
		e.cards, e.listed = cards, true
		for _, card := range cards {
			if slices.Contains(e.configured, card.ID) && !slices.Contains(e.confirmed, card.ID) {
				e.confirmed = append(e.confirmed, card.ID)
			}
		}
		return true
	})
}

// Unlisted says that a new process has the engine's address, and has not told what it serves.
func (e *Engine) Unlisted() {
	e.change(func() bool {
		e.cards, e.listed = nil, false
		return true
	})
}

// UsesBlocksOf takes the engine's block size in tokens.
func (e *Engine) UsesBlocksOf(blockSize int) {
	e.change(func() bool {
		e.blockSize = blockSize
		return len(e.served()) > 0
	})
}

// Limit sets the models that the engine is limited to. With none, it serves all that it lists.
func (e *Engine) Limit(models []string) {
	e.change(func() bool {
		same := slices.Equal(e.configured, models)
		e.configured = models
		return !same
	})
}

// Widen is Limit, but leaves the engine the models that it has.
func (e *Engine) Widen(models []string) {
	e.change(func() bool {
		had := len(e.configured)
		if len(models) == 0 || had == 0 {
			e.configured = nil
			return had > 0
		}
		added := slices.DeleteFunc(slices.Clone(models), func(name string) bool { return slices.Contains(e.configured, name) })
		e.configured = append(slices.Clip(e.configured), added...)
		return len(added) > 0
	})
}

// Away takes the engine out of every pool, or puts it back.
func (e *Engine) Away(away bool) {
	e.change(func() bool {
		e.away = away
		return true
	})
}

// Remove forgets an engine that is away.
func (e *Engine) Remove() {
	e.change(func() bool {
		e.catalog.engines = slices.DeleteFunc(e.catalog.engines, func(other *Engine) bool { return other == e })
		return false
	})
}

// Serves returns the models whose pools the engine is in. It takes no lock.
func (e *Engine) Serves() (names []string) {
	for _, m := range e.catalog.current.Load().models {
		if slices.Contains(m.engines, e) {
			names = append(names, m.Name)
		}
	}
	return names
}

// Keying is how the prompts that go to an engine are hashed, and so how its cache events have to be.
type Keying struct {
	Model       string // the first part of a chain's root
	BlockTokens int
	HasAdapters bool
}

// Keying returns the keying of the engine's model, or of the last that it served. It reports false if it has had none.
func (e *Engine) Keying() (Keying, bool) {
	if k := e.keying.Load(); k != nil {
		return *k, true
	}
	return Keying{}, false
}

func noteKeyings(models []*Model) {
	keyings := map[*Engine]*Keying{}
	for _, m := range models {
		for _, e := range m.engines {
			if keyings[e] == nil {
				keyings[e] = &Keying{Model: m.chain, BlockTokens: m.BlockSize}
			}
			keyings[e].HasAdapters = keyings[e].HasAdapters || m.card.Parent != ""
		}
	}
	for e, k := range keyings {
		e.keying.Store(k)
	}
}

// served returns the models that requests may reach the engine for. Configured names are taken on trust, so that an
// engine which lists nothing can still be used, until it has listed one and then stops. Their adapters come with them.
func (e *Engine) served() []Card {
	if e.away {
		return nil
	} else if len(e.configured) == 0 {
		return e.cards
	}
	var cards []Card
	for _, name := range e.configured {
		if i := slices.IndexFunc(e.cards, func(c Card) bool { return c.ID == name }); i >= 0 {
			cards = append(cards, e.cards[i])
		} else if !e.listed || !slices.Contains(e.confirmed, name) {
			cards = append(cards, Card{ID: name})
		}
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

var errNobodyToAsk = errors.New("no replica of the model is usable")

// asker puts a model's questions to its usable replicas in turn.
func (c *Catalog) asker(name string) prompt.Asker {
	var turn atomic.Uint32
	return func(ctx context.Context, path string, body []byte) ([]byte, error) {
		if m := c.current.Load().model(name); m != nil {
			for range m.engines {
				if e := m.engines[turn.Add(1)%uint32(len(m.engines))]; c.dispatcher.InRotation(e.replica) {
					return e.ask(ctx, path, body)
				}
			}
		}
		return nil, errNobodyToAsk
	}
}
