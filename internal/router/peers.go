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
	// peerQueueTTL is the same for its prefills and its waiters, which are soon over, and hold our own requests back.
	peerQueueTTL = 250 * time.Millisecond
	// MaxPeers is how many other gateways are listened to at once.
	MaxPeers = 64
	// MaxPlacementBlocks is how much of a prompt other gateways are told of.
	MaxPlacementBlocks = 1 << 14

	// turnOffset makes every turn a positive number.
	turnOffset = maxPeerTime / 2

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
	// TurnIn is how far ahead the turn of its first waiter lies, plus turnOffset. It is 0 if that one claims no place.
	TurnIn time.Duration

	// Bit i of Open is set if the placement whose Serial is Newest - i is in flight.
	Newest uint32
	Open   uint64
}

func (l *PeerLoad) sound() bool {
	return within(maxPeerCount, l.InFlight, l.Prefilling, l.Pending, l.Waiting) && within(maxPeerTime, l.WaitingPrice, l.TurnIn)
}

// Placement is a prompt that a gateway has sent to a target.
type Placement struct {
	Target              uint64 // its Key
	Serial              uint32 // counts the gateway's requests there, from 1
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
	homes  homes
	outbox outbox

	// Scratch space.
	guest fleet.Guest
	loads []PeerLoad // by slot
}

type peer struct {
	name    string
	heardAt time.Duration
	stale   bool            // its queue is no longer believed
	guests  []fleet.Guests  // by slot
	turns   []time.Duration // and again: of its first waiter there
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
	r.peers.homes.heardOf(now, len(placements))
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
		g.Tokens, g.BlockTokens, g.Price, g.Sent, g.Serial = p.Tokens, p.BlockTokens, p.Price, now-p.Age, p.Serial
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
	bySlot := slices.Grow(r.peers.loads[:0], len(p.guests))[:len(p.guests)]
	clear(bySlot)
	for i := range loads {
		if t := r.peers.byKey[loads[i].Target]; t == nil || !loads[i].sound() {
			ignored++
		} else {
			bySlot[t.Cache.Slot()] = loads[i]
		}
	}
	for slot := range bySlot {
		l, t := &bySlot[slot], r.targets[slot]
		tally := fleet.Tally{InFlight: l.InFlight, Prefilling: l.Prefilling, Pending: l.Pending, Waiting: l.Waiting, WaitingPrice: l.WaitingPrice}
		if p.turns[slot] = fleet.Never; l.TurnIn > 0 && l.Waiting > 0 {
			p.turns[slot] = now + l.TurnIn - turnOffset
		}
		t.Count(now, &p.guests[slot], tally, fleet.Window{Newest: l.Newest, Open: l.Open})
		t.recheckAt = now // its waiters get another look once the whole of the news is in
	}
	r.peers.loads = bySlot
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
	p.heardAt, p.stale, all.due = now, false, min(all.due, now+peerQueueTTL)
	for len(p.guests) < len(r.targets) {
		p.guests, p.turns = append(p.guests, fleet.Guests{}), append(p.turns, fleet.Never)
	}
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
	r.dropPeers(now, func(p *peer) bool { return now >= p.heardAt+PeerTTL })
	r.peers.due = fleet.Never
	for _, p := range r.peers.heard {
		if !p.stale && now >= p.heardAt+peerQueueTTL {
			p.stale = true
			for slot := range p.guests {
				t := r.targets[slot]
				t.Doubt(now, &p.guests[slot])
				p.turns[slot], t.recheckAt = fleet.Never, now
			}
		}
		if r.peers.due = min(r.peers.due, p.heardAt+PeerTTL); !p.stale {
			r.peers.due = min(r.peers.due, p.heardAt+peerQueueTTL)
		}
	}
}

func (r *Router) dropPeers(now time.Duration, gone func(*peer) bool) {
	r.peers.heard = slices.DeleteFunc(r.peers.heard, func(p *peer) bool {
		if !gone(p) {
			return false
		}
		for slot := range p.guests {
			t := r.targets[slot]
			t.Unhost(now, &p.guests[slot])
			t.recheckAt = now
		}
		return true
	})
}

func (all *peers) add(t *target) {
	if all.byKey == nil {
		all.byKey = map[uint64]*target{}
	}
	all.byKey[t.Key], all.homes.seats = t, nil
}

// remove clears a target's slot for the next one.
func (all *peers) remove(now time.Duration, t *target) {
	if all.homes.seats = nil; all.byKey[t.Key] == t {
		delete(all.byKey, t.Key)
	}
	for _, p := range all.heard {
		if slot := t.Cache.Slot(); slot < len(p.guests) {
			t.Unhost(now, &p.guests[slot])
			p.turns[slot] = fleet.Never
		}
	}
}
