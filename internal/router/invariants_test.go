package router_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// history drives a router through arbitrary events, keeping its own account of what is in flight.
type history struct {
	*bed
	policy  string
	epsilon float64
	spec    fleet.Spec
	leases  []*router.Lease
	tickets []*router.Ticket
	streams map[any]bool // by lease or ticket, until a first token
	down    map[*fleet.Replica]bool
	// A replica that answers while its probes fail is the last resort.
	failing, vouched map[*fleet.Replica]bool
}

func (h *history) count(replica *fleet.Replica) (inFlight, pending int) {
	for _, l := range h.leases {
		if l.Replica == replica {
			inFlight++
			if h.streams[l] {
				pending++
			}
		}
	}
	return inFlight, pending
}

func (h *history) takesRequests(r *fleet.Replica) bool { return !h.down[r] && !r.Cordoned() }

func (h *history) granted(lease *router.Lease, stream bool) {
	h.leases, h.streams[lease] = append(h.leases, lease), stream
	inFlight, pending := h.count(lease.Replica)
	switch {
	case h.down[lease.Replica] && (!h.vouched[lease.Replica] || slices.ContainsFunc(h.replicas, h.takesRequests)):
		h.t.Fatalf("%s is down", lease.Replica.ID)
	case lease.Replica.Cordoned():
		h.t.Fatalf("%s is cordoned", lease.Replica.ID)
	case !slices.Contains(h.replicas, lease.Replica):
		h.t.Fatalf("%s does not serve the model", lease.Replica.ID)
	case h.spec.MaxConcurrency > 0 && inFlight > h.spec.MaxConcurrency, h.spec.MaxPending > 0 && pending > h.spec.MaxPending:
		h.t.Fatalf("%d in flight and %d pending overshoot %+v", inFlight, pending, h.spec)
	}
}

func (h *history) collect() {
	for _, ticket := range h.Ready() {
		i := slices.Index(h.tickets, ticket)
		if i < 0 || (ticket.Lease == nil) == (ticket.Err == nil) {
			h.t.Fatalf("a ticket at %d was answered with %v and %v", i, ticket.Lease, ticket.Err)
		}
		if h.tickets = slices.Delete(h.tickets, i, i+1); ticket.Lease != nil {
			h.granted(ticket.Lease, h.streams[ticket])
		}
	}
}

// pass lets time go by, ticking at every deadline.
func (h *history) pass(d time.Duration) {
	until := h.now + d
	for ticks := 0; ; ticks++ {
		deadline, ok := h.Deadline()
		if !ok || deadline > until {
			break
		}
		if ticks > 100_000 {
			h.t.Fatalf("the deadline is stuck at %v", deadline)
		}
		h.now = max(h.now, deadline)
		h.Tick(h.now)
		h.collect()
	}
	h.now = until
}

func (h *history) arrive(t *rapid.T) {
	req := h.request(rapid.Uint64Range(0, 2).Draw(t, "family"), rapid.SampledFrom([]int{0, 64, 6000}).Draw(t, "shared"),
		rapid.SampledFrom([]int{1, 300, 20_000}).Draw(t, "unique"))
	req.Session, req.Stream = rapid.Uint64Range(0, 3).Draw(t, "session"), rapid.IntRange(0, 3).Draw(t, "stream") > 0
	h.pass(0)
	e := h.Explain(h.now, req)
	if again := h.Explain(h.now, req); again.Winner != e.Winner || again.Steer != e.Steer || !slices.Equal(again.Targets, e.Targets) {
		t.Fatalf("explaining changed the explanation")
	}
	lease, ticket, err := h.Route(h.now, req)
	switch {
	case err != nil || e.Err != nil:
		if err != e.Err { //nolint:errorlint // the very same sentinel
			t.Fatalf("explained %v, got %v", e.Err, err)
		}
	case e.Waits != (ticket != nil):
		t.Fatalf("explained waiting %v, got ticket %v", e.Waits, ticket)
	case ticket != nil:
		h.tickets, h.streams[ticket] = append(h.tickets, ticket), req.Stream
	case lease.Replica != e.Winner:
		t.Fatalf("explained %s, routed to %s", e.Winner.ID, lease.Replica.ID)
	default:
		h.granted(lease, req.Stream)
		h.checkChoice(e, lease)
	}
}

func (h *history) checkChoice(e router.Explanation, lease *router.Lease) {
	var loads []int
	total, chosen := 1, 0
	for _, view := range e.Targets {
		if view.Offered {
			loads, total = append(loads, view.InFlight), total+view.InFlight
		}
		if view.Replica == lease.Replica {
			if chosen = view.InFlight; view.Guard != "" {
				h.t.Fatalf("the winner was set aside for %s", view.Guard)
			}
		}
	}
	slices.Sort(loads)
	limit := math.Ceil((1 + h.epsilon) * float64(total) / float64(len(loads)))
	if h.policy == policy.CostModel && float64(chosen+1) > limit ||
		h.policy == policy.LeastRequest && chosen != loads[0] ||
		h.policy == policy.P2C && len(loads) > 1 && chosen > loads[len(loads)-2] {
		h.t.Fatalf("%s chose %d in flight among %v", h.policy, chosen, loads)
	}
}

