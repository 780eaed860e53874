package control_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry/shadow"
	"github.com/inferrail/inferrail/tests/rig"
)

// At full size: go test ./tests/control -run Churn -v -rate 1000 -patches 1500
var (
	rate    = flag.Int("rate", 200, "requests a second while the config is being patched")
	patches = flag.Int("patches", 100, "patches to send, one every 20 ms")
)

// somePatch changes the policy or split, two shadows, their settings and the replicas. Some replace the whole fleet.
func (g *gateway) somePatch(random *rand.Rand) string {
	names := policy.Names()
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	split := ""
	if percent := random.IntN(200); percent <= 100 {
		split = fmt.Sprintf(`%q: %d, %q: %d`, names[1], percent, names[2], 100-percent)
	}
	replicas := g.replicas(random.Perm(len(g.engines))[:1+random.IntN(len(g.engines))]...)
	if limits := []string{"", `"models": ["m", "n"],`, `"max_concurrency": 4096,`, `"data_parallel_size": 1,`}; random.IntN(2) == 0 {
		replicas = strings.ReplaceAll(replicas, `"url"`, limits[random.IntN(len(limits))]+`"url"`)
	}
	return fmt.Sprintf(`{"routing": {"default_policy": %q, "epsilon": %d, "shadow": [%q, %q]}, "models": [{"name": "m", "split": {%s}}], "replicas": %s}`,
		names[0], 1+random.IntN(2), names[3], names[4], split, replicas)
}

func TestChurnOfTheConfigFailsNoRequest(t *testing.T) {
	g := start(t, 4, shadowLog+"routing: {session_affinity: true, shadow: [p2c, cost_model]}")
	var sent, failed atomic.Int64
	request := func(i int) {
		stream, expected := i%2 == 0, answer
		if stream {
			expected = events
		}
		r := g.Chat(chatBody([]string{"m", "m", "n"}[i%3], promptOf(i), stream), "X-Session-Id", fmt.Sprint(i%40))
		if sent.Add(1); (r.Status != http.StatusOK || r.Body != expected) && failed.Add(1) <= 3 {
			t.Errorf("request %d: %+v", i, r)
		}
	}

	// Requests leave on schedule. On a machine too slow for that they fall behind, and never pile up.
	var traffic sync.WaitGroup
	var next atomic.Int64
	over, began := make(chan struct{}), time.Now()
	stop := sync.OnceFunc(func() {
		close(over)
		traffic.Wait()
	})
	defer stop()
	for range 32 {
		traffic.Go(func() {
			for i := next.Add(1); i <= int64(*rate**patches/10); i = next.Add(1) {
				select {
				case <-over:
					return
				case <-time.After(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(*rate)))):
					request(int(i))
				}
			}
		})
	}
	random, applied := rand.New(rand.NewPCG(1, 2)), 0
	for i := range *patches {
		time.Sleep(time.Until(began.Add(time.Duration(i) * 20 * time.Millisecond)))
		if g.Patch(g.somePatch(random)).Result == "applied" {
			applied++
		}
		if i%25 == 0 {
			g.wantMetric(`inferrail_config_generation`, float64(1+applied))
		}
	}
	stop()
	took := time.Since(began).Seconds()
	t.Logf("%d requests (%.0f a second) and %d patches (one every %.1f ms): %d failed",
		sent.Load(), float64(sent.Load())/took, applied, 1000*took/float64(*patches), failed.Load())
	rig.Equal(t, "patches applied", applied, *patches)

	g.Patch(`{"replicas": ` + g.replicas() + `}`)
	rig.Eventually(t, "only the listed replicas are left, all idle", func() bool {
		fleet := g.Replicas()
		return len(fleet) == len(g.engines) && !slices.ContainsFunc(fleet, func(r rig.Replica) bool {
			return r.Leaving || !r.Healthy || r.Busy()
		})
	})
	g.wantMetric(`inferrail_replica_in_flight`, 0)
	for _, family := range []string{"request_errors", "upstream_retries", "client_disconnects", "ejections", "shadow_dropped", "telemetry_dropped"} {
		n, _ := g.Sum("inferrail_" + family + "_total")
		rig.Equal(t, family, n, 0)
	}
	var served int64
	for _, e := range g.engines {
		served += e.requests.Load()
	}
	rig.Equal(t, "requests at the engines", served, sent.Load())
	r, _ := g.replay()
	rig.Equal(t, "the shadow log", r, shadow.Replayed{Runs: 1, Decisions: int(served), Derived: 2 * int(served)})
}
