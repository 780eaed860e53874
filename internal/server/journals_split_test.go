package server_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestADecisionNamesBothSidesOfASplitRequest(t *testing.T) {
	prefill := newMock(t, answer(http.StatusOK, `{"kv_transfer_params":{"remote_block_ids":[1]}}`))
	decode := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Request-Id") != "again" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	path := filepath.Join(t.TempDir(), "decisions")
	g := start(t, func(c *config.Config) {
		c.Replicas[0].ID, c.Replicas[0].Role = "p", "prefill"
		c.Replicas[1].ID, c.Replicas[1].Role = "d", "decode"
		c.Observability.DecisionLog = config.DecisionLog{Path: path, SampleRate: 1}
	}, prefill.URL, decode.URL)
	rig.Eventually(t, "both replicas are up", func() bool { return g.Logged("replica is up") == 2 })

	// The decode replica refuses the prompt, so only the other is expected to hold it when it comes again.
	body := rig.ChatBody("m", false, rig.Message("user", rig.Words(1, 3000)))
	g.Chat(body)
	g.AwaitIdle()
	g.Chat(body, "X-Request-Id", "again")

	type choice struct {
		Winner, Decode string
		Predicted      int `json:"predicted_cached_tokens"`
	}
	type attempt struct {
		choice
		Candidates []struct {
			Cached int `json:"cached_tokens"`
		}
	}
	var list struct{ Requests []choice }
	var found struct {
		Requests []struct{ Attempts []attempt }
	}
	g.Get(g.Admin+"/admin/decisions?limit=1").Into(t, &list)
	g.Get(g.Admin+"/admin/decisions/again").Into(t, &found)
	shown := found.Requests[0].Attempts[0]
	want := choice{Winner: "p", Decode: "d", Predicted: shown.Candidates[0].Cached}
	if want.Predicted == 0 {
		t.Fatal("the prefill replica is not expected to hold the prompt")
	}
	rig.Equal(t, "the attempt", shown.choice, want)
	rig.Equal(t, "the list", list.Requests[0], want)
	if got := g.Value(`inferrail_predicted_cached_tokens_total{model="m"}`); got != float64(want.Predicted) {
		t.Errorf("the metric has %v predicted tokens, want %d", got, want.Predicted)
	}

	g.Stop()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	var logged choice
	rig.Must(t, json.Unmarshal([]byte(lines[len(lines)-1]), &logged))
	rig.Equal(t, "the log", logged, want)
}
