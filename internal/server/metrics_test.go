package server_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/tests/rig"
)

// awaitSeries waits, because a request is counted only after its client has the answer.
func (g *gateway) awaitSeries(lines ...string) {
	g.T.Helper()
	for _, line := range lines {
		rig.Eventually(g.T, line, func() bool { return strings.Contains(g.Metrics(), "\ninferrail_"+line+"\n") })
	}
}

func TestMetricsCountEachWayThatARequestEnds(t *testing.T) {
	engine := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		send(w, "data: {}\n\n")
		switch r.URL.RawQuery {
		case "break":
			panic(http.ErrAbortHandler)
		case "hang":
			hang(w, r)
		default:
			send(w, "data: [DONE]\n\n")
		}
	})
	g := start(t, nil, engine.URL)
	g.Chat(stream)
	g.Post(g.URL+rig.ChatPath+"?break", stream)
	g.openStream("?hang").Close()
	g.Chat(`{"model":"a client's words","messages":[]}`)

	g.awaitSeries(`requests_total{model="m",replica="r0",status="2xx"} 1`, `requests_total{model="m",replica="r0",status="aborted"} 1`,
		`requests_total{model="m",replica="r0",status="cancelled"} 1`, `client_disconnects_total{model="m"} 1`,
		`requests_total{model="",replica="",status="4xx"} 1`, `request_errors_total{model="",reason="not_found"} 1`,
		`ttft_seconds_count{model="m",policy="fleet_cost",replica="r0"} 3`)
	if page := g.Metrics(); strings.Contains(page, "client's words") || len(regexp.MustCompile(`(?m)^inferrail_requests_total.* [^0]$`).FindAllString(page, -1)) != 4 {
		t.Error(page)
	}
}

func TestMetricsOfAReplicaAndItsModelLeaveWithThem(t *testing.T) {
	stays, leaves := newMock(t, answer(http.StatusOK, "{}")), newMock(t, answer(http.StatusOK, "{}"))
	leaves.models.Store(`{"id":"leaving-model"}`)
	g := start(t, nil, stays.URL, leaves.URL)
	g.Chat(`{"model":"leaving-model","messages":[]}`)
	g.awaitSeries(`requests_total{model="leaving-model",replica="r1",status="2xx"} 1`)

	g.Patch(fmt.Sprintf(`{"replicas":[{"id":"r0","url":%q}]}`, stays.URL))
	g.awaitSeries(`config_generation 2`, `config_reloads_total{result="applied"} 1`, `model_replicas{model="m"} 1`)
	rig.Eventually(t, "the series go", func() bool { return !regexp.MustCompile(`"r1"|leaving-model`).MatchString(g.Metrics()) })
}

func TestMetricsPortServesOnlyThePageAndNeedsNoToken(t *testing.T) {
	g := start(t, func(c *config.Config) { c.Server.MetricsListen, c.Server.AdminToken = "127.0.0.1:0", "secret" }, newMock(t, hang).URL)
	port := regexp.MustCompile(`metrics=(\S+)/metrics`).FindStringSubmatch(g.Log())[1]
	if r := g.Get(port + "/metrics"); !strings.Contains(r.Body, `inferrail_replica_healthy{replica="r0"} 1`) {
		t.Errorf("%+v", r)
	}
	refused(t, g.Get(port+"/admin/config"), http.StatusNotFound, "only /metrics")
	refused(t, g.Get(g.Admin+"/metrics"), http.StatusUnauthorized, "token")
}

func TestMetricsPortInUseIsNamed(t *testing.T) {
	taken, cfg := rig.Listen(t, rig.AnyPort), config.Default()
	defer taken.Close()
	cfg.Server.MetricsListen = taken.Addr().String()
	s, err := server.New(cfg, slog.New(slog.DiscardHandler))
	rig.Must(t, err)
	if err := s.Serve(t.Context(), rig.Listen(t, rig.AnyPort), rig.Listen(t, rig.AnyPort)); err == nil || !strings.Contains(err.Error(), "server.metrics_listen") {
		t.Errorf("got %v", err)
	}
}

func TestReuseTellsTheCausesOfLowHitsApart(t *testing.T) {
	for _, c := range []struct {
		want, policy         string
		prompts, turns, room int
	}{
		{"Little reuse", "fleet_cost", 9, 1, 4096},
		{"Healthy", "fleet_cost", 9, 3, 4096},
		{"Routing", "round_robin", 9, 2, 4096},
		{"Eviction", "fleet_cost", 19, 2, 100},
	} {
		t.Run(c.want, func(t *testing.T) {
			g := start(t, func(cfg *config.Config) {
				cfg.Routing.DefaultPolicy = c.policy
				for i := range cfg.Replicas {
					cfg.Replicas[i].KVCapacityBlocks = c.room
				}
			}, newMock(t, answer(http.StatusOK, "{}")).URL, newMock(t, answer(http.StatusOK, "{}")).URL)
			for i := range c.prompts * c.turns {
				g.Chat(fmt.Sprintf(`{"model":"m","messages":[{"role":"user","content":"%d%s"}]}`, i%c.prompts, strings.Repeat(" word", 600)))
			}
			var report struct{ Models []struct{ Diagnosis string } }
			r := g.Get(g.Admin + "/admin/reuse")
			if json.Unmarshal([]byte(r.Body), &report) != nil || !strings.HasPrefix(report.Models[0].Diagnosis, c.want) || !strings.Contains(r.Body, `"served": null`) {
				t.Error(r.Body)
			}
		})
	}
}
