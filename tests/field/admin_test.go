package field_test

import (
	"fmt"
	"slices"

	"github.com/inferrail/inferrail/tests/rig"
)

func (g *gateway) ask(r request, into any) {
	g.T.Helper()
	g.do(r).Into(g.T, into)
}

// replica returns the zero value for an engine that the gateway does not list.
func (g *gateway) replica(e *engine) rig.Replica {
	for _, r := range g.Replicas() {
		if r.ID == e.id {
			return r
		}
	}
	return rig.Replica{}
}

func (g *gateway) sum(of func(rig.Replica) int) (n int) {
	for _, r := range g.Replicas() {
		n += of(r)
	}
	return n
}

func (g *gateway) inFlight() int { return g.sum(func(r rig.Replica) int { return r.InFlight }) }
func (g *gateway) waiting() int  { return g.sum(func(r rig.Replica) int { return r.Waiting }) }

func (g *gateway) awaitHealthy(n int) {
	g.T.Helper()
	rig.Eventually(g.T, fmt.Sprint(n, " replicas are healthy and serve a model"), func() bool {
		return len(slices.DeleteFunc(g.Replicas(), func(r rig.Replica) bool { return !r.Healthy || len(r.Models) == 0 })) >= n
	})
}

func (g *gateway) ejectedNobody() {
	g.T.Helper()
	if g.Logged("ejected") > 0 || slices.ContainsFunc(g.Replicas(), func(r rig.Replica) bool { return r.State == "ejected" }) {
		g.T.Errorf("a replica was ejected")
	}
}

type modelStatus struct {
	Keys               string
	Demoted            []string
	Checked, Disagreed int
}

func (g *gateway) model() modelStatus {
	var list struct{ Models []modelStatus }
	if g.ask(fetch("/admin/models"), &list); len(list.Models) != 1 {
		g.T.Fatalf("the models are %+v, want one", list.Models)
	}
	return list.Models[0]
}

func (g *gateway) patch(patch string) {
	g.T.Helper()
	if result := g.Patch(patch).Result; result != "applied" {
		g.T.Errorf("the result of %s is %q", patch, result)
	}
}

func (g *gateway) cordon(id, verb string) {
	g.T.Helper()
	g.ask(request{path: "/admin/replicas/" + id + "/" + verb}, new(rig.Replica))
}

// through leaves the gateway only one engine to choose while do runs.
func (g *gateway) through(id string, do func()) {
	for _, r := range g.Config.Replicas {
		if r.ID != id {
			g.cordon(r.ID, "cordon")
			defer g.cordon(r.ID, "uncordon")
		}
	}
	do()
}

// streamOnEach starts one stream on every engine, and returns a wait for their answers.
func (g *gateway) streamOnEach(f fleet, prefix string) (wait func()) {
	var waits []func()
	for _, e := range f {
		g.through(e.id, func() {
			name := named(prefix, e.id)
			waits = append(waits, g.background(func() { g.serve(chat(name, streamed)) }))
			f.await(name, 1)
		})
	}
	return func() {
		for _, wait := range waits {
			wait()
		}
	}
}
