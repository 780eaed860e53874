package router_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// ledger is one of two gateways, with its own account of the legs that it has open.
type ledger struct {
	*bed
	legs    []*router.Lease
	tickets map[*router.Ticket]*router.Request
}

func (g *ledger) count(id string) (n int) {
	for _, l := range g.legs {
		if l.Replica.ID == id {
			n++
		}
	}
	return n
}

func (g *ledger) granted(l *router.Lease, req *router.Request) {
	role := l.Replica.Role
	if g.legs = append(g.legs, l); l.Prefill == nil {
		if role == fleet.Prefill || role == fleet.Decode && req.Split == router.SplitAlways {
			g.t.Fatalf("a %v replica answers alone, with split %d", role, req.Split)
		}
	} else if g.legs = append(g.legs, l.Prefill); role != fleet.Decode || l.Prefill.Replica.Role != fleet.Prefill || req.Split == router.SplitNever {
		g.t.Fatalf("legs on %v and %v, with split %d", l.Prefill.Replica.Role, role, req.Split)
	}
}

func (g *ledger) collect() {
	for _, ticket := range g.Ready() {
		if ticket.Lease != nil {
			g.granted(ticket.Lease, g.tickets[ticket])
		}
		delete(g.tickets, ticket)
	}
}

func (g *ledger) pass(d time.Duration) {
	until := g.now + d
	for ticks := 0; ; ticks++ {
		deadline, ok := g.Deadline()
		if !ok || deadline > until {
			break
		} else if ticks > 100_000 {
			g.t.Fatalf("the deadline is stuck at %v", deadline)
		}
		g.now = max(g.now, deadline)
		g.Tick(g.now)
		g.collect()
	}
	g.now = until
}

func (g *ledger) end(l *router.Lease, outcome router.Outcome) {
	g.legs = slices.DeleteFunc(g.legs, func(other *router.Lease) bool { return other == l || other == l.Prefill })
	g.Done(g.now, l, outcome)
	g.collect()
}

// nonsense is news that is well formed, and whose chains of hashes and counts fit nothing.
func nonsense(t *rapid.T, key uint64) router.News {
	small, chain := rapid.IntRange(0, 5), rapid.SliceOfN(rapid.Uint64Range(0, 4), 0, 8)
	return router.News{
		Loads: []router.PeerLoad{{
			Target: key, InFlight: small.Draw(t, "n"), Prefilling: small.Draw(t, "m"), Pending: small.Draw(t, "pending"),
			Waiting: small.Draw(t, "waiting"), TurnIn: 1, Newest: uint32(small.Draw(t, "newest")), Open: rapid.Uint64().Draw(t, "open"),
		}},
		Placements: []router.Placement{{
			Target: key, Serial: uint32(small.Draw(t, "serial")), Blocks: chain.Draw(t, "blocks"), Outline: chain.Draw(t, "outline"),
			BlockTokens: rapid.SampledFrom([]int{16, 1 << 16}).Draw(t, "size"), Price: time.Second, Age: time.Duration(small.Draw(t, "age")) * time.Second,
		}},
	}
}

func TestInvariantsOfLegsAndPeers(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		roles := rapid.StringMatching("[pdb]{1,4}").Draw(t, "roles")
		spec := fleet.Spec{MaxConcurrency: rapid.SampledFrom([]int{0, 5}).Draw(t, "max_concurrency"), KVCapacityBlocks: 2048}
		var both [2]*ledger
		for i, name := range []string{"a", "b"} {
			b := newBed(t, policy.FleetCost, 0, nil).cast(roles, spec)
			for replica := range b.replicas {
				b.teach(replica)
			}
			both[i], b.fresh = &ledger{bed: b.join(name), tickets: map[*router.Ticket]*router.Request{}}, uint64(i+2)<<32
		}
		on := func(act func(t *rapid.T, g, other *ledger)) func(*rapid.T) {
			return func(t *rapid.T) {
				i := rapid.IntRange(0, 1).Draw(t, "gateway")
				act(t, both[i], both[1-i])
				both[i].collect()
			}
		}
		leg := func(t *rapid.T, g *ledger) *router.Lease {
			if len(g.legs) == 0 {
				t.Skip()
			}
			return g.legs[rapid.IntRange(0, len(g.legs)-1).Draw(t, "leg")]
		}
		arrive := on(func(t *rapid.T, g, _ *ledger) {
			req := g.splittable(router.Split(rapid.IntRange(0, 2).Draw(t, "split")), 1,
				rapid.SampledFrom([]int{0, 6000}).Draw(t, "shared"), rapid.SampledFrom([]int{1, 300, 20_000}).Draw(t, "unique"))
			req.Stream = rapid.Bool().Draw(t, "stream")
			if l, ticket, _ := g.Route(g.now, req); l != nil {
				g.granted(l, req)
			} else if ticket != nil {
				g.tickets[ticket] = req
			}
		})
		t.Repeat(map[string]func(*rapid.T){
			"arrive": arrive, "arrive again": arrive,
			"first token": on(func(t *rapid.T, g, _ *ledger) { g.FirstToken(g.now, leg(t, g)) }),
			"end": on(func(t *rapid.T, g, _ *ledger) {
				g.end(leg(t, g), router.Outcome(rapid.IntRange(int(router.Succeeded), int(router.Failed)).Draw(t, "outcome")))
			}),
			"wait": on(func(t *rapid.T, g, other *ledger) {
				d := time.Duration(rapid.IntRange(0, 600).Draw(t, "ms")) * time.Millisecond
				g.pass(d)
				other.pass(d)
			}),
			"lose news": on(func(_ *rapid.T, g, _ *ledger) { g.Export(g.now) }),
			"hear nonsense": on(func(t *rapid.T, g, other *ledger) {
				g.Import(g.now, other.name, nonsense(t, g.replicas[0].Targets[0].Key))
			}),
			"tell": on(func(t *rapid.T, g, other *ledger) {
				g.tell(other.bed)
				for i, replica := range g.replicas {
					if c, want := other.view(i), g.count(replica.ID)+other.count(replica.ID); c.InFlight != want || c.Queued < 0 {
						t.Fatalf("%d in flight, but the router has %+v", want, c)
					}
				}
			}),
			"": func(t *rapid.T) {
				for _, g := range both {
					for _, r := range g.replicas {
						if n := g.count(r.ID); r.InFlight() != n || spec.MaxConcurrency > 0 && n > spec.MaxConcurrency {
							t.Fatalf("%d legs on %s, but the router has %d", n, r.ID, r.InFlight())
						}
					}
				}
			},
		})
		for _, g := range both {
			if g.pass(config.Default().Routing.Queue.MaxWait + time.Second); len(g.tickets) > 0 {
				t.Fatalf("%d requests wait for longer than the limit", len(g.tickets))
			}
			for len(g.legs) > 0 {
				g.end(g.legs[0], router.Cancelled)
			}
			for i, r := range g.replicas {
				c := g.view(i)
				if c.InFlight != 0 || c.Prefilling != 0 || c.Queued != 0 || c.Backlog != 0 || c.PinnedTokens != 0 || c.QueuedTokens != 0 {
					t.Fatalf("an idle replica has %+v", c)
				} else if v := g.Watch(g.now+time.Hour, r, fleet.Signs{}); v.Silence != fleet.Excused {
					t.Fatalf("an idle replica owes output: %+v", v)
				}
			}
		}
	})
}
