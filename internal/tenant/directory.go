// Package tenant knows whose a request is, and what each tenant may still spend. It imports config, kv and the router core.
package tenant

import (
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
)

// Tenant is a tenant's settings under one config, and the account that outlasts them.
type Tenant struct {
	*config.Tenant
	// Terms has objectives only if the tenant has its own.
	Terms   router.Terms
	account *account
}

// Directory follows the config in effect. It is safe for concurrent use.
type Directory struct {
	current *atomic.Pointer[config.Config]
	roll    atomic.Pointer[Roll]
	mu      sync.Mutex // orders the making of rolls
}

// Roll is the tenants of one config. It never changes.
type Roll struct {
	Tenants []*Tenant
	// Isolating says that some tenant has a cache of its own.
	Isolating bool

	config *config.Config
	byName map[string]*Tenant
	byKey  map[[sha256.Size]byte]*Tenant
}

// NewDirectory returns a directory in which every tenant has its whole burst.
func NewDirectory(current *atomic.Pointer[config.Config]) *Directory {
	d := &Directory{current: current}
	d.roll.Store(new(Roll))
	return d
}

// Roll returns the tenants of the config in effect. One that keeps its name keeps what it has spent.
func (d *Directory) Roll() *Roll {
	if roll := d.roll.Load(); roll.config == d.current.Load() {
		return roll
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if old, cfg := d.roll.Load(), d.current.Load(); old.config != cfg {
		d.roll.Store(newRoll(cfg, old, time.Now()))
	}
	return d.roll.Load()
}

func newRoll(cfg *config.Config, old *Roll, now time.Time) *Roll {
	roll := &Roll{config: cfg, byName: map[string]*Tenant{}, byKey: map[[sha256.Size]byte]*Tenant{}}
	for i := range cfg.Tenants {
		settings := &cfg.Tenants[i]
		t := &Tenant{Tenant: settings, account: newAccount(), Terms: router.Terms{
			Tenant: kv.Root(settings.Name).Lo | 1, Weight: settings.Weight, Priority: settings.Class(),
			Objective: settings.TTFTObjective, TPOT: settings.TPOTObjective,
		}}
		if before := old.byName[t.Name]; before != nil {
			t.account = before.account
		}
		t.account.setLimits(now, settings)
		for _, digest := range settings.KeysSHA256 {
			var sum [sha256.Size]byte
			_, _ = hex.Decode(sum[:], []byte(digest)) // the config has checked it
			roll.byKey[sum] = t
		}
		roll.Tenants, roll.byName[t.Name], roll.Isolating = append(roll.Tenants, t), t, roll.Isolating || t.IsolateCache
	}
	return roll
}

// WithKey returns the tenant that has a key, or nil. The time that this takes tells only of the key's digest.
func (r *Roll) WithKey(key string) *Tenant { return r.byKey[sha256.Sum256([]byte(key))] }

// Named returns the tenant of that name, or nil.
func (r *Roll) Named(name string) *Tenant { return r.byName[name] }
