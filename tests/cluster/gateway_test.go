//go:build outside

// Package cluster_test runs several gateways in this process, with a real Valkey or Redis server between them and
// simulated engines behind them. What the engines counted is the truth; a gateway's own account is read to know when to go
// on, or where it is itself the subject.
package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fleet is engines that are known as e0, e1 and so on, and a client for them and their gateways.
type fleet struct {
	t       testing.TB
	engines []*rig.Simulator
	client  *rig.Client
}

func newFleet(t testing.TB, engines int, latency engine.Latency) *fleet {
	f, c := &fleet{t: t, client: rig.NewClient(t)}, simserver.DefaultConfig()
	c.Model, c.Engine.Latency, c.Engine.NumBlocks = "m", latency, 1<<14
	for range engines {
		f.engines = append(f.engines, rig.Simulate(t, rig.AnyPort, c))
	}
	return f
}

func (f *fleet) total(count func(simserver.Record) int64) (sum int64) {
	for _, e := range f.engines {
		sum += count(e.Record())
	}
	return sum
}

type gateway struct{ *rig.Gateway }

// start returns a serving gateway, with more lines of config. All have the same seed, which is the worst case for a herd.
// Their timeouts are such that a busy machine never looks like a failed engine.
func (f *fleet) start(more string) *gateway {
	t := f.t
	t.Helper()
	text := "server: {drain_delay: 0s, reload_interval: 200ms}\nupstream:\n  connect_timeout: 1m\n" + more +
		"health: {timeout: 1m}\nrouting: {seed: 1}\nload: {scrape_timeout: 1m, max_age: 1m}\nreplicas:\n"
	for i, e := range f.engines {
		text += fmt.Sprintf("  - {id: e%d, url: %q}\n", i, e.URL)
	}
	g := &gateway{rig.Start(t, rig.Setup{File: writeFile(t, "inferrail.yaml", text), Debug: true, Client: f.client})}
	rig.Await(t, "the gateway is ready", func() rig.Response { return g.Get(g.URL + "/ready") }, rig.Response.OK)
	return g
}

func (f *fleet) startMany(n int, more string) (all []*gateway) {
	for range n {
		all = append(all, f.start(more))
	}
	return all
}

// startCluster returns n gateways that all hear one another.
func (f *fleet) startCluster(n int, more string) []*gateway {
	all := f.startMany(n, more)
	awaitTogether(all)
	return all
}

func writeFile(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	rig.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (g *gateway) get(path string) rig.Response { return g.Get(g.Admin + path) }

type clusterStatus struct {
	State, Error string
	Share        float64
	Peers        []struct {
		State    string
		InFlight int `json:"in_flight"`
	}
}

func (g *gateway) status() (s clusterStatus) {
	g.get("/admin/cluster").Into(g.T, &s)
	return s
}

func (g *gateway) await(what string, holds func(clusterStatus) bool) {
	g.T.Helper()
	rig.Await(g.T, what, g.status, holds)
}

func awaitTogether(all []*gateway) {
	for _, g := range all {
		g.T.Helper()
		g.await("the gateways hear one another", func(s clusterStatus) bool { return s.State == "joined" && len(s.Peers) == len(all)-1 && s.Share == 1 })
	}
}

// awaitAlone waits until each gateway gives these words as its reason for being alone.
func awaitAlone(all []*gateway, words string) {
	for _, g := range all {
		g.T.Helper()
		g.await("the gateway goes on alone", func(s clusterStatus) bool { return s.State == "alone" && strings.Contains(s.Error, words) })
	}
}

// believed returns, by replica, the tokens of a chat that the gateway takes to be cached.
func (g *gateway) believed(body string) map[string]int {
	tokens := map[string]int{}
	for _, r := range g.Explain(body).Replicas {
		tokens[r.Replica] = r.CachedTokens
	}
	return tokens
}

func (g *gateway) awaitBelief(body, replica string) {
	g.T.Helper()
	rig.Await(g.T, "a placement on "+replica+" is shared", func() map[string]int { return g.believed(body) },
		func(tokens map[string]int) bool { return tokens[replica] > 0 })
}
