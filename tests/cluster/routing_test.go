//go:build outside

package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestThreeGatewaysHitAsOftenAsOne(t *testing.T) {
	t.Parallel()
	hits := map[string]float64{}
	run := func(name string, prepare func(*testing.T, *splitter) (events map[int]func())) {
		t.Run(name, func(t *testing.T) {
			s := &splitter{fleet: newFleet(t, 6, quick)}
			s.converse(prepare(t, s))
			hits[name] = s.hitPercent()
		})
	}
	run("one", func(_ *testing.T, s *splitter) map[int]func() {
		s.gateways = s.startMany(1, "")
		return nil
	})
	run("apart", func(_ *testing.T, s *splitter) map[int]func() {
		s.gateways = s.startMany(3, "")
		return nil
	})
	run("sharing", func(t *testing.T, s *splitter) map[int]func() {
		s.gateways = s.startCluster(3, startStore(t).config())
		return nil
	})
	run("sharing, on tokens", func(t *testing.T, s *splitter) map[int]func() {
		s.gateways = s.startCluster(3, startStore(t).config()+"tokenizer: {default: 'builtin:sim'}\n")
		return nil
	})
	run("replaced one by one", func(t *testing.T, s *splitter) map[int]func() {
		config := startStore(t).config()
		s.gateways = s.startCluster(3, config)
		replace := func(i int) func() { return func() { s.swap(i, s.start(config)) } }
		return map[int]func(){1: replace(0), 3: replace(1), 5: replace(2), 6: func() { awaitTogether(s.gateways) }}
	})
	for name, hit := range hits {
		t.Logf("%-20s %.1f%% of prompt tokens were cached", name, hit)
		if lost := hits["one"] - hit; name == "apart" && lost < 10 {
			t.Errorf("gateways that share nothing lose only %.1f points, so this traffic proves nothing", lost)
		} else if name != "apart" && lost > 3 {
			t.Errorf("%s: %.1f points below one gateway", name, lost)
		}
	}
}

// awaitLoadKnown waits until each gateway knows of all n requests in flight.
func awaitLoadKnown(all []*gateway, own []int, n int) {
	for i, g := range all {
		g.await("the load is known everywhere", func(s clusterStatus) bool {
			known := own[i]
			for _, p := range s.Peers {
				known += p.InFlight
			}
			return known == n
		})
	}
}

// Without metrics, only the store can tell a gateway what the others have sent.
func TestGatewaysDoNotPileOntoTheEnginesThatEachLeftIdle(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 6, slow)
	for _, e := range f.engines {
		e.Enable(simserver.NoMetrics)
	}
	all, own, random := f.startCluster(3, startStore(t).config()), make([]int, 3), rand.New(rand.NewPCG(1, 1))
	for n := 1; n <= 12; n++ {
		i := random.IntN(len(all))
		f.hold(all[i].URL, rig.Words(n, 200))
		own[i]++
		awaitLoadKnown(all, own, n)
		if counts := f.running(); slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("after %d requests the engines run %v", n, counts)
		}
	}
}

// A burst is over before any news of it has arrived, and all of it shares a prefix that every gateway knows one engine holds.
func TestABurstOnAllGatewaysDoesNotLandOnOneEngine(t *testing.T) {
	t.Parallel()
	f, prefix := newFleet(t, 6, slow), rig.Words(0, 100)
	all := f.startCluster(3, startStore(t).config())
	awaitPlacement(all[0], all, chat(1, prefix))
	const burst = 72
	var sending sync.WaitGroup
	for n := range burst {
		sending.Go(func() { f.hold(all[n%3].URL, prefix+rig.Words(1+n, 400)) })
	}
	sending.Wait()
	counts := f.running()
	t.Logf("the engines run %v", counts)
	if mean := burst / len(counts); slices.Max(counts) > mean*3/2 || slices.Min(counts) < mean/2 {
		t.Errorf("the engines run %v", counts)
	}
}

// awaitPlacement sends a chat through one gateway, and waits until all know where it went.
func awaitPlacement(through *gateway, all []*gateway, body string) {
	through.T.Helper()
	replica := through.serve(body)
	for _, g := range all {
		g.awaitBelief(body, replica)
	}
}

func TestTrafficSentStraightToAnEngineIsNoticedAndPeersTrafficIsNotMistakenForIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, slow)
	all := f.startCluster(3, startStore(t).config())
	const straight = 12
	awaitOutside := func() {
		for _, g := range all {
			rig.Await(t, "the outside load is seen on e0 alone", g.Replicas, func(r []rig.Replica) bool {
				return slices.EqualFunc(r, f.running(), func(r rig.Replica, n int) bool { return r.Load.Running == n }) &&
					r[0].Load.Outside == straight && r[1].Load.Outside+r[2].Load.Outside == 0
			})
		}
	}
	for n := range straight {
		f.hold(f.engines[0].URL, rig.Words(n, 200))
	}
	awaitOutside()
	for n := range 9 {
		if status := f.hold(all[n%3].URL, rig.Words(100+n, 200)); status != http.StatusOK {
			t.Errorf("got a %d", status)
		}
	}
	if counts := f.running(); counts[0] != straight || counts[1]+counts[2] != 9 {
		t.Fatalf("the engines run %v", counts)
	}
	awaitOutside()
}

func TestANewGatewayKnowsEveryPlacementBeforeItServes(t *testing.T) {
	t.Parallel()
	f, config := newFleet(t, 4, quick), startStore(t).config()
	first, placed := f.start(config), map[string]string{}
	for i := range 40 {
		body := chat(1, rig.Words(i, 3000))
		placed[body] = first.serve(body)
	}
	first.Stop()
	second := f.start(config)
	for body, replica := range placed {
		if believed := second.believed(body); believed[replica] < 2000 {
			t.Fatalf("a prompt that went to %s is believed to be at %v", replica, believed)
		}
	}
	if s := second.status(); len(s.Peers) > 0 || s.Share != 1 {
		t.Errorf("a gateway that said goodbye still counts: %+v", s)
	}
}

func TestClustersOfOtherNamesShareAStoreAndNothingElse(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t, 2, quick), startStore(t)
	other := f.start(fmt.Sprintf("cluster: {redis_url: 'redis://%s', name: other}\n", s.address()))
	all, body := f.startCluster(2, s.config()), chat(1, rig.Words(1, 500))
	awaitPlacement(all[0], all, body)
	if status, believed := other.status(), other.believed(body); status.State != "joined" || len(status.Peers)+believed["e0"]+believed["e1"] > 0 {
		t.Errorf("the other cluster is %+v, and believes %v", status, believed)
	}
}

// Every gateway sees the same engine as by far the best, as after a scale-up.
func TestAnIdleEngineAmongBusyOnesIsNotSwamped(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 4, slow)
	all := f.startCluster(3, startStore(t).config())
	const busy = 8
	for n := range 3 * busy {
		f.hold(f.engines[1+n%3].URL, rig.Words(n, 50))
	}
	for _, g := range all {
		rig.Await(t, "the load is seen", g.Replicas, func(r []rig.Replica) bool {
			return r[1].Load.Outside+r[2].Load.Outside+r[3].Load.Outside == 3*busy
		})
	}
	var sending sync.WaitGroup
	for n := range 3 * busy {
		sending.Go(func() { f.hold(all[n%3].URL, rig.Words(100+n, 400)) })
	}
	sending.Wait()
	counts := f.running()
	if t.Logf("the engines run %v", counts); counts[0] > 2*busy || counts[0] < busy/2 {
		t.Error("an even spread has 12 on each, and a herd up to 24 on the first")
	}
}
