package access

import (
	"errors"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func TestTheLogKeepsItsFormat(t *testing.T) {
	at, replica := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), &fleet.Replica{Spec: fleet.Spec{ID: "gpu-0"}}
	model := &catalog.Model{Name: "a \"model\"\n"}
	var got strings.Builder
	log := NewLog(func(line []byte) bool { got.WriteString(string(line) + "\n"); return true })
	for _, r := range []telemetry.Request{
		{
			ID: "answered", Model: model, Policy: "fleet_cost", Stream: true, PromptTokens: 100, Status: 200, FirstOutput: at.Add(time.Second / 8),
			Attempts: []telemetry.Attempt{{Waited: time.Millisecond}, {Replica: replica, Rank: 1, Waited: time.Millisecond, CachedTokens: 64}},
			Usage:    openai.Usage{PromptTokens: 101, CachedTokens: 48, HasCached: true, OutputTokens: 7},
		},
		{
			ID: "estimates are left out", Model: model, Policy: "p2c", PromptTokens: 100, Untokenized: errors.New("no tokenizer"),
			Ending: telemetry.Cancelled, Attempts: []telemetry.Attempt{{Replica: replica, Rank: -1, CachedTokens: 64}},
		},
		{ID: "unrouted", Model: model, Policy: "p2c", PromptTokens: 100, Status: 503, Reason: telemetry.QueueFull},
		{ID: "unread", Status: 400, Reason: telemetry.BadRequest},
	} {
		r.HTTP, r.Arrived, r.Ended = httptest.NewRequest("POST", "/v1/completions?key=secret", nil), at, at.Add(2*time.Second)
		log.Finished(&r)
	}
	if want, err := os.ReadFile("testdata/access-1.jsonl"); err != nil || got.String() != string(want) {
		t.Errorf("released fields may not change, and this differs from the sample (%v):\n%s", err, got.String())
	}
}
