package field_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

// directory is what tells a gateway of a group's engines.
type directory interface {
	engines(n int, changes ...habit) fleet
	list(f ...*engine)
	fail(on bool)
	start(f fleet, options ...option) *gateway
}

// inEveryDirectory runs a scenario with a name server, and beside it with an API server.
func inEveryDirectory(t *testing.T, scenario func(t testing.TB, d directory, factor float64)) {
	each(t, map[string]func(testing.TB) directory{
		"dns":        func(t testing.TB) directory { return newGroup(t) },
		"kubernetes": func(t testing.TB) directory { return newService(t) },
	}, func(t *testing.T, open func(testing.TB) directory) {
		hurried(t, dnsFactor, func(t testing.TB, factor float64) { scenario(t, open(t), factor) })
	})
}

func (g *gateway) awaitDiscoveryFailing(value int) {
	g.T.Helper()
	want := []string{fmt.Sprint(`inferrail_discovery_failing{group="pods"} `, value)}
	rig.Eventually(g.T, want[0], func() bool { return slices.Equal(g.Series("inferrail_discovery_failing"), want) })
}

func TestRollingEveryEngineLosesNoRequest(t *testing.T) {
	inEveryDirectory(t, func(t testing.TB, d directory, factor float64) {
		finish := newGate()
		all := d.engines(6, generatingUntil(finish))
		old, fresh := all[:3], all[3:]
		g := d.start(old, faster(factor))
		waitForStreams := g.together(12, func(i int) request { return chat(named("long", i), streamed) })
		if old.await("long", 12); slices.Contains(old.counts("long"), 0) {
			t.Fatalf("the streams went to %v", old.counts("long"))
		}
		stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), whole)) })
		for i, e := range old {
			d.list(all[i+1 : i+4]...)
			rig.Eventually(t, "one leaves and one joins", func() bool { return g.replica(e).Leaving && g.replica(fresh[i]).Healthy })
		}
		if g.serveMany("rolled", 60); len(old.seen("rolled")) > 0 || slices.Contains(fresh.counts("rolled"), 0) {
			t.Errorf("after the roll requests went to %v", all.counts("rolled"))
		}
		finish.open()
		waitForStreams()
		g.awaitMembers(fresh...)
		stop()
		all.ranNothingTwice()

		// An engine that has left is watched no longer. One probe may have been on its way.
		probes := old[0].probes.Load()
		if fresh.awaitProbes(4); old[0].probes.Load() > probes+1 {
			t.Error("an engine that has left is still probed")
		}
	})
}

// SGLang takes a second over its first probe, and by then the engine that it replaces is unlisted.
func TestReplacingTheOnlyEngineLosesNoRequest(t *testing.T) {
	inEveryDirectory(t, func(t testing.TB, d directory, factor float64) {
		f, answer := d.engines(2), newGate()
		f[1].set(probed(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-answer.opened:
			case <-r.Context().Done():
			}
		}))
		g := d.start(f[:1], faster(factor), func(c *config.Config) { c.Health.Timeout = rig.Patience })
		d.list(f[1])
		rig.Eventually(t, "the newcomer is probed", func() bool { return f[1].probes.Load() > 0 })
		g.serveMany("meanwhile", 3)
		answer.open()
		g.awaitMembers(f[1])
		if g.serveMany("after", 3); len(f[0].seen("meanwhile")) != 3 || len(f[1].seen("after")) != 3 {
			t.Errorf("requests went to %v, and then to %v", f.counts("meanwhile"), f.counts("after"))
		}
	})
}

func TestMembershipConvergesAfterChangesThatWereNotHeard(t *testing.T) {
	inEveryDirectory(t, func(t testing.TB, d directory, factor float64) {
		f := d.engines(4)
		g := d.start(f[:3], faster(factor))
		d.fail(true)
		g.AwaitLog("keeping the group's")
		g.awaitDiscoveryFailing(1)
		f[0].kill()
		d.list(f[2:]...)
		if g.serveMany("unheard", 40); len(f[1].seen("unheard")) == 0 {
			t.Errorf("a failed lookup lost a member: requests went to %v", f.counts("unheard"))
		}

		d.fail(false)
		g.awaitDiscoveryFailing(0)
		g.awaitMembers(f[2:]...)
		if g.serveMany("heard", 40); len(f[:2].seen("heard")) > 0 || len(f[3].seen("heard")) == 0 {
			t.Errorf("requests went to %v", f.counts("heard"))
		}
	})
}

func TestAPoolScaledToZeroIsA503UntilItGrows(t *testing.T) {
	inEveryDirectory(t, func(t testing.TB, d directory, factor float64) {
		f := d.engines(3)
		g := d.start(f[:2], faster(factor))
		g.serveMany("before", 5)
		d.list()
		f[0].kill()
		f[1].kill()
		rig.Refused(t, g.do(chat("dying", whole)), http.StatusServiceUnavailable, "`m`")
		g.awaitMembers()
		got := g.do(chat("empty", whole))
		if rig.Refused(t, got, http.StatusServiceUnavailable, "`m`"); got.Header.Get("Retry-After") == "" {
			t.Error("the 503 has no Retry-After")
		}
		rig.Refused(t, g.get("/ready"), http.StatusServiceUnavailable, "")

		d.list(f[2])
		g.awaitMembers(f[2])
		g.serveMany("after", 5)
	})
}

func TestACordonedReplicaFinishesItsStreamsAndGetsNoMore(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	finish := newGate()
	f := newFleet(t, 2, generatingUntil(finish))
	g := start(t, f)
	wait := g.streamOnEach(f, "long")

	g.cordon("e0", "cordon")
	if r := g.replica(f[0]); r.State != "cordoned" || r.InFlight != 1 {
		t.Errorf("the replica is %+v", r)
	}
	if g.serveMany("cordoned", 30); len(f[0].seen("cordoned")) > 0 {
		t.Errorf("requests went to %v", f.counts("cordoned"))
	}
	g.cordon("e1", "cordon")
	rig.Refused(t, g.do(chat("nowhere", whole)), http.StatusServiceUnavailable, "`m`")
	rig.Refused(t, g.get("/ready"), http.StatusServiceUnavailable, "")
	rig.Refused(t, g.do(request{path: "/admin/replicas/e9/cordon"}), http.StatusNotFound, "e9")

	finish.open()
	wait()
	g.cordon("e0", "uncordon")
	if g.serveMany("back", 5); len(f[0].seen("back")) != 5 {
		t.Errorf("requests went to %v", f.counts("back"))
	}
	f.ranNothingTwice()
}
