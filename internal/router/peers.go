package router

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// PeerTTL is how long another gateway's load is believed after its latest news.
	PeerTTL = time.Second
	// MaxPeers is how many other gateways are listened to at once.
	MaxPeers = 64
	// MaxPlacementBlocks is how much of a prompt other gateways are told of.
	MaxPlacementBlocks = 1 << 14

	// Limits on what is believed of another gateway, far above what any says and low enough for sums.
	maxPeerCount  = 1 << 20
	maxPeerTokens = 1 << 30
	maxPeerTime   = 1000 * time.Hour
)

// News is what a gateway tells the others, every few tens of milliseconds.
type News struct {
	Loads      []PeerLoad  // of every target where it has anything
	Placements []Placement // since its last news, oldest first
}

// PeerLoad is what one gateway has on a target.
type PeerLoad struct {
	Target uint64 // its Key

	InFlight     int
	Prefilling   int // of those in flight
	Pending      int // streams that have no first event yet
	Waiting      int // in the gateway's queue
	WaitingPrice time.Duration
}

func (l *PeerLoad) sound() bool {
	return within(maxPeerCount, l.InFlight, l.Prefilling, l.Pending, l.Waiting) && within(maxPeerTime, l.WaitingPrice)
}

// Placement is a prompt that a gateway has sent to a target.
type Placement struct {
	Target              uint64 // its Key
	Tokens, BlockTokens int
	Blocks, Outline     []uint64      // the half of each hash that the index keeps
	Price               time.Duration // of its prefill; 0 if that is over, or is another target's
	Age                 time.Duration // when the news left
}

func (p *Placement) sound() bool {
	return within(MaxPlacementBlocks, len(p.Blocks), len(p.Outline)) && within(maxPeerTime, p.Price, p.Age) &&
		within(maxPeerTokens, p.Tokens, p.BlockTokens) && (p.BlockTokens > 0 || len(p.Blocks) == 0)
}

func within[T int | time.Duration](limit T, values ...T) bool {
	return !slices.ContainsFunc(values, func(v T) bool { return v < 0 || v > limit })
}

// peers is what the router knows of other gateways, and has to tell them.
type peers struct {
	self   string // empty until Join
	salt   uint64 // keeps gateways with one seed from drawing the same lots
	heard  []*peer
	due    time.Duration // none of them expires before
	byKey  map[uint64]*target
	outbox outbox

	// Scratch space.
	guest   fleet.Guest
	tallies []fleet.Tally
}

type peer struct {
	name    string
	expires time.Duration
	guests  []fleet.Guests // by slot
}

// Join makes the router one of several, under a name that no other has. From then on Export has its placements.
func (r *Router) Join(self string) { r.peers.self, r.peers.salt = self, kv.Root(self).Lo }

// Peers counts the other gateways whose load is believed.
func (r *Router) Peers(now time.Duration) int {
	r.expirePeers(now)
	return len(r.peers.heard)
}

// Import takes another gateway's news, and keeps none of its memory. It returns how many entries it ignored, for making
// no sense or for naming an unknown target.
func (r *Router) Import(now time.Duration, from string, news News) (ignored int) {
	return r.Host(now, from, news.Placements) + r.Count(now, from, news.Loads)
}

// Host is the first half of Import. Its time follows the placements' blocks, so callers that share the router give it a
// few at a time.
func (r *Router) Host(now time.Duration, from string, placements []Placement) (ignored int) {
	p := r.hear(now, from)
	if p == nil {
		return len(placements)
	}
	return r.place(now, placements, func(t *target, g *fleet.Guest) { t.Host(now, &p.guests[t.Cache.Slot()], g) })
}

// Recall takes placements that are long over, such as those from before this gateway started. They add no load.
func (r *Router) Recall(now time.Duration, placements []Placement) (ignored int) {
	return r.place(now, placements, func(t *target, g *fleet.Guest) { t.Recall(now, g) })
}

