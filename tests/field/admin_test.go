package field_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

type replica struct {
	ID, State, Address string
	Models             []string
	Healthy, Leaving   bool
	SlowStart          bool `json:"slow_start"`
	InFlight           int  `json:"in_flight"`
	Waiting            int
	QueuedSecs         float64 `json:"queued_secs"`
	CachedTokens       int     `json:"cached_tokens"` // in an explanation
	Load               struct {
		Fresh   bool
		Outside int
		KVUsage float64 `json:"kv_usage"`
	}
}

func (g *gateway) ask(r request, into any) {
	g.t.Helper()
	if got := g.do(r); got.status != http.StatusOK || json.Unmarshal([]byte(got.body), into) != nil {
		g.t.Errorf("%s: got %v", r.path, got)
	}
}

func (g *gateway) replicas() []replica {
	var list struct{ Replicas []replica }
	g.ask(request{method: http.MethodGet, path: "/admin/replicas"}, &list)
	return list.Replicas
}

// replica returns the zero value for an engine that the gateway does not list.
func (g *gateway) replica(e *engine) replica {
	for _, r := range g.replicas() {
		if r.ID == e.id {
			return r
		}
	}
	return replica{}
}

func (g *gateway) sum(of func(replica) int) (n int) {
	for _, r := range g.replicas() {
		n += of(r)
	}
	return n
}

func (g *gateway) inFlight() int { return g.sum(func(r replica) int { return r.InFlight }) }
func (g *gateway) waiting() int  { return g.sum(func(r replica) int { return r.Waiting }) }

func (g *gateway) awaitHealthy(n int) {
	g.t.Helper()
	eventually(g.t, fmt.Sprint(n, " replicas are healthy and serve a model"), func() bool {
		return len(slices.DeleteFunc(g.replicas(), func(r replica) bool { return !r.Healthy || len(r.Models) == 0 })) >= n
	})
}

func (g *gateway) awaitIdle() {
	g.t.Helper()
	eventually(g.t, "every count is zero", func() bool {
		return !slices.ContainsFunc(g.replicas(), func(r replica) bool { return r.InFlight != 0 || r.Waiting != 0 || r.QueuedSecs != 0 })
	})
}

func (g *gateway) ejectedNobody() {
	g.t.Helper()
	if g.logged("ejected") > 0 || slices.ContainsFunc(g.replicas(), func(r replica) bool { return r.State == "ejected" }) {
		g.t.Errorf("a replica was ejected")
	}
}

type explanation struct {
	Keys         string
	PromptTokens int `json:"prompt_tokens"`
	Replicas     []replica
}

func (g *gateway) explain(r request) (e explanation) {
	g.t.Helper()
	g.ask(r.to("/admin/explain"+chatPath), &e)
	return e
}

type modelStatus struct {
	Keys               string
	Demoted            []string
	Checked, Disagreed int
}

func (g *gateway) model() modelStatus {
	var list struct{ Models []modelStatus }
	if g.ask(request{method: http.MethodGet, path: "/admin/models"}, &list); len(list.Models) != 1 {
		g.t.Fatalf("the models are %+v, want one", list.Models)
	}
	return list.Models[0]
}

func (g *gateway) patch(patch string) {
	g.t.Helper()
	var status struct{ Result string }
	if g.ask(request{method: http.MethodPatch, path: "/admin/config", body: patch}, &status); status.Result != "applied" {
		g.t.Errorf("the result of %s is %q", patch, status.Result)
	}
}

// series returns the lines of the gateway's metrics page that start with prefix.
func (g *gateway) series(prefix string) []string {
	return slices.DeleteFunc(strings.Split(g.get("/metrics").body, "\n"), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func (g *gateway) cordon(id, verb string) {
	g.t.Helper()
	g.ask(request{path: "/admin/replicas/" + id + "/" + verb}, new(replica))
}

// through leaves the gateway only one engine to choose while do runs.
func (g *gateway) through(id string, do func()) {
	for _, r := range g.config.Replicas {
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
	refused(t, g.do(chat("nowhere", whole)), http.StatusServiceUnavailable, "`m`")
	refused(t, g.get("/ready"), http.StatusServiceUnavailable, "")
	refused(t, g.do(request{path: "/admin/replicas/e9/cordon"}), http.StatusNotFound, "e9")

	finish.open()
	wait()
	g.cordon("e0", "uncordon")
	if g.serveMany("back", 5); len(f[0].seen("back")) != 5 {
		t.Errorf("requests went to %v", f.counts("back"))
	}
	f.ranNothingTwice()
}
