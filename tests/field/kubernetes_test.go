package field_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/kube/kubetest"
	"github.com/inferrail/inferrail/tests/rig"
)

// service is an API server with one Service, and the maker of its pods' engines.
type service struct {
	t   testing.TB
	api *kubetest.Server
}

func newService(t testing.TB) service { return service{t, kubetest.New(t)} }

func (s service) engines(n int, changes ...habit) (f fleet) {
	for i := range n {
		f = append(f, newEngine(s.t, fmt.Sprint("pods/vllm-", i), ownAddress(), changes...))
	}
	return f
}

func podOf(e *engine) kubetest.Pod {
	name := strings.TrimPrefix(e.id, "pods/")
	return kubetest.Pod{Name: name, UID: "first-" + name, Address: e.addr}
}

func (s service) list(f ...*engine) {
	var pods []kubetest.Pod
	for _, e := range f {
		pods = append(pods, podOf(e))
	}
	s.api.Set(pods...)
}

func (s service) fail(on bool) {
	if on {
		s.api.Refuse(http.StatusServiceUnavailable, http.StatusServiceUnavailable)
	} else {
		s.api.Refuse(0, 0)
	}
}

// start lists the engines, and returns a gateway that knows of them only through the Service. Nothing but its watch can
// tell it of a change, unless a test sets resync.
func (s service) start(f fleet, options ...option) *gateway {
	s.list(f...)
	yaml := fmt.Sprintf("discovery: {kubernetes: [{name: pods, service: %s, kubeconfig: %q, resync: 24h}]}", kubetest.Service, s.api.Kubeconfig)
	g := launch(s.t, nil, append([]option{fromFile(s.t, yaml, nil)}, options...)...)
	g.awaitHealthy(len(f))
	return g
}

func TestALostDeleteEventIsMendedByTheNextList(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	s := newService(t)
	f := s.engines(3)
	s.api.LoseEvents(true)
	g := s.start(f[:2], func(c *config.Config) { c.Discovery.Kubernetes[0].Resync = 300 * time.Millisecond })
	s.list(f[1:]...)
	g.awaitMembers(f[1:]...)
	if g.serveMany("after", 40); len(f[0].seen("after")) > 0 || len(f[2].seen("after")) == 0 {
		t.Errorf("requests went to %v", f.counts("after"))
	}
}

func TestATerminatingPodFinishesItsStreamsAndGetsNoMore(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	s, finish := newService(t), newGate()
	f := s.engines(2, generatingUntil(finish))
	g := s.start(f[:1])
	wait := g.together(3, func(i int) request { return chat(named("long", i), streamed) })
	f.await("long", 3)

	ending := podOf(f[0])
	ending.Terminating = true
	s.api.Set(podOf(f[1]), ending)
	rig.Eventually(t, "it is leaving", func() bool { return g.replica(f[0]).Leaving })
	if g.serveMany("after", 20); len(f[0].seen("after")) > 0 || f[0].running.Load() != 3 {
		t.Errorf("requests went to %v, and %d streams are left", f.counts("after"), f[0].running.Load())
	}
	finish.open()
	wait()
	g.awaitMembers(f[1])
	f.ranNothingTwice()
}

func TestAPodThatIsNotReadyForAWhileKeepsItsConversations(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	s := newService(t)
	f := s.engines(3)
	g := s.start(f[:1])
	turn := func(name string, i int) request {
		return chat(named(name, i), whole, rig.Message("user", text(i, 4000)))
	}
	for i := range 8 {
		g.serve(turn("first", i))
	}

	busy, starting := podOf(f[0]), podOf(f[2])
	busy.NotReady, starting.NotReady = true, true
	s.api.Set(podOf(f[1]), starting, busy)
	rig.Eventually(t, "it is set aside", func() bool { return g.replica(f[0]).Leaving })
	if g.serveMany("meanwhile", 20); len(f[1].seen("meanwhile")) != 20 || f[2].probes.Load() > 0 {
		t.Errorf("requests went to %v, and a pod that was never ready got %d probes", f.counts("meanwhile"), f[2].probes.Load())
	}

	s.list(f[:2]...)
	g.awaitMembers(f[:2]...)
	for i := range 8 {
		g.serve(turn("again", i))
	}
	if len(f[0].seen("again")) != 8 {
		t.Errorf("the conversations went on at %v", f.counts("again"))
	}
}

// The probes are too rare to notice, so only the pod's UID tells of the change. A StatefulSet reuses the name as well.
func TestAnAddressReusedByAPodOfAnotherModelGetsOnlyThatModel(t *testing.T) {
	each(t, map[string]string{"another name": "other-0", "the same name": "vllm-0"}, func(t *testing.T, name string) {
		takeTurn(t)
		s := newService(t)
		f := s.engines(2)
		g := s.start(f, func(c *config.Config) { c.Health.Interval = 24 * time.Hour })
		g.serveMany("before", 10)

		f[0].set(serving("other"))
		s.api.Set(kubetest.Pod{Name: name, UID: "second", Address: f[0].addr}, podOf(f[1]))
		f[0].id = "pods/" + name
		rig.Eventually(t, "the other model is served", func() bool { return served(g.do(chatWith("other", "other"))) })
		g.awaitMembers(f...)
		g.serveMany("after", 30)
		f.gotNoOtherModel()
	})
}