func (r *Router) place(now time.Duration, placements []Placement, record func(*target, *fleet.Guest)) (ignored int) {
	for i := range placements {
		p, g := &placements[i], &r.peers.guest
		t := r.peers.byKey[p.Target]
		if t == nil || !p.sound() {
			ignored++
			continue
		}
		g.Blocks, g.Outline = appendHashes(g.Blocks[:0], p.Blocks), appendHashes(g.Outline[:0], p.Outline)
		g.Tokens, g.BlockTokens, g.Price, g.Sent = p.Tokens, p.BlockTokens, p.Price, now-p.Age
		record(t, g)
	}
	return ignored
}

func appendHashes(dst []kv.Hash, halves []uint64) []kv.Hash {
	for _, half := range halves {
		dst = append(dst, kv.Hash{Lo: half})
	}
	return dst
}

// Count is the second half of Import.
func (r *Router) Count(now time.Duration, from string, loads []PeerLoad) (ignored int) {
	p := r.hear(now, from)
	if p == nil {
		return len(loads)
	}
	return r.count(now, p, loads)
}

func (r *Router) count(now time.Duration, p *peer, loads []PeerLoad) (ignored int) {
	tallies := slices.Grow(r.peers.tallies[:0], len(p.guests))[:len(p.guests)]
	clear(tallies)
	for i := range loads {
		l := &loads[i]
		if t := r.peers.byKey[l.Target]; t == nil || !l.sound() {
			ignored++
		} else {
			tallies[t.Cache.Slot()] = fleet.Tally{
				InFlight: l.InFlight, Prefilling: l.Prefilling, Pending: l.Pending, Waiting: l.Waiting, WaitingPrice: l.WaitingPrice,
			}
		}
	}
	for slot := range tallies {
		if t := r.targets[slot]; t.Count(now, &p.guests[slot], tallies[slot]) && t.waiting > 0 {
			t.recheckAt = now // but not before the whole of the news is in
		}
	}
	r.peers.tallies = tallies
	return ignored
}

// hear renews a peer, or adds it. It returns nil for one that is not listened to.
func (r *Router) hear(now time.Duration, name string) *peer {
	r.expirePeers(now)
	all := &r.peers
	i := slices.IndexFunc(all.heard, func(p *peer) bool { return p.name == name })
	if i < 0 {
		if i = len(all.heard); i == MaxPeers || name == all.self {
			return nil
		}
		all.heard = append(all.heard, &peer{name: name})
	}
	p := all.heard[i]
	p.expires, p.guests = now+PeerTTL, append(p.guests, make([]fleet.Guests, len(r.targets)-len(p.guests))...)
	return p
}

// Forget drops the load of a gateway that has left. What it placed stays cached.
func (r *Router) Forget(now time.Duration, name string) {
	r.dropPeers(now, func(p *peer) bool { return p.name == name })
}

func (r *Router) expirePeers(now time.Duration) {
	if len(r.peers.heard) == 0 || now < r.peers.due {
		return
	}
	r.dropPeers(now, func(p *peer) bool { return p.expires <= now })
	r.peers.due = now + PeerTTL
	for _, p := range r.peers.heard {
		r.peers.due = min(r.peers.due, p.expires)
	}
}

func (r *Router) dropPeers(now time.Duration, gone func(*peer) bool) {
	r.peers.heard = slices.DeleteFunc(r.peers.heard, func(p *peer) bool {
		if !gone(p) {
			return false
		}
		r.count(now, p, nil)
		return true
	})
}

func (all *peers) add(t *target) {
	if all.byKey == nil {
		all.byKey = map[uint64]*target{}
	}
	all.byKey[t.Key] = t
}

// remove clears a target's slot for the next one.
func (all *peers) remove(now time.Duration, t *target) {
	if all.byKey[t.Key] == t {
		delete(all.byKey, t.Key)
	}
	for _, p := range all.heard {
		if slot := t.Cache.Slot(); slot < len(p.guests) {
			t.Count(now, &p.guests[slot], fleet.Tally{})
		}
	}
}
