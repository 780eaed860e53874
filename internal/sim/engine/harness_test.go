package engine

import (
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// fataler is a test, of either testing or rapid.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig drives an engine in virtual time.
type rig struct {
	*Engine
	t   fataler
	now time.Duration
}

func newRig(t fataler, config Config) *rig {
	t.Helper()
	e, err := New(config)
	if err != nil {
		t.Fatalf("New: %v", err)
	}
	return &rig{Engine: e, t: t}
}

// tiny has blocks of 4 tokens, this many of them usable, and a context that just fits.
func tiny(usable int) Config {
	config := DefaultConfig()
	config.BlockSize, config.NumBlocks, config.MaxModelLen = 4, usable+1, 4*usable
	return config
}

// chain names n blocks. Chains with one name are prefixes of each other.
func chain(name, n int) []kv.Hash {
	blocks := make([]kv.Hash, n)
	for i := range blocks {
		blocks[i] = kv.Hash{Hi: uint64(name), Lo: uint64(i)}
	}
	return blocks
}

// add submits a request whose prompt and output both follow the named chain.
func (g *rig) add(name, prompt, output int) *Request {
	g.t.Helper()
	return g.submit(&Request{PromptTokens: prompt, OutputTokens: output, Blocks: chain(name, (prompt+output)/g.config.BlockSize)})
}

func (g *rig) submit(r *Request) *Request {
	g.t.Helper()
	if err := g.Add(r, g.now); err != nil {
		g.t.Fatalf("Add: %v", err)
	}
	return r
}

// step runs one step and returns how long it took.
func (g *rig) step() time.Duration {
	g.t.Helper()
	start := g.now
	end, ok := g.BeginStep(start)
	if !ok {
		g.t.Fatalf("no step to run")
	}
	g.EndStep()
	g.now = end
	return end - start
}

// runUntil runs every step that starts before the given time.
func (g *rig) runUntil(at time.Duration) {
	for g.now < at && g.busy() {
		g.step()
	}
}

func (g *rig) busy() bool { return len(g.running)+len(g.loading)+g.waiting.len > 0 }

func (g *rig) drain() {
	g.t.Helper()
	for steps := 0; g.busy(); steps++ {
		if g.step(); steps > 1_000_000 {
			g.t.Fatalf("the engine never drains: %+v", g.Stats())
		}
	}
}

// cached counts the leading blocks of a chain that the pool can find.
func (g *rig) cached(name int) int {
	n := 0
	for g.pool.find(kv.Hash{Hi: uint64(name), Lo: uint64(n)}) != nullBlock {
		n++
	}
	return n
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
