package simserver_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/sim/simserver"
)

func TestEachFaultShowsWhileItIsOn(t *testing.T) {
	const get, post = http.MethodGet, http.MethodPost
	whole, stream := completion(0, 5, ""), completion(0, 5, withUsage)
	for _, c := range []struct {
		fault                    simserver.Fault
		method, path, body, want string
	}{
		{simserver.HangingHealth, get, "/health", "", `^no head$`},
		{simserver.FailingHealth, get, "/health", "", `^503  <end>$`},
		{simserver.Dead, get, "/health", "", `^503  <end>$`},
		{simserver.Dead, post, completionPath, stream, `^500 `},
		{simserver.NoTokens, post, completionPath, whole, `^no head$`},
		{simserver.NoTokens, post, completionPath, stream, `^200  <hang>$`},
		{simserver.NoTokens, post, responsesPath, `{"input":"hi","stream":true}`, `^200 event: response.created\n.*\n\nevent: response.in_progress\n.*\n\n <hang>$`},
		{simserver.KeepAliveOnly, post, completionPath, stream, `^200 (: keep-alive\n\n){500,} <hang>$`},
		{simserver.InstantError, post, completionPath, stream, `^500 {"error":.*"code":500}} <end>$`},
		{simserver.InstantError, post, messagesPath, messages("hi", ""), `^500 {"type":"error","error":{"type":"InternalServerError"`},
		{simserver.RateLimited, post, completionPath, stream, `^429 .*"code":429`},
		{simserver.Overloaded, post, "/v1/embeddings", `{"input":"hi"}`, `^503 .*"code":503`},
		{simserver.StreamError, post, completionPath, stream, `^200 data: {"error":.*\n\ndata: \[DONE\]\n\n <end>$`},
		{simserver.StreamError, post, completionPath, whole, `^500 `},
		{simserver.StreamError, post, messagesPath, messages("hi", `,"stream":true`), `^200 event: error\ndata: {"type":"error".*\n\n <end>$`},
		{simserver.StreamError, post, responsesPath, `{"input":"hi","stream":true}`, `in_progress"}\n\nevent: error\n.*"sequence_number":2}\n\n <end>$`},
		{simserver.LateStreamError, post, completionPath, stream, `^200 data: {"id".*\n\ndata: {"error":.*\n\ndata: \[DONE\]\n\n <end>$`},
		{simserver.CutMidEvent, post, completionPath, stream, `^200 data: {"id".*\n\ndata: {"id"[^}]* <broken>$`},
		{simserver.CutMidEvent, post, completionPath, whole, `^200 {"id".* <broken>$`},
		{simserver.NoMetrics, get, "/metrics", "", `^404 `},
		{simserver.LargeMetrics, get, "/metrics", "", `(?s)series="3000".*\nvllm:num_requests_running`},
		{simserver.OldMetricNames, get, "/metrics", "", `(?s)\nvllm:gpu_cache_usage_perc{.*\nvllm:gpu_prefix_cache_hits_total{`},
		{simserver.NoModels, get, "/v1/models", "", `^200 {"object":"list","data":\[\]}`},
	} {
		t.Run(c.fault.String()+c.path, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startInMemory(t, timed())
				s.Enable(c.fault)
				matches(t, s.attempt(c.method, c.path, c.body), c.want)
				s.Disable(c.fault)
				if got := s.attempt(c.method, c.path, c.body); matched(got, c.want) || !matched(got, `(?s)^200 .*<end>$`) {
					t.Errorf("with the fault off: %.500s", got)
				}
				r := s.Record()
				equal(t, "sequences that ended", r.Finished+r.Aborted, r.Begun)
			})
		})
	}
}

func TestSlowFaultsTakeTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := instant()
		config.Faults = simserver.SlowHealth | simserver.SlowMetrics | simserver.LargeMetrics | simserver.OldMetricNames
		config.FaultSizes.MetricsDelay = time.Second
		s, began := startInMemory(t, config), time.Now()
		equal(t, "health", s.attempt(http.MethodGet, "/health", ""), "200  <end>")
		equal(t, "a probe", time.Since(began), 1050*time.Millisecond)
		equal(t, "a page that Prometheus can read", s.scrape().sum("vllm:gpu_prefix_cache_hits_total"), 0)
		equal(t, "and a scrape", time.Since(began), 2050*time.Millisecond)
		equal(t, "record", s.Record(), simserver.Record{Connections: 1, HealthProbes: 1, Scrapes: 1})
	})
}

func TestAStallFreezesRunningStreamsAndThenLetsThemGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startInMemory(t, timed())
		resp := s.open(http.MethodPost, completionPath, completion(0, 10, `,"max_tokens":101,"stream":true`))
		defer resp.Body.Close()
		stream := bufio.NewReader(resp.Body)
		nextEvent(t, stream)
		synctest.Wait()
		s.Enable(simserver.NoTokens)
		time.Sleep(time.Hour)
		equal(t, "tokens, with that of the step under way", s.scrape().sum("vllm:generation_tokens_total"), 2)
		equal(t, "health", s.attempt(http.MethodGet, "/health", ""), "200  <end>")

		s.Disable(simserver.AllFaults)
		resumed := time.Now()
		rest, err := io.ReadAll(stream)
		equal(t, "events", fmt.Sprint(strings.Count(string(rest), "data: "), err), "101 <nil>")
		equal(t, "time for the rest", time.Since(resumed), 99*20*time.Millisecond)
	})
}

func TestALethalPromptFailsTheRequestsBesideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := timed()
		config.Faults = simserver.LethalPrompt
		s := startInMemory(t, config)
		outcomes := make(chan string)
		for _, fields := range []string{"", withUsage} {
			go func() {
				outcomes <- s.attempt(http.MethodPost, completionPath, completion(0, 5, `,"max_tokens":999`+fields))
			}()
		}
		time.Sleep(time.Second)
		equal(t, "its own status", s.post(chatPath, chat(simserver.LethalText, "")).status, 500)
		for range 2 {
			matches(t, <-outcomes, `(?s)^(500 |200 data: {"id".*data: ){"error".*<end>$`)
		}
		equal(t, "faults", s.Faults(), simserver.LethalPrompt|simserver.Dead)
		equal(t, "aborted", s.Record().Aborted, 2)
	})
}

func TestOnlyAReusedConnectionIsReset(t *testing.T) {
	config := instant()
	config.Faults = simserver.ResetReused
	s := start(t, config)
	s.transport.MaxConnsPerHost = 1
	for _, want := range []string{"^200 ", "^no head$", "^200 "} {
		matches(t, s.attempt(http.MethodPost, chatPath, chat("hi", "")), want)
	}
	equal(t, "begun", s.Record().Begun, 2)
}

func TestASilentResetWorksOnABusyEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startInMemory(t, timed())
		busy := s.open(http.MethodPost, completionPath, completion(0, 100, `,"max_tokens":999,"stream":true`))
		defer busy.Body.Close()
		cached := func() int { return s.post(completionPath, completion(0, 100, "")).Usage.Details.Cached }
		equal(t, "before", cached(), 96)
		s.Enable(simserver.SilentCacheReset)
		equal(t, "after", cached(), 0)
		equal(t, "and again", cached(), 96)
		equal(t, "left on", s.Faults(), 0)
		equal(t, "hits", s.scrape().sum("vllm:prefix_cache_hits_total"), 192)
	})
}

