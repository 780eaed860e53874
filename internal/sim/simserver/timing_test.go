package simserver_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// Tests in a synctest bubble run on its virtual clock, where sleeping is exact and takes no time.

func nextEvent(t *testing.T, stream *bufio.Reader) string {
	t.Helper()
	event, err := stream.ReadString('\n')
	if _, blankErr := stream.ReadString('\n'); errors.Join(err, blankErr) != nil {
		t.Fatalf("the stream broke: %v", errors.Join(err, blankErr))
	}
	return event
}

func TestHeadComesAtOnceAndRoleWithTheFirstToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := timed()
		s := startInMemory(t, config)
		body := chat(strings.Repeat("word ", 3000), `,"max_tokens":3`+withUsage)
		prompt := startInMemory(t, instant()).post(chatPath, body).Usage.Prompt
		time.Sleep(time.Second) // an idle engine's timeline must catch up

		sent := time.Now()
		resp := s.open(http.MethodPost, chatPath, body)
		defer resp.Body.Close()
		equal(t, "head", time.Since(sent), 0)
		stream, prefill := bufio.NewReader(resp.Body), config.Engine.Latency.Prefill(prompt, 0)
		for _, want := range []struct {
			text  string
			after time.Duration
		}{
			{`"role":"assistant"`, prefill},
			{`"content":" `, prefill},
			{`"content":" `, prefill + 20*time.Millisecond},
			{`"length"`, prefill + 40*time.Millisecond},
			{`"usage"`, prefill + 40*time.Millisecond},
			{"[DONE]", prefill + 40*time.Millisecond},
		} {
			if event := nextEvent(t, stream); !strings.Contains(event, want.text) || time.Since(sent) != want.after {
				t.Errorf("%s after %v, want %s after %v", event, time.Since(sent), want.text, want.after)
			}
		}

		sent = time.Now()
		s.open(http.MethodPost, completionPath, completion(0, 100, `,"max_tokens":2`)).Body.Close()
		equal(t, "a whole answer's head", time.Since(sent), config.Engine.Latency.Prefill(100, 0)+20*time.Millisecond)
	})
}

func TestDisconnectsWithdrawRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := timed()
		config.Engine.MaxNumSeqs = 1
		s := startInMemory(t, config)
		running := s.open(http.MethodPost, completionPath, completion(0, 100, `,"max_tokens":1000,"stream":true`))
		nextEvent(t, bufio.NewReader(running.Body))

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		if _, err := s.send(ctx, http.MethodPost, completionPath, completion(500, 100, "")); err == nil {
			t.Fatal("a request passed the one sequence allowed")
		}
		running.Body.Close()
		synctest.Wait()
		equal(t, "waiting, in the middle of a step", s.Stats().Waiting, 0)
		equal(t, "running, in the middle of a step", s.Stats().Running, 1)
		_, reset := s.fetch(http.MethodPost, "/reset_prefix_cache", "")
		equal(t, "a reset while blocks are held", reset, `{"success":false}`)

		time.Sleep(15 * time.Millisecond)
		synctest.Wait()
		equal(t, "held after the step", s.Stats().Running+s.Stats().UsedBlocks, 0)
		equal(t, "aborted", s.Stats().Aborted, 2)
		m := s.scrape()
		equal(t, "successes", m.sum("vllm:request_success_total"), 0)
		equal(t, "finishes observed", m.histogram("vllm:e2e_request_latency_seconds").GetSampleCount(), 0)
		equal(t, "left in the cache", s.post(completionPath, completion(0, 100, "")).Usage.Details.Cached, 96)
	})
}

func TestAReaderThatStallsHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startInMemory(t, timed())
		stalled := s.open(http.MethodPost, completionPath, completion(0, 10, `,"max_tokens":2000,"stream":true`))
		defer stalled.Body.Close()
		s.post(completionPath, completion(100, 10, `,"max_tokens":2000`))
		equal(t, "finished", s.Stats().Finished, 2)

		body, err := io.ReadAll(stalled.Body)
		a, parseErr := parseAnswer(stalled, string(body))
		equal(t, "error", errors.Join(err, parseErr), nil)
		equal(t, "words that waited for the reader", len(strings.Fields(a.text)), 2000)
	})
}

func TestAFullQueueAnswers503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := timed()
		config.Engine.MaxNumSeqs, config.MaxQueued = 1, 2
		s := startInMemory(t, config)
		for _, want := range []int{200, 200, 200, 503} {
			resp := s.open(http.MethodPost, chatPath, chat("hi", withUsage))
			defer resp.Body.Close()
			equal(t, "status", resp.StatusCode, want)
			synctest.Wait()
		}
		equal(t, "rejections", s.scrape().sum("vllm:admission_rejections_total"), 1)
	})
}

func TestIdleConnectionsCloseAfterFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, err := startInMemory(t, instant()).transport.DialContext(t.Context(), "", "")
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		sent := time.Now()
		if _, err := io.WriteString(conn, "GET /health HTTP/1.1\r\nHost: sim\r\n\r\n"); err != nil {
			t.Fatal(err)
		}
		if text, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(text), "HTTP/1.1 200") {
			t.Fatalf("read %q, %v", text, err)
		}
		equal(t, "closed after", time.Since(sent), 5*time.Second)
	})
}

func TestAKilledServerBreaksItsStreams(t *testing.T) {
	for _, h2c := range []bool{false, true} {
		config := timed()
		config.Engine.Latency.DecodeToken = time.Hour
		s := start(t, config)
		s.transport.Protocols = new(http.Protocols)
		s.transport.Protocols.SetHTTP1(!h2c)
		s.transport.Protocols.SetUnencryptedHTTP2(h2c)
		resp := s.open(http.MethodPost, chatPath, chat("hi", withUsage))
		stream := bufio.NewReader(resp.Body)
		nextEvent(t, stream)
		s.kill()
		if rest, err := io.ReadAll(stream); err == nil {
			t.Errorf("h2c %v: the stream ended tidily, with %q", h2c, rest)
		}
		resp.Body.Close()
		equal(t, "running", s.Stats().Running, 0)
	}
}

// The engine's histograms are on its own timeline, so on a real clock with late timers they are still exact.
func TestLateTimersDoNotAddUp(t *testing.T) {
	config := instant()
	config.Engine.Latency.DecodeToken = 10 * time.Microsecond
	s := start(t, config)
	s.post(completionPath, completion(0, 10, `,"max_tokens":1001`))
	near(t, "decode time", s.scrape().histogram("vllm:request_decode_time_seconds").GetSampleSum(), 0.01)
}
