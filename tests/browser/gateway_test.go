//go:build browser

package browser

import (
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

// startEngine returns the URL of a simulated engine whose answers carry no count of cached tokens.
func startEngine(t *testing.T, model string) string {
	settings := simserver.DefaultConfig()
	settings.Model = model
	return rig.Simulate(t, rig.AnyPort, settings).URL
}

func configOf(replicas ...config.Replica) *config.Config {
	cfg := rig.Config()
	cfg.Replicas = replicas
	return cfg
}

// post fails unless the answer is a 200.
func post(g *rig.Gateway, url, body string) {
	g.T.Helper()
	if r := g.Post(url, body); !r.OK() {
		g.T.Fatalf("%s: got %v", url, r)
	}
}
