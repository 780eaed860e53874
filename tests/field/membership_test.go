package field_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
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
	g.t.Helper()
	want := []string{fmt.Sprint(`inferrail_discovery_failing{group="pods"} `, value)}
	eventually(g.t, want[0], func() bool { return slices.Equal(g.series("inferrail_discovery_failing"), want) })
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
			eventually(t, "one leaves and one joins", func() bool { return g.replica(e).Leaving && g.replica(fresh[i]).Healthy })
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
		g := d.start(f[:1], faster(factor), func(c *config.Config) { c.Health.Timeout = patience })
		d.list(f[1])
		eventually(t, "the newcomer is probed", func() bool { return f[1].probes.Load() > 0 })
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
		eventually(t, "the failure is logged", func() bool { return g.logged("keeping the group's") > 0 })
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
		refused(t, g.do(chat("dying", whole)), http.StatusServiceUnavailable, "`m`")
		g.awaitMembers()
		got := g.do(chat("empty", whole))
		if refused(t, got, http.StatusServiceUnavailable, "`m`"); got.header.Get("Retry-After") == "" {
			t.Error("the 503 has no Retry-After")
		}
		refused(t, g.get("/ready"), http.StatusServiceUnavailable, "")

		d.list(f[2])
		g.awaitMembers(f[2])
		g.serveMany("after", 5)
	})
}

func TestAnAddressReusedForAnotherModelGetsOnlyThatModel(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2)
	g := start(t, f)
	stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), whole)) })
	f[:1].await("steady", 1)
	f[0].kill()
	eventually(t, "it is missed", func() bool { return !g.replica(f[0]).Healthy })
	f[0].restart(serving("other"))
	g.awaitHealthy(2)
	g.serveMany("after", 30)
	g.serve(chatWith("other", "other"))
	stop()
	f.gotNoOtherModel()
}

// Between two probes nothing tells the gateway of the change but the engine's own 404.
func TestAnAddressReusedUnnoticedCostsNoRequest(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	f := newFleet(t, 2)
	g := start(t, f)
	g.serveMany("before", 10)
	f[0].restart(serving("other"))
	if g.serveMany("after", 40); len(f[0].seen("after")) > 1 {
		t.Errorf("requests went to %v, although the first engine has refused their model", f.counts("after"))
	}
	g.ejectedNobody()
}

func TestAnEngineThatListsNoModelAtFirstGetsTrafficLater(t *testing.T) {
	t.Parallel()
	hurried(t, dnsFactor, func(t testing.TB, factor float64) {
		f := newFleet(t, 2)
		f[1].set(serving())
		g := launch(t, f, faster(factor))
		g.awaitHealthy(1)
		startsLate(g, f, factor)
	})
}

func TestAMemberThatListsNoModelAtFirstGetsTrafficLater(t *testing.T) {
	inEveryDirectory(t, func(_ testing.TB, d directory, factor float64) {
		f := d.engines(2)
		f[1].set(serving())
		g := d.start(f[:1], faster(factor))
		d.list(f...)
		startsLate(g, f, factor)
	})
}

// startsLate lets the second engine list no model for 30 s of traffic.
func startsLate(g *gateway, f fleet, factor float64) {
	stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), whole)) })
	f[1:].awaitProbes(int64(divided(30*time.Second, factor) / g.config.Health.Interval))
	f[1].set(serving("m"))
	f[1:].await("steady", 5)
	stop()
	f.gotNoOtherModel()
}

func TestAdaptersAreFollowedLiveAndSentOnlyToTheirHolders(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	g := start(t, f)
	refused(t, g.do(chatWith("sql", "early")), http.StatusNotFound, "`sql`")
	holds := func(e *engine) bool { r := g.replica(e); return r.Healthy && slices.Contains(r.Models, "sql") }
	send := func(prefix string) []int {
		for i := range 40 {
			g.serve(chatWith("sql", named(prefix, i)))
		}
		return f.counts(prefix)
	}

	f[:2].set(serving("m", "m/sql"))
	eventually(t, "the adapter is found", func() bool { return holds(f[0]) && holds(f[1]) })
	if got := g.get("/v1/models"); !strings.Contains(got.body, `"id":"sql"`) {
		t.Errorf("/v1/models: got %v", got)
	}
	if counts := send("loaded"); counts[0] == 0 || counts[1] == 0 {
		t.Errorf("requests went to %v", counts)
	}

	f[0].kill()
	eventually(t, "it is missed", func() bool { return !g.replica(f[0]).Healthy })
	f[0].restart(serving("m"))
	g.awaitHealthy(3)
	send("restarted")
	f.gotNoOtherModel()

	f[1].set(serving("m"))
	eventually(t, "the adapter is unlisted", func() bool { return !strings.Contains(g.get("/v1/models").body, "sql") })
	refused(t, g.do(chatWith("sql", "late")), http.StatusNotFound, "`sql`")
}

func TestNoCacheCreditCrossesAdapters(t *testing.T) {
	each(t, map[string]string{"content": "", "tokens": "builtin:sim"}, func(t *testing.T, spec string) {
		takeTurn(t)
		f := newFleet(t, 3, serving("m", "m/sql", "m/law"))
		g := start(t, f, tokenizer(spec))
		models := []string{"m", "sql", "law"}
		ask := func(model, name string, tokens int) request {
			return request{name: name, body: chatBody(model, whole, message("user", text("same", tokens)))}
		}
		// Each engine holds more of the same text than the one before, for another model.
		for i, model := range models {
			g.through(f[i].id, func() { g.serve(ask(model, named("first", model), 1000*(i+1))) })
		}
		for i, model := range models {
			if g.serve(ask(model, named("again", model), 3000)); f.only(named("again", model)).engine != f[i] {
				t.Errorf("%s went to %s, which holds the text for another model", model, f.only(named("again", model)).engine.id)
			}
		}
	})
}