func TestFaultsAndRecordsOverHTTP(t *testing.T) {
	s := start(t, instant())
	for _, step := range [][3]string{
		{"PUT", "/sim/faults/no-models,failing-health", `^200 {"faults":\["failing-health","no-models"\]}`},
		{"GET", "/health", `^503`},
		{"DELETE", "/sim/faults/failing-health", `^200 {"faults":\["no-models"\]}`},
		{"PUT", "/sim/faults/dead,typo", `^404 .*typo.*the faults are slow-health`},
		{"GET", "/sim/faults", `^200 {"faults":\["no-models"\]}`},
		{"DELETE", "/sim/faults", `^200 {"faults":\[\]}`},
	} {
		matches(t, s.attempt(step[0], step[1], ""), step[2])
	}
	for range 2 {
		s.post(completionPath, completion(0, 100, ""), "X-Request-Id", "r\xff")
	}
	s.post(completionPath, "{}")
	var record simserver.Record
	var history []simserver.Sequence
	_, recordJSON := s.fetch(http.MethodGet, "/sim/record", "")
	_, historyJSON := s.fetch(http.MethodGet, "/sim/history", "")
	if err := errors.Join(json.Unmarshal([]byte(recordJSON), &record), json.Unmarshal([]byte(historyJSON), &history)); err != nil {
		t.Fatal(err)
	}
	equal(t, "record", record, simserver.Record{
		Received: 3, Begun: 2, Finished: 2, PromptTokens: 200, CachedTokens: 96, GeneratedTokens: 32,
		Connections: record.Connections, HealthProbes: 1,
	})
	equal(t, "the second sequence", history[1], simserver.Sequence{
		RequestID: "r\uFFFD", Path: completionPath, Model: "m", PromptTokens: 100, CachedTokens: 96, GeneratedTokens: 16, Ended: history[1].Ended,
	})
}

func TestHistoryKeepsTheLatestInOrder(t *testing.T) {
	s := start(t, instant())
	s.fetch(http.MethodPost, "/v1/embeddings", `{"input":[`+strings.Repeat("[1],", simserver.HistoryLength+5)+`[1,2],[1,2,3]]}`)
	history := s.History()
	equal(t, "length", len(history), simserver.HistoryLength)
	equal(t, "the last two", fmt.Sprint(history[len(history)-2].PromptTokens, history[len(history)-1].PromptTokens), "2 3")
}

func TestFaultNamesRoundTrip(t *testing.T) {
	equal(t, "names", len(simserver.FaultNames()), bits.OnesCount32(uint32(simserver.AllFaults)))
	rapid.Check(t, func(t *rapid.T) {
		faults := simserver.Fault(rapid.Uint32Range(1, uint32(simserver.AllFaults)).Draw(t, "faults"))
		if got, err := simserver.ParseFaults(faults.String()); got != faults || err != nil {
			t.Fatalf("%v came back as %v, %v", faults, got, err)
		}
	})
}

// However faults come and go, every sequence ends once and the record agrees with the history.
func TestTheRecordBalancesUnderAnyFaults(t *testing.T) {
	requests := [][2]string{
		{completionPath, completion(0, 40, "")}, {chatPath, chat(simserver.LethalText, withUsage)},
		{messagesPath, messages("hi", `,"stream":true`)}, {"/v1/embeddings", `{"input":["a","b"]}`},
		{responsesPath, `{"input":"hi","stream":true}`}, {responsesPath, `{"input":"hi","background":true,"stream":true}`},
	}
	rapid.Check(t, func(rt *rapid.T) {
		steps := rapid.SliceOfN(rapid.IntRange(-len(requests), len(simserver.FaultNames())-1), 1, 30).Draw(rt, "steps")
		synctest.Test(t, func(t *testing.T) {
			s := startInMemory(t, timed())
			for _, step := range steps {
				if step < 0 {
					go s.attempt(http.MethodPost, requests[-step-1][0], requests[-step-1][1])
				} else if fault := simserver.Fault(1 << step); s.Faults()&fault == 0 {
					s.Enable(fault)
				} else {
					s.Disable(fault)
				}
				time.Sleep(70 * time.Millisecond)
			}
			s.Disable(simserver.AllFaults)
			time.Sleep(2 * time.Minute)
			r, generated := s.Record(), 0
			for _, sequence := range s.History() {
				generated += sequence.GeneratedTokens
			}
			equal(t, fmt.Sprint("after ", steps), fmt.Sprint(r.Finished+r.Aborted, len(s.History()), r.Running+r.Waiting, generated),
				fmt.Sprint(r.Begun, r.Begun, 0, r.GeneratedTokens))
		})
	})
}
