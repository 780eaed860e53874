package router_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// under returns a stream of unique tokens with those terms.
func (b *bed) under(terms router.Terms, tokens int) *router.Request {
	req := b.request(0, 0, tokens)
	req.Terms = terms
	return req
}

// crowdedBed has one replica with about three seconds of prefill: one sent, and two in ten waiters.
func crowdedBed(t failer, terms router.Terms, adjust func(*config.Config, *fleet.Spec)) (b *bed, sent *router.Lease, waiting []*router.Ticket) {
	b = newBed(t, policy.FleetCost, 1, adjust)
	b.teach(0)
	sent = b.lease(b.under(terms, 9000))
	for range 10 {
		b.now += time.Microsecond
		waiting = append(waiting, b.ticket(b.under(terms, 1900)))
	}
	return b, sent, waiting
}

func TestWhoIsRefusedByACrowdedReplica(t *testing.T) {
	const tight, loose = 2 * time.Second, 6 * time.Second
	for name, c := range map[string]struct {
		terms  router.Terms
		change func(*bed, *router.Request)
		shed   bool
	}{
		"no objective":             {},
		"a loose one":              {terms: router.Terms{Objective: loose}},
		"a tight one":              {terms: router.Terms{Objective: tight}, shed: true},
		"a loose one, half spent":  {terms: router.Terms{Objective: loose, Elapsed: 4 * time.Second}, shed: true},
		"a tenant that would pass": {terms: router.Terms{Objective: tight, Tenant: 2}},
		"not streamed":             {router.Terms{Objective: tight}, func(_ *bed, r *router.Request) { r.Stream = false }, true},
		"bound to the replica":     {router.Terms{Objective: tight}, func(b *bed, r *router.Request) { r.Only = b.replicas[0] }, true},
		"trivial":                  {router.Terms{Objective: 1}, func(_ *bed, r *router.Request) { r.Trivial = true }, false},
	} {
		b, _, _ := crowdedBed(t, router.Terms{Tenant: 1}, nil)
		req := b.under(c.terms, 100)
		if req.Terms.Tenant = max(req.Terms.Tenant, 1); c.change != nil {
			c.change(b, req)
		}
		explained := b.Explain(b.now, req).Err
		_, _, err := b.Route(b.now, req)
		if errors.Is(err, router.ErrObjective) != c.shed || errors.Is(explained, router.ErrObjective) != c.shed || (err != nil) != c.shed {
			t.Errorf("%s: got %v, explained %v", name, err, explained)
		}
		if shed, ok := errors.AsType[*router.Shed](err); ok && (shed.RetryAfter < tight || shed.RetryAfter > loose) {
			t.Errorf("%s: retry after %v, with 3 s of work ahead", name, shed.RetryAfter)
		}
	}
}

func TestNothingIsRefusedWithoutEvidenceOfOverload(t *testing.T) {
	terms := router.Terms{Objective: time.Millisecond}
	b := newBed(t, policy.FleetCost, 1, nil)
	for range 500 {
		b.lease(b.under(terms, 8000)) // minutes of work at the default speed
	}

	b = newBed(t, policy.FleetCost, 1, nil)
	b.teach(0)
	terms.Elapsed = time.Minute
	b.lease(b.under(terms, 9000))
	b.ticket(b.under(terms, 9000))
}

func TestAWaiterThatCanNoLongerMakeItIsRefused(t *testing.T) {
	b, sent, _ := crowdedBed(t, router.Terms{Tenant: 1}, nil)
	ticket := b.ticket(b.under(router.Terms{Tenant: 1, Objective: 6 * time.Second}, 100))
	b.now += 6 * time.Second // the replica stalls
	b.finish(sent)
	if b.Tick(b.now); !errors.Is(ticket.Err, router.ErrObjective) {
		t.Errorf("a late waiter got %v and %v", ticket.Lease, ticket.Err)
	}
}

func TestTheTenantThatHasHadLeastGoesFirst(t *testing.T) {
	b, _, _ := crowdedBed(t, router.Terms{Tenant: 1}, nil)
	req := b.under(router.Terms{Tenant: 2}, 8000)
	if view := b.Explain(b.now, req).Targets[0]; view.Waiting != 0 {
		t.Errorf("it is steered by %d waiters that it would pass", view.Waiting)
	}
	if late := b.ticket(req); b.next()[0] != late {
		t.Error("it waited behind another tenant's backlog")
	}
}

func TestAFullQueueMakesRoomAtTheCostOfItsLargestHolder(t *testing.T) {
	for name, c := range map[string]struct {
		terms  router.Terms
		places int // of 10
	}{
		"an equal":        {router.Terms{Tenant: 2}, 5},
		"four times that": {router.Terms{Tenant: 2, Weight: 4}, 8},
		"a lower class":   {router.Terms{Tenant: 2, Priority: router.Low}, 1},
		"a higher class":  {router.Terms{Tenant: 2, Priority: router.High, Weight: 100}, 9},
		"the holder":      {router.Terms{Tenant: 1}, 0},
	} {
		b, _, waiting := crowdedBed(t, router.Terms{Tenant: 1}, func(c *config.Config, _ *fleet.Spec) { c.Routing.Queue.MaxLength = 10 })
		places := 0
		for range 20 {
			if _, ticket, err := b.Route(b.now, b.under(c.terms, 100)); ticket != nil {
				places++
			} else if !errors.Is(err, router.ErrQueueFull) {
				t.Fatalf("%s: %v", name, err)
			}
		}
		displaced := slices.Clone(b.Ready())
		slices.Reverse(displaced)
		if places != c.places || !slices.Equal(displaced, waiting[10-places:]) {
			t.Errorf("%s took %d places, not %d, and displaced %d, which should be the newest", name, places, c.places, len(displaced))
		}
	}
}

