package router_test

import (
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// turn is a conversation's prompt: a system prompt of 20,000 tokens that all share, and tokens of its own.
func (b *bed) turn(conversation uint64, own int) *router.Request {
	req := b.request(1000+conversation, 20_000+own, 0)
	copy(req.Prompt.Blocks, b.request(1, 20_000, 0).Prompt.Blocks)
	return req
}

func TestASharedPrefixSpreadsAndItsConversationsStay(t *testing.T) {
	for _, replicas := range []int{2, 4, 64} {
		b := newBed(t, policy.FleetCost, replicas, nil)
		homes, count := map[uint64]*fleet.Replica{}, map[*fleet.Replica]int{}
		for c := range uint64(200) {
			lease := b.lease(b.turn(c, 320))
			b.finish(lease)
			homes[c] = lease.Replica
			count[lease.Replica]++
		}
		for replica, n := range count {
			if n > 32+2*200/replicas || len(count) < replicas*3/4 {
				t.Errorf("%d replicas: %d have conversations, and %s has %d", replicas, len(count), replica.ID, n)
			}
		}
		for c := range uint64(200) {
			lease := b.lease(b.turn(c, 640))
			if b.finish(lease); lease.Replica != homes[c] {
				t.Fatalf("%d replicas: conversation %d moved", replicas, c)
			}
		}
		clear(count)
		for c := range uint64(256) {
			count[b.lease(b.turn(200+c, 320)).Replica]++
		}
		for replica, n := range count {
			if 2*n > 3*256/replicas {
				t.Errorf("%d replicas: %s got %d of a burst of 256", replicas, replica.ID, n)
			}
		}
	}
}

func TestAPrefixSpreadsEarlyIfItsConversationsWouldOverflowACache(t *testing.T) {
	b := newBed(t, policy.FleetCost, 4, func(_ *config.Config, spec *fleet.Spec) { spec.KVCapacityBlocks = 4096 })
	used := map[*fleet.Replica]bool{}
	for c := range uint64(12) {
		lease := b.lease(b.turn(c, 8000))
		b.finish(lease)
		used[lease.Replica] = true
	}
	if len(used) < 3 {
		t.Errorf("%d replicas hold 12 large conversations", len(used))
	}
}

func TestAPrefixWithLittleTrafficAndALoneConversationStayPut(t *testing.T) {
	b := newBed(t, policy.FleetCost, 3, nil)
	for i := range uint64(2000) {
		b.finish(b.lease(b.request(kv.Mix(i)%16, 4000, 32)))
	}
	for turn := range 200 {
		b.finish(b.lease(b.request(99, 1000+100*turn, 20)))
	}
	for _, family := range []uint64{0, 5, 10, 15, 99} {
		holders := 0
		for _, tokens := range b.cached(b.request(family, 1000, 32)) {
			holders += min(tokens, 1)
		}
		if holders != 1 {
			t.Errorf("prefix %d is on %d replicas", family, holders)
		}
	}
}

func TestPaceIsLearnedAndStarvesNobody(t *testing.T) {
	b := newBed(t, policy.FleetCost, 4, nil)
	for replica, pace := range []float64{0.1, 0.11, 0.3} { // the fourth is never measured
		for i := range 30 {
			req := b.request(0, 0, 500+200*i)
			price := b.Explain(b.now, req).Targets[replica].Prefill
			lease := b.on(replica, req)
			b.now += 40*time.Millisecond + time.Duration(pace*float64(price))
			b.finish(lease)
		}
		if got := b.Explain(b.now, b.request(0, 0, 1)).Targets[replica].Pace; got < 0.99*pace || got > 1.01*pace {
			t.Errorf("a pace of %g behind a fixed delay was learned as %g", pace, got)
		}
	}
	served := func(inFlight int) (count [4]int) {
		var leases []*router.Lease
		for range 400 {
			req := b.request(0, 0, 2000)
			req.Stream = false
			if leases = append(leases, b.lease(req)); len(leases) >= inFlight {
				for _, lease := range leases {
					count[lease.Replica.Targets[0].Cache.Slot()]++
					b.finish(lease)
				}
				leases = nil
			}
		}
		return count
	}
	if count := served(20); count[2] >= count[3] || count[0] < count[3] {
		t.Errorf("the slow replica should get least, and the unmeasured one a share: %v", count)
	}
	if b.now += 2 * time.Minute; served(1)[2] < 70 {
		t.Error("a replica that once looked slow is not tried again")
	}
}
