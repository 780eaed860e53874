package router_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func (b *bed) ticket(req *router.Request) *router.Ticket {
	b.t.Helper()
	_, ticket, err := b.Route(b.now, req)
	if ticket == nil {
		b.t.Fatalf("the request does not wait: %v", err)
	}
	return ticket
}

// next ticks until some ticket is answered, and returns all that are.
func (b *bed) next() []*router.Ticket {
	for {
		if ready := b.Ready(); len(ready) > 0 {
			return slices.Clone(ready)
		}
		deadline, ok := b.Deadline()
		if !ok {
			return nil
		}
		b.now = max(b.now, deadline)
		b.Tick(b.now)
	}
}

// shutBed has one replica that has been seen to queue, with about a second of prefill on it.
func shutBed(t failer, adjust func(*config.Config, *fleet.Spec)) (*bed, *router.Lease) {
	b := newBed(t, policy.FleetCost, 1, adjust)
	b.teach(0)
	return b, b.lease(b.request(0, 0, 9000))
}

func TestNothingWaitsWithoutEvidence(t *testing.T) {
	b := newBed(t, policy.FleetCost, 1, nil)
	for range 500 {
		b.lease(b.request(0, 0, 8000)) // far past the default speed and the default capacity
	}

	b = newBed(t, policy.FleetCost, 1, nil)
	b.teach(0)
	for range 500 {
		req := b.request(0, 0, 8000)
		req.Stream = false
		b.lease(req)
	}
}

// However long its first tokens take, an engine on which work ahead delays nothing is never shut.
func TestAnEngineThatDoesNotQueueIsNeverShut(t *testing.T) {
	for name, ttft := range map[string]func(tokens int) time.Duration{
		"far away":            func(int) time.Duration { return 400 * time.Millisecond },
		"all prompts at once": func(tokens int) time.Duration { return time.Duration(tokens) * 100 * time.Microsecond },
	} {
		b := newBed(t, policy.FleetCost, 1, nil)
		due := map[time.Duration][]*router.Lease{}
		for step := range 5000 {
			b.now += 10 * time.Millisecond
			for _, lease := range due[b.now] {
				b.finish(lease)
			}
			if tokens := 100 * (1 + step*37%80); step%(1+step/500%4) == 0 {
				lease, _, _ := b.Route(b.now, b.request(0, 0, tokens))
				if lease == nil {
					t.Fatalf("%s: request %d waits", name, step)
				}
				due[b.now+ttft(tokens)] = append(due[b.now+ttft(tokens)], lease)
			}
		}
	}
}

func TestATargetOpensBeforeItRunsDry(t *testing.T) {
	b, _ := shutBed(t, nil)
	start, ticket := b.now, b.ticket(b.request(0, 0, 100))
	price := b.Explain(b.now, b.request(0, 0, 9000)).Targets[0].Prefill
	if ready := b.next(); !slices.Equal(ready, []*router.Ticket{ticket}) || ticket.Lease == nil {
		t.Fatal(ready)
	}
	if left := price - (b.now - start); left < 50*time.Millisecond || left > 200*time.Millisecond {
		t.Errorf("released with %v of prefill left", left)
	}
}

func TestCheapRequestsPassDearOnesForABoundedTime(t *testing.T) {
	for arrivesAfter, cheapFirst := range map[time.Duration]bool{time.Second: true, 30 * time.Second: false} {
		b, first := shutBed(t, nil)
		blocker := b.ticket(b.request(0, 0, 1500))
		b.next() // now two streams show no first token, so time alone opens nothing
		dear := b.ticket(b.request(0, 0, 2000))
		b.now += arrivesAfter
		cheap := b.ticket(b.request(0, 0, 10))
		b.finish(first)
		b.finish(blocker.Lease)
		if order := b.next(); order[0] != map[bool]*router.Ticket{true: cheap, false: dear}[cheapFirst] {
			t.Errorf("a cheap request that comes %v later goes first: %v", arrivesAfter, !cheapFirst)
		}
	}
}

func TestARequestWaitsForItsCacheUntilThatReplicaGoes(t *testing.T) {
	b := newBed(t, policy.FleetCost, 2, nil)
	b.teach(0)
	b.finish(b.on(0, b.request(1, 8000, 10)))
	b.on(0, b.request(0, 0, 9000))
	ticket := b.ticket(b.request(1, 8000, 10))
	b.Probed(b.now, b.replicas[0], fleet.Closed)
	if len(b.Ready()) != 1 || ticket.Lease.Replica != b.replicas[1] {
		t.Errorf("%+v", ticket)
	}
}

func TestTheQueueIsBoundedInLengthAndTime(t *testing.T) {
	b, _ := shutBed(t, func(c *config.Config, _ *fleet.Spec) {
		c.Routing.Queue = config.Queue{MaxLength: 2, MaxWait: 300 * time.Millisecond}
	})
	start := b.now
	b.ticket(b.request(0, 0, 100))
	b.Cancel(b.now, b.ticket(b.request(0, 0, 100)))
	b.ticket(b.request(0, 0, 100))
	if _, _, err := b.Route(b.now, b.request(0, 0, 100)); !errors.Is(err, router.ErrQueueFull) {
		t.Errorf("a third waiter: %v", err)
	}
	ready := b.next()
	if len(ready) != 2 || b.now-start != 300*time.Millisecond {
		t.Fatalf("%d released after %v", len(ready), b.now-start)
	}
	if b.Cancel(b.now, ready[0]); b.Explain(b.now, b.request(0, 0, 1)).Targets[0].InFlight != 2 {
		t.Error("cancelling a ticket that was just granted did not free its lease")
	}

	b, _ = shutBed(t, func(c *config.Config, _ *fleet.Spec) { c.Routing.Queue.MaxLength = 0 })
	b.lease(b.request(0, 0, 100))
}

func TestAPromptWaitsForKVMemoryOnlyOnTheEnginesWord(t *testing.T) {
	b := newBed(t, policy.FleetCost, 1, nil)
	b.teach(0)
	report := func(usage float64) {
		b.Reported(b.now, b.replicas[0].Targets[0], fleet.Load{KVUsage: usage, BlockSize: 16, CapacityTokens: 10_000})
	}
	running := b.lease(b.request(1, 8000, 0))
	b.FirstToken(b.now, running)
	waits := func(req *router.Request) bool { return b.Explain(b.now, req).Waits }
	estimated := b.request(0, 0, 2000)
	estimated.Prompt.Exact = false
	if report(0.8); !waits(b.request(0, 0, 2000)) || waits(b.request(0, 0, 1000)) || waits(b.request(1, 8000, 1000)) ||
		waits(estimated) || waits(b.request(0, 0, 20_000)) {
		t.Error("only a prompt that is known not to fit now, and to fit later, should wait")
	}
	if report(0.3); waits(b.request(0, 0, 2000)) {
		t.Error("the engine says that it has room")
	}
	report(0.8)
	ticket := b.ticket(b.request(0, 0, 2000))
	if b.finish(running); ticket.Lease == nil {
		t.Error("a completion did not release the waiter")
	}
}