func TestTheLongestWaitSendsNoBacklogAtAnotherTenantsCost(t *testing.T) {
	for _, shared := range []bool{false, true} {
		b, _, waiting := crowdedBed(t, router.Terms{}, nil)
		if shared {
			b.Cancel(b.now, b.ticket(b.under(router.Terms{Tenant: 2}, 100)))
		}
		for b.next() != nil {
			continue
		}
		if last := waiting[9]; errors.Is(last.Err, router.ErrQueueWait) != shared || (last.Lease == nil) != shared {
			t.Errorf("with another tenant %v: %v", shared, last.Err)
		}
	}
}

// Whatever the terms, every request is answered once and in time, the queue keeps its bound, and Explain is right.
func TestAdmissionInvariants(t *testing.T) {
	t.Parallel()
	seen := map[error]int{}
	rapid.Check(t, func(t *rapid.T) {
		const bound = 12
		b := newBed(t, policy.FleetCost, rapid.IntRange(1, 3).Draw(t, "replicas"), func(c *config.Config, _ *fleet.Spec) {
			c.Routing.Queue = config.Queue{MaxLength: bound, MaxWait: 3 * time.Second}
		})
		for i := range b.replicas {
			b.teach(i)
		}
		var leases []*router.Lease
		var tickets []*router.Ticket
		asked := map[*router.Ticket]router.Terms{}
		answered := func(terms router.Terms, lease *router.Lease, err error) {
			switch {
			case (lease == nil) == (err == nil):
				t.Fatalf("answered with %v and %v", lease, err)
			case lease != nil:
				leases = append(leases, lease)
			case errors.Is(err, router.ErrObjective) && terms.Objective > 0:
				seen[router.ErrObjective]++
			case errors.Is(err, router.ErrQueueFull):
				seen[err]++
			default:
				t.Fatalf("%+v was refused: %v", terms, err)
			}
		}
		collect := func() {
			for _, ticket := range b.Ready() {
				i := slices.Index(tickets, ticket)
				if i < 0 {
					t.Fatalf("a ticket was answered twice")
				}
				tickets = slices.Delete(tickets, i, i+1)
				answered(asked[ticket], ticket.Lease, ticket.Err)
			}
		}
		pass := func(d time.Duration) {
			until := b.now + d
			for ticks := 0; ; ticks++ {
				deadline, ok := b.Deadline()
				if !ok || deadline > until {
					break
				} else if ticks > 10_000 {
					t.Fatalf("the deadline is stuck at %v", deadline)
				}
				b.now = max(b.now, deadline)
				b.Tick(b.now)
				collect()
			}
			b.now = until
		}
		t.Repeat(map[string]func(*rapid.T){
			"burst": func(t *rapid.T) {
				tenant := rapid.Uint64Range(0, 3).Draw(t, "tenant")
				terms := router.Terms{
					Tenant: tenant, Priority: router.Priority(tenant%3) - 1, Weight: rapid.IntRange(0, 3).Draw(t, "weight"),
					Objective: rapid.SampledFrom([]time.Duration{0, 0, time.Second, 1<<63 - 1}).Draw(t, "objective"),
					TPOT:      rapid.SampledFrom([]time.Duration{0, 50 * time.Millisecond}).Draw(t, "tpot"),
				}
				tokens := rapid.SampledFrom([]int{20, 1500}).Draw(t, "tokens")
				for range rapid.IntRange(1, 12).Draw(t, "requests") {
					pass(0)
					req := b.under(terms, tokens)
					e := b.Explain(b.now, req)
					lease, ticket, err := b.Route(b.now, req)
					if (e.Err == nil) != (err == nil) || (err == nil && e.Waits != (ticket != nil)) || (lease != nil && lease.Replica != e.Winner) {
						t.Fatalf("explained %v and waiting %v, got %v and %v", e.Err, e.Waits, err, ticket)
					}
					if ticket != nil {
						tickets, asked[ticket] = append(tickets, ticket), terms
					} else if answered(terms, lease, err); errors.Is(err, router.ErrQueueFull) && len(tickets) < bound {
						t.Fatalf("the queue is full with %d", len(tickets))
					}
					collect()
				}
			},
			"wait": func(t *rapid.T) { pass(time.Duration(rapid.IntRange(0, 1000).Draw(t, "ms")) * time.Millisecond) },
			"first tokens": func(t *rapid.T) {
				for _, lease := range leases[:rapid.IntRange(0, len(leases)).Draw(t, "oldest")] {
					b.FirstToken(b.now, lease)
				}
			},
			"answers": func(t *rapid.T) {
				for range rapid.IntRange(0, len(leases)).Draw(t, "oldest") {
					b.Router.Done(b.now, leases[0], router.Succeeded, fleet.Usage{OutputTokens: 10})
					leases = leases[1:]
				}
			},
			"give up": func(t *rapid.T) {
				if i := rapid.IntRange(0, bound).Draw(t, "which"); i < len(tickets) {
					b.Cancel(b.now, tickets[i])
					tickets = slices.Delete(tickets, i, i+1)
				}
			},
			"": func(t *rapid.T) {
				collect()
				waiting := 0
				for _, replica := range b.replicas {
					waiting += b.Status(b.now, replica).Waiting
				}
				if waiting != len(tickets) || waiting > bound {
					t.Fatalf("%d tickets, %d waiters", len(tickets), waiting)
				}
			},
		})
		if pass(4 * time.Second); len(tickets) > 0 {
			t.Fatalf("%d requests wait for longer than the limit", len(tickets))
		}
	})
	if len(seen) != 3 {
		t.Errorf("the histories missed a kind of refusal: %v", seen)
	}
}
