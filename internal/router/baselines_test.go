package router_test

import (
	"slices"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func TestIdleReplicasShareColdTrafficEvenly(t *testing.T) {
	for _, name := range policy.Names() {
		b := newBed(t, name, 4, nil)
		served := map[string]int{}
		for range 2000 {
			shared := 0
			if name == policy.FleetCost {
				shared = 32 // what a chat template puts before every prompt
			}
			lease := b.lease(b.request(1, shared, 2000))
			b.Done(b.now, lease, router.Succeeded)
			served[lease.Replica.ID]++
		}
		for _, replica := range b.replicas {
			if n := served[replica.ID]; n < 420 || n > 580 {
				t.Errorf("%s: %v", name, served)
			}
		}
	}
}

func TestASeedReplaysItsChoices(t *testing.T) {
	choices := func(seed uint64) (ids []string) {
		b := newBed(t, policy.P2C, 8, func(c *config.Config, _ *fleet.Spec) { c.Routing.Seed = seed })
		for range 50 {
			ids = append(ids, b.lease(b.request(0, 0, 9)).Replica.ID)
		}
		return ids
	}
	if first := choices(5); !slices.Equal(first, choices(5)) || slices.Equal(first, choices(6)) {
		t.Error("choices do not follow the seed")
	}
}

func TestRoundRobinSkipsAReplicaThatIsDown(t *testing.T) {
	b := newBed(t, policy.RoundRobin, 3, nil)
	order := ""
	for i := range 6 {
		if i == 2 {
			b.Probed(0, b.replicas[0], fleet.Closed)
		}
		order += b.lease(b.request(0, 0, 9)).Replica.ID
	}
	if order != "r0r1r2r1r2r1" {
		t.Error(order)
	}
}

func TestPrefixHashMovesOnlyTheKeysOfAReplicaThatLeaves(t *testing.T) {
	b := newBed(t, policy.PrefixHash, 5, nil)
	var before []*fleet.Replica
	for family := range uint64(100) {
		before = append(before, b.lease(b.request(family, 64, 500)).Replica)
	}
	b.Probed(0, b.replicas[2], fleet.Closed)
	for family, old := range before {
		if moved := b.lease(b.request(uint64(family), 64, 500)).Replica != old; moved != (old == b.replicas[2]) {
			t.Errorf("family %d of %s moved: %v", family, old.ID, moved)
		}
	}
	if e := b.Explain(0, b.request(0, 0, 15)); e.Steer != policy.NoPrefix {
		t.Errorf("a prompt without a full block was steered by %q", e.Steer)
	}
}
