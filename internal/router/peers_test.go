package router_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// pair is two gateways in front of the same replicas.
func pair(t failer, replicas int, adjust func(*config.Config, *fleet.Spec)) (a, b *bed) {
	a, b = newBed(t, policy.FleetCost, replicas, adjust).join("a"), newBed(t, policy.FleetCost, replicas, adjust).join("b")
	b.fresh = 1 << 40
	return a, b
}

func (b *bed) view(replica int) policy.Candidate {
	return b.Explain(b.now, b.request(0, 0, 1)).Targets[replica].Candidate
}

func TestAPeersLoadExpiresAndItsPlacementsStay(t *testing.T) {
	a, b := pair(t, 3, nil)
	a.on(1, a.request(7, 1600, 0))
	a.tell(b)
	if c := b.view(1); c.InFlight != 1 || c.Prefilling != 1 || c.Queued != a.view(1).Queued || c.PinnedTokens != 1600 {
		t.Errorf("just told: %+v", c)
	}
	if own, told := a.Status(0, a.replicas[1]), b.Status(0, b.replicas[1]); own.Backlog == 0 || told.Backlog != 0 || told.InFlight != 0 {
		t.Errorf("statuses must add up over gateways: %+v and %+v", own, told)
	}
	if b.now += router.PeerTTL / 2; b.view(1).InFlight != 1 || b.view(1).Prefilling != 0 || b.Peers(b.now) != 1 {
		t.Errorf("a little later: %+v", b.view(1))
	}
	if b.now += router.PeerTTL / 2; b.view(1).InFlight != 0 || b.view(1).PinnedTokens != 0 || b.Peers(b.now) != 0 {
		t.Errorf("much later: %+v", b.view(1))
	}
	if got := b.cached(b.request(7, 1600, 9)); !slices.Equal(got, []int{0, 1600, 0}) {
		t.Errorf("cached %v", got)
	}
}

func TestPeersLearnWhichRequestsEndedOrWereRefused(t *testing.T) {
	a, b := pair(t, 1, nil)
	a.lease(a.request(1, 160, 0))
	second := a.lease(a.request(2, 1600, 0))
	a.Done(0, a.lease(a.request(3, 320, 0)), router.Refused)
	a.tell(b)
	a.finish(second)
	if a.tell(b); b.view(0).PinnedTokens != 160 || b.cached(b.request(2, 1600, 1))[0] != 1600 || b.cached(b.request(3, 320, 1))[0] != 0 {
		t.Errorf("%+v", b.view(0))
	}
}

func TestAPeersRequestsAreCountedOnce(t *testing.T) {
	a, b := pair(t, 1, nil)
	for range 6 {
		a.lease(a.request(0, 0, 9))
	}
	b.Reported(0, b.replicas[0].Targets[0], fleet.Load{Running: 8})
	check := func(when string, inFlight, outside int) {
		if c := b.view(0); c.InFlight != inFlight || c.Outside != outside {
			t.Errorf("%s: %d in flight and %d outside", when, c.InFlight, c.Outside)
		}
	}
	check("before its news", 0, 8)
	a.tell(b)
	check("after its news", 6, 2)
	b.Reported(0, b.replicas[0].Targets[0], fleet.Load{Running: 8})
	check("after another report", 6, 2)
	b.Forget(0, "a")
	check("after it left", 0, 8)
}

func TestCapsHoldAcrossGateways(t *testing.T) {
	a, b := pair(t, 1, func(_ *config.Config, spec *fleet.Spec) { spec.MaxConcurrency = 2 })
	a.lease(a.request(0, 0, 9))
	a.tell(b)
	b.lease(b.request(0, 0, 9))
	if _, _, err := b.Route(0, b.request(0, 0, 9)); !errors.Is(err, router.ErrFleetFull) {
		t.Error(err)
	}
}

func TestRecalledPlacementsAddNoLoad(t *testing.T) {
	a, b := pair(t, 2, nil)
	a.on(1, a.request(7, 1600, 0))
	news, _ := a.Export(0)
	if b.Recall(0, news.Placements); b.view(1).PinnedTokens != 0 || b.view(1).Queued != 0 || b.cached(b.request(7, 1600, 9))[1] != 1600 {
		t.Errorf("%+v", b.view(1))
	}
}

func TestGatewaysDoNotAllFillOneIdleReplica(t *testing.T) {
	var beds []*bed
	for i := range 3 {
		beds = append(beds, newBed(t, policy.FleetCost, 4, nil).join(fmt.Sprint(i)))
	}
	load := map[string]int{}
	for _, b := range beds {
		b.tell(slices.DeleteFunc(slices.Clone(beds), func(other *bed) bool { return other == b })...)
	}
	for _, b := range beds {
		for i, running := range []int{0, 8, 8, 8} {
			b.Reported(0, b.replicas[i].Targets[0], fleet.Load{Running: running})
		}
		for range 8 {
			load[b.lease(b.request(0, 0, 900)).Replica.ID]++
		}
	}
	if load["r0"] < 6 || load["r0"] > 9 {
		t.Errorf("%v", load)
	}
}

func TestWhatIsSharedIsBounded(t *testing.T) {
	a, b := pair(t, 1, nil)
	for range 20 {
		a.finish(a.lease(a.request(1, 16*(router.MaxPlacementBlocks+1), 0)))
	}
	if news, dropped := a.Export(0); len(news.Placements) != 16 || dropped != 4 || b.Import(0, "a", news) != 0 {
		t.Errorf("%d placements, and %d dropped", len(news.Placements), dropped)
	}
	key := b.replicas[0].Targets[0].Key
	if ignored := b.Import(0, "a", router.News{
		Loads:      []router.PeerLoad{{Target: key + 1}, {Target: key, InFlight: -1}, {Target: key, Waiting: 1 << 40}},
		Placements: []router.Placement{{Target: key + 1}, {Target: key, Blocks: []uint64{1}}, {Target: key, Age: -time.Second}},
	}); ignored != 6 {
		t.Errorf("%d of 6 were ignored", ignored)
	}
	for i := range 2 * router.MaxPeers {
		b.Import(0, fmt.Sprint(i), router.News{})
	}
	if n := b.Peers(0); n != router.MaxPeers {
		t.Errorf("%d peers", n)
	}
}
