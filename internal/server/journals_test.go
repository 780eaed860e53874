package server_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/tests/rig"
)

const answerWithUsage = `{"usage":{"prompt_tokens":9,"completion_tokens":3}}`

type decisionsPage struct {
	Requests []struct {
		ID       string `json:"request_id"`
		Ending   *string
		Reason   string
		Attempts []struct {
			Winner     string
			Outcome    *string
			Status     int
			Candidates []struct{ Replica string }
		}
	}
}

// endedDecisions waits for the end of the page's requests, which observers hear of after the client has its answer.
func (g *gateway) endedDecisions(path string, requests int) (page decisionsPage, text string) {
	g.T.Helper()
	rig.Eventually(g.T, "the requests have ended", func() bool {
		text, page = g.Get(g.Admin+"/admin/decisions"+path).Body, decisionsPage{}
		return json.Unmarshal([]byte(text), &page) == nil && len(page.Requests) == requests && !strings.Contains(text, `"ending": null`)
	})
	return page, text
}

func TestARetriedRequestIsInEveryJournalAndItsSecretsInNone(t *testing.T) {
	var calls atomic.Int64
	flaky := func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			answer(http.StatusServiceUnavailable, "no room for SECRET")(w, r)
		} else {
			answer(http.StatusOK, answerWithUsage)(w, r)
		}
	}
	dir := t.TempDir()
	g := start(t, func(c *config.Config) {
		o := &c.Observability
		o.DecisionLog = config.DecisionLog{Path: filepath.Join(dir, "decision"), SampleRate: 1}
		o.AccessLog, o.Recording.Path = filepath.Join(dir, "access"), filepath.Join(dir, "trace")
	}, newMock(t, flaky).URL, newMock(t, flaky).URL)
	const id = `job//7/../"a"?`
	r := g.Post(g.URL+rig.ChatPath+"?key=SECRET", `{"model":"m","user":"SECRET","messages":[{"role":"user","content":"SECRET"}]}`,
		"X-Request-Id", id, "Authorization", "Bearer SECRET", "X-Session-Id", "SECRET")

	page, text := g.endedDecisions("/"+url.PathEscape(id), 1)
	a := page.Requests[0].Attempts
	if len(a) != 2 || *a[0].Outcome != "busy" || a[0].Status != 503 || len(a[0].Candidates) != 2 ||
		*a[1].Outcome != "succeeded" || a[1].Winner != r.Replica() || a[0].Winner == r.Replica() || strings.Contains(text, "SECRET") {
		t.Errorf("%s answered, and the page is %s", r.Replica(), text)
	}
	g.Stop()
	for name, lines := range map[string]int{"decision": 2, "access": 1, "trace": 1} {
		file, err := os.ReadFile(filepath.Join(dir, name))
		if text := string(file); strings.Count(text, `"format":"inferrail-`+name+`/1"`) != lines || strings.Contains(text, "SECRET") {
			t.Errorf("want %d lines and no secret in %s (%v):\n%s", lines, name, err, text)
		}
	}
}

func TestRecentDecisionsAreFoundByID(t *testing.T) {
	g := start(t, func(c *config.Config) { c.Observability.RecentDecisions = 3 }, newMock(t, answer(http.StatusOK, "{}")).URL)
	for _, id := range []string{"old", "a/b", "a/b"} {
		g.Chat(hello, "X-Request-Id", id)
	}
	g.Chat("{", "X-Request-Id", "bad")
	g.endedDecisions("/bad", 1)
	g.endedDecisions("/a/b", 2)
	if page, text := g.endedDecisions("?limit=2", 2); page.Requests[0].Reason != "bad_request" || page.Requests[1].ID != "a/b" {
		t.Errorf("the latest are %s", text)
	}
	refused(t, g.Get(g.Admin+"/admin/decisions/old"), http.StatusNotFound, `No recent request has the id "old"`)
	refused(t, g.Get(g.Admin+"/admin/decisions?limit=x"), http.StatusBadRequest, "from 1 to 1000")
	refused(t, g.Post(g.Admin+"/admin/decisions", ""), http.StatusMethodNotAllowed, "takes GET")

	g = start(t, func(c *config.Config) { c.Observability.RecentDecisions = 0 }, newMock(t, nil).URL)
	refused(t, g.Get(g.Admin+"/admin/decisions"), http.StatusNotFound, "recent_decisions is 0")
}

func TestWithoutACollectorTraceHeadersPassUntouched(t *testing.T) {
	g := start(t, nil, newMock(t, func(w http.ResponseWriter, r *http.Request) { answer(http.StatusOK, r.Header.Get("Traceparent"))(w, r) }).URL)
	const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	if with, without := g.Chat(hello, "Traceparent", parent).Body, g.Chat(hello).Body; with != parent || without != "" {
		t.Errorf("the engine got %q and %q", with, without)
	}
}

func TestRecordsThatCannotLeaveAreCountedInTheMetrics(t *testing.T) {
	const fullDisk = "/dev/full"
	if _, err := os.Stat(fullDisk); err != nil {
		t.Skip("this system has no " + fullDisk)
	}
	collector := newMock(t, answer(http.StatusBadRequest, ""))
	g := start(t, func(c *config.Config) {
		o := &c.Observability
		o.DecisionLog, o.AccessLog, o.Recording.Path, o.OTLPEndpoint = config.DecisionLog{Path: fullDisk, SampleRate: 1}, fullDisk, fullDisk, collector.URL
	}, newMock(t, answer(http.StatusOK, answerWithUsage)).URL)
	if r := g.Chat(hello); r.Status != http.StatusOK {
		t.Fatalf("got %+v", r)
	}
	for _, series := range []string{`"decision_log"} 1`, `"access_log"} 1`, `"recording"} 1`, `"traces"} 3`} {
		rig.Eventually(t, series, func() bool {
			return strings.Contains(g.Metrics(), "inferrail_telemetry_dropped_total{sink="+series)
		})
	}
}

func TestAFileThatCannotBeOpenedStopsTheStart(t *testing.T) {
	cfg := config.Default()
	cfg.Observability.AccessLog = filepath.Join(t.TempDir(), "absent", "access.jsonl")
	if _, err := server.New(cfg, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "observability.access_log: open "+cfg.Observability.AccessLog) {
		t.Errorf("got %v", err)
	}
}
