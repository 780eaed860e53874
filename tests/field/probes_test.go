package field_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

// awaitProbes returns once n more probes have reached every engine.
func (f fleet) awaitProbes(n int64) {
	var before []int64
	for _, e := range f {
		before = append(before, e.probes.Load())
	}
	for i, e := range f {
		rig.Eventually(e.t, "it is probed", func() bool { return e.probes.Load() >= before[i]+n })
	}
}

func TestEnginesThatMakeTokensStayWhateverTheirProbesTake(t *testing.T) {
	t.Parallel()
	finish := newGate()
	f := newFleet(t, 3, generatingUntil(finish), probed(func(http.ResponseWriter, *http.Request) { time.Sleep(1050 * time.Millisecond) }))
	g := start(t, f)
	wait := g.streamOnEach(f, "long")
	stop := g.steadily(func(i int) { g.serve(chat(named("short", i), whole)) })
	f.awaitProbes(2)

	f.set(probed(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	f.awaitProbes(int64(g.Config.Health.UnhealthyThreshold) + 1)
	if g.serveMany("after", 60); slices.Contains(f.counts("after"), 0) {
		t.Errorf("requests went to %v", f.counts("after"))
	}
	stop()
	finish.open()
	wait()
	f.ranNothingTwice()
	if n := g.Logged("fails its probes but makes tokens"); n != len(f) {
		t.Errorf("the log tells of stalled probes %d times, want once for each engine", n)
	}
}

func TestRoutingGoesOnWhenAllProbesFailButRequestsSucceed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	g := start(t, f)
	stop := g.steadily(func(i int) { g.serve(chat(named("steady", i), i%2 == 0)) })
	f.set(probed(failing))
	f.awaitProbes(int64(g.Config.Health.UnhealthyThreshold) + 2)
	g.AwaitLog("fails its probes but answers requests")
	if got := g.get("/ready"); got.Status != http.StatusOK {
		t.Errorf("/ready: got %v", got)
	}
	stop()
	f.ranNothingTwice()
}

func TestAClosedPortLeavesAtOnceAndReturns(t *testing.T) {
	each(t, map[string]bool{"with metrics": true, "without": false}, func(t *testing.T, metrics bool) {
		f := newFleet(t, 2, func(h *habits) { h.metrics = metrics })
		g := start(t, f)
		f[:1].awaitProbes(1)
		f[0].kill()
		// The next probe is a second away. Waiting for three failed ones would take three.
		rig.Within(t, 2*time.Second, "the idle replica leaves", func() bool { return !g.replica(f[0]).Healthy })

		f[0].restart()
		g.awaitHealthy(2)
		f[1].kill()
		if g.serveMany("after", 20); g.replica(f[1]).Healthy {
			t.Error("a replica that refused a request's connection is still healthy")
		}
	})
}
