package field_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

func TestAnAddressReusedForAnotherModelGetsOnlyThatModel(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2)
	g := start(t, f)
	stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), whole)) })
	f[:1].await("steady", 1)
	f[0].kill()
	rig.Eventually(t, "it is missed", func() bool { return !g.replica(f[0]).Healthy })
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
	f[1:].awaitProbes(int64(divided(30*time.Second, factor) / g.Config.Health.Interval))
	f[1].set(serving("m"))
	f[1:].await("steady", 5)
	stop()
	f.gotNoOtherModel()
}

func TestAdaptersAreFollowedLiveAndSentOnlyToTheirHolders(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	g := start(t, f)
	rig.Refused(t, g.do(chatWith("sql", "early")), http.StatusNotFound, "`sql`")
	holds := func(e *engine) bool { r := g.replica(e); return r.Healthy && slices.Contains(r.Models, "sql") }
	send := func(prefix string) []int {
		for i := range 40 {
			g.serve(chatWith("sql", named(prefix, i)))
		}
		return f.counts(prefix)
	}

	f[:2].set(serving("m", "m/sql"))
	rig.Eventually(t, "the adapter is found", func() bool { return holds(f[0]) && holds(f[1]) })
	if got := g.get("/v1/models"); !strings.Contains(got.Body, `"id":"sql"`) {
		t.Errorf("/v1/models: got %v", got)
	}
	if counts := send("loaded"); counts[0] == 0 || counts[1] == 0 {
		t.Errorf("requests went to %v", counts)
	}

	f[0].kill()
	rig.Eventually(t, "it is missed", func() bool { return !g.replica(f[0]).Healthy })
	f[0].restart(serving("m"))
	g.awaitHealthy(3)
	send("restarted")
	f.gotNoOtherModel()

	f[1].set(serving("m"))
	rig.Eventually(t, "the adapter is unlisted", func() bool { return !strings.Contains(g.get("/v1/models").Body, "sql") })
	rig.Refused(t, g.do(chatWith("sql", "late")), http.StatusNotFound, "`sql`")
}

func TestNoCacheCreditCrossesAdapters(t *testing.T) {
	each(t, map[string]string{"content": "", "tokens": "builtin:sim"}, func(t *testing.T, spec string) {
		takeTurn(t)
		f := newFleet(t, 3, serving("m", "m/sql", "m/law"))
		g := start(t, f, tokenizer(spec))
		models := []string{"m", "sql", "law"}
		ask := func(model, name string, tokens int) request {
			return request{name: name, body: rig.ChatBody(model, whole, rig.Message("user", text("same", tokens)))}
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