func (h *history) actions() map[string]func(*rapid.T) {
	pick := func(t *rapid.T, n int) int {
		if n == 0 {
			t.Skip()
		}
		return rapid.IntRange(0, n-1).Draw(t, "which")
	}
	return map[string]func(*rapid.T){
		"arrive":       h.arrive,
		"arrive again": h.arrive,
		"wait":         func(t *rapid.T) { h.pass(time.Duration(rapid.IntRange(0, 400).Draw(t, "ms")) * time.Millisecond) },
		"first token": func(t *rapid.T) {
			lease := h.leases[pick(t, len(h.leases))]
			h.streams[lease], h.vouched[lease.Replica] = false, h.failing[lease.Replica]
			h.FirstToken(h.now, lease)
		},
		"end": func(t *rapid.T) {
			i := pick(t, len(h.leases))
			lease := h.leases[i]
			h.leases = slices.Delete(h.leases, i, i+1)
			outcome := router.Outcome(rapid.IntRange(int(router.Succeeded), int(router.Unreachable)).Draw(t, "outcome"))
			h.down[lease.Replica] = h.down[lease.Replica] || outcome == router.Unreachable
			h.Done(h.now, lease, outcome)
			h.collect()
			h.Done(h.now, lease, router.Unreachable) // must do nothing
		},
		"give up": func(t *rapid.T) {
			i := pick(t, len(h.tickets))
			ticket := h.tickets[i]
			h.tickets = slices.Delete(h.tickets, i, i+1)
			h.Cancel(h.now, ticket)
		},
		"probe": func(t *rapid.T) {
			replica := h.replicas[pick(t, len(h.replicas))]
			result := rapid.SampledFrom([]fleet.Probe{fleet.Passed, fleet.Passed, fleet.Failed, fleet.Closed}).Draw(t, "result")
			if h.failing[replica] = result == fleet.Failed; result != fleet.Failed {
				h.vouched[replica] = false
			}
			h.down[replica] = !h.Probed(h.now, replica, result)
		},
		"cordon": func(t *rapid.T) {
			h.Cordon(h.now, h.replicas[pick(t, len(h.replicas))], rapid.IntRange(0, 2).Draw(t, "off") == 0)
		},
		"watch": func(t *rapid.T) { h.Watch(h.now, h.replicas[pick(t, len(h.replicas))], fleet.Signs{}) },
		"replace a replica": func(t *rapid.T) {
			i := pick(t, len(h.replicas))
			old, spec := h.replicas[i], h.spec
			spec.ID = old.ID + "+"
			h.replicas = slices.Clone(h.replicas)
			h.replicas[i] = h.AddReplica(spec)
			h.SetMembers(h.pool, h.replicas)
			h.Probed(h.now, h.replicas[i], fleet.Passed)
			h.collect()
			if inFlight, _ := h.count(old); h.RemoveReplica(h.now, old) != (inFlight == 0) {
				t.Fatalf("removal of a replica with %d in flight", inFlight)
			} else if inFlight == 0 && h.Probed(h.now, old, fleet.Passed) {
				t.Fatalf("a late report revived a replica")
			}
		},
		"report": func(t *rapid.T) {
			h.Reported(h.now, h.replicas[pick(t, len(h.replicas))].Targets[0], fleet.Load{
				KVUsage: rapid.SampledFrom([]float64{0, 0.95}).Draw(t, "usage"), BlockSize: 16, CapacityTokens: 32768,
				PrefixQueries: rapid.SampledFrom([]float64{1, 1, 1, 0}).Draw(t, "queries"),
			})
		},
		"": func(t *rapid.T) {
			h.collect()
			for _, view := range h.Explain(h.now, h.request(0, 0, 1)).Targets {
				if inFlight, _ := h.count(view.Replica); view.InFlight != inFlight || view.Queued < 0 || view.Backlog < 0 {
					t.Fatalf("%d in flight, but the router has %+v", inFlight, view.Candidate)
				}
			}
		},
	}
}

func TestRoutingInvariants(t *testing.T) {
	for _, name := range policy.AllNames() {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			h := &history{policy: name, streams: map[any]bool{}, down: map[*fleet.Replica]bool{}}
			h.failing, h.vouched = map[*fleet.Replica]bool{}, map[*fleet.Replica]bool{}
			h.epsilon = rapid.SampledFrom([]float64{0, 0.25, 1}).Draw(t, "epsilon")
			h.spec.MaxConcurrency = rapid.SampledFrom([]int{0, 0, 5}).Draw(t, "max_concurrency")
			h.spec.MaxPending = rapid.SampledFrom([]int{0, 0, 4}).Draw(t, "max_pending")
			h.bed = newBed(t, name, rapid.IntRange(1, 4).Draw(t, "replicas"), func(c *config.Config, spec *fleet.Spec) {
				c.Routing.Epsilon, c.Routing.SessionAffinity, c.Routing.HotPrefix.Window = h.epsilon, true, time.Second
				c.Routing.Queue.MaxLength, *spec = 6, h.spec
			})
			h.Probed(0, h.AddReplica(fleet.Spec{ID: "serves another model"}), fleet.Passed)
			if name == policy.FleetCost {
				for i := range h.replicas {
					h.teach(i)
				}
			}
			t.Repeat(h.actions())

			if h.pass(config.Default().Routing.Queue.MaxWait + time.Second); len(h.tickets) > 0 {
				t.Fatalf("%d requests wait for longer than the limit", len(h.tickets))
			}
			for _, lease := range h.leases {
				h.Done(h.now, lease, router.Cancelled)
			}
			for _, view := range h.Explain(h.now, h.request(0, 0, 1)).Targets {
				c := view.Candidate
				if c.InFlight != 0 || c.Prefilling != 0 || c.Queued != 0 || c.Backlog != 0 || c.PinnedTokens != 0 || c.QueuedTokens != 0 {
					t.Fatalf("an idle replica has %+v", c)
				}
			}
		}))
	}
}
