package control_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry/shadow"
	"github.com/inferrail/inferrail/tests/rig"
)

const shadowLog = "observability: {shadow_log: shadow.jsonl}\n"

func allShadows() string { return `["` + strings.Join(policy.Names(), `", "`) + `"]` }

func (g *gateway) shadows() (r shadow.Report) {
	g.t.Helper()
	g.get("/admin/shadow").Into(g.t, &r)
	return r
}

// judged waits until every shadow of the model m has made so many decisions, and returns their standings.
func (g *gateway) judged(decisions uint64) map[string]shadow.Standing {
	g.t.Helper()
	standings := map[string]shadow.Standing{}
	rig.Eventually(g.t, "the shadows have caught up", func() bool {
		done := true
		for _, s := range g.shadows().Shadows {
			if s.Model == "m" {
				standings[s.Policy], done = s, done && s.Decisions == decisions
			}
		}
		return done
	})
	return standings
}

// replay stops the gateway, and replays its log.
func (g *gateway) replay() (shadow.Replayed, []byte) {
	g.t.Helper()
	g.Stop()
	log, err := os.ReadFile(filepath.Join(g.dir, "shadow.jsonl"))
	rig.Must(g.t, err)
	r, err := shadow.Replay(g.t.Context(), bytes.NewReader(log))
	rig.Must(g.t, err)
	return r, log
}

func promptOf(i int) string {
	return strings.Repeat(fmt.Sprint("opening ", i%3, " "), 300) + strings.Repeat("private words ", i%7*40)
}

func TestAShadowOfTheRoutingPolicyAlwaysAgreesWithIt(t *testing.T) {
	for _, name := range policy.Names() {
		t.Run(name, func(t *testing.T) {
			g := start(t, 3, fmt.Sprintf("routing: {default_policy: %s, session_affinity: true, shadow: %s}", name, allShadows()))
			for i := range 24 {
				rig.Equal(t, "the policy", g.chat("m", promptOf(i), "X-Session-Id", fmt.Sprint(i%5)).Policy(), name)
			}
			standings := g.judged(24)
			rig.Equal(t, "its own shadow", standings[name], shadow.Standing{Model: "m", Policy: name, Decisions: 24, Agreement: 1})
			rig.Equal(t, "requests at the engines", g.engines[0].requests.Load()+g.engines[1].requests.Load()+g.engines[2].requests.Load(), 24)
		})
	}
}

func TestShadowsShowWhatTheCacheWouldGainAndLeaveNoSeries(t *testing.T) {
	g := start(t, 3, "routing: {default_policy: round_robin}")
	rig.Equal(t, "without shadows", strings.Join(strings.Fields(g.get("/admin/shadow").Body), ""), `{"dropped":0,"shadows":[]}`)
	g.Patch(`{"routing": {"shadow": ["kv_aware", "random"], "kv_aware": {"load_weight": 0}}}`)
	for range 3 {
		g.chat("m", promptOf(0))
		g.AwaitIdle()
	}
	// The second and third went to cold replicas, while the first one's held the prompt.
	if s := g.judged(3)["kv_aware"]; s.Faster < 0.6 || s.Slower != 0 || s.Agreement > 0.4 || s.MeanGainSecs <= 0 {
		t.Errorf("kv_aware has %+v", s)
	}
	g.wantMetric(`inferrail_shadow_decisions_total\{.*model="m",policy="kv_aware"`, 3)
	g.wantMetric(`inferrail_shadow_dropped_total`, 0)
	active, _ := g.Sum(`inferrail_shadow_estimated_ttft_seconds_total\{model="m",pick="active",policy="kv_aware"`)
	own, _ := g.Sum(`inferrail_shadow_estimated_ttft_seconds_total\{model="m",pick="shadow",policy="kv_aware"`)
	rig.Equal(t, "the gain by the metrics", (active-own)/3, g.judged(3)["kv_aware"].MeanGainSecs)

	g.Patch(`{"models": [{"name": "m", "shadow": ["kv_aware"]}]}`)
	g.wantNoMetric(`inferrail_shadow_.*model="m".*policy="random"`)
	g.wantMetric(`inferrail_shadow_decisions_total\{.*model="m",policy="kv_aware"`, 3)
	g.wantMetric(`inferrail_shadow_decisions_total\{.*model="n",policy="random"`, 0)
	g.Patch(`{"replicas": ` + strings.Replace(g.replicas(0), `"r0",`, `"r0", "models": ["m"],`, 1) + `}`)
	g.wantNoMetric(`inferrail_shadow_.*model="n"`)
}

func TestTheShadowLogReplaysAcrossConfigsAndRestartsAndHoldsNoText(t *testing.T) {
	g := start(t, 3, shadowLog+"routing: {session_affinity: true, shadow: "+allShadows()+"}")
	send := func() {
		for i := range 20 {
			g.chat([]string{"m", "n"}[i%2], promptOf(i), "X-Session-Id", fmt.Sprint("private-name-", i%5), "Authorization", "Bearer private-key")
		}
	}
	send()
	g.Patch(`{"routing": {"epsilon": 0.25, "prefix_hash": {"blocks": 1}}, "replicas": ` + g.replicas(2, 0) + `}`)
	send()
	g.Stop()
	g.run()
	send()
	r, log := g.replay()
	rig.Equal(t, "the replay", r, shadow.Replayed{Runs: 2, Decisions: 60, Derived: 60 * len(policy.Names())})
	rig.Equal(t, "the second generation is logged", bytes.Contains(log, []byte(`"generation":2`)), true)
	rig.Equal(t, "clients' text is logged", bytes.Contains(log, []byte("private")) || bytes.Contains(log, []byte("opening")), false)
}
