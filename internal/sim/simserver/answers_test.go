package simserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

const withUsage = `,"stream":true,"stream_options":{"include_usage":true}`

func TestOutputLength(t *testing.T) {
	config := instant()
	config.Engine.MaxModelLen = 300
	s := start(t, config)
	for _, c := range []struct {
		name, path, body string
		low, high        int
		finish           string
	}{
		{"a completion's default", completionPath, completion(0, 10, ""), 16, 16, "length"},
		{"a limit is reached", chatPath, chat("hi", `,"max_tokens":200`), 200, 200, "length"},
		{"the newer name wins", chatPath, chat("hi", `,"max_tokens":9,"max_completion_tokens":3`), 3, 3, "length"},
		{"a limit as pydantic reads it", chatPath, chat("hi", `,"max_tokens":"5.0"`), 5, 5, "length"},
		{"a limit is cut to the context", completionPath, completion(0, 290, `,"max_tokens":300`), 10, 10, "length"},
		{"a chat stops by itself", chatPath, chat("hi", ""), 24, 64, "stop"},
		{"but not before min_tokens", chatPath, chat("hi", `,"min_tokens":100`), 101, 101, "stop"},
		{"nor with ignore_eos", chatPath, chat("hi", `,"ignore_eos":true`), 280, 299, "length"},
		{"best_of and stop are ignored", completionPath, completion(0, 10, `,"best_of":3,"stop":[" "]`), 16, 16, "length"},
	} {
		whole, streamed := s.post(c.path, c.body), s.post(c.path, strings.TrimSuffix(c.body, "}")+withUsage+"}")
		n := whole.Usage.Completion
		if n < c.low || n > c.high || whole.finish != c.finish {
			t.Errorf("%s: %d tokens and %q, want %d to %d and %q", c.name, n, whole.finish, c.low, c.high, c.finish)
		}
		if c.finish == "stop" {
			n-- // the end of the sequence has no text
		}
		equal(t, c.name+": words", len(strings.Fields(whole.text)), n)
		equal(t, c.name+": streamed", fmt.Sprint(streamed.text, streamed.finish, streamed.Usage.Completion),
			fmt.Sprint(whole.text, whole.finish, whole.Usage.Completion))
	}
}

func TestTextDependsOnPromptAndSeedAlone(t *testing.T) {
	first := start(t, instant()).post(chatPath, chat("hi", "")).text
	other := start(t, instant())
	equal(t, "on another server", other.post(chatPath, chat("hi", `,"cache_salt":"s"`)).text, first)
	for _, body := range []string{chat("ho", ""), chat("hi", `,"seed":1`)} {
		if other.post(chatPath, body).text == first {
			t.Errorf("%s got the same text", body)
		}
	}
}

func TestNextTurnHitsTheReply(t *testing.T) {
	s := start(t, instant())
	question := strings.Repeat("tell me more ", 20)
	first := s.post(chatPath, chat(question, `,"max_tokens":100`))
	equal(t, "created", first.Usage.Details.Created, first.Usage.Prompt/16*16)
	second := s.post(chatPath, fmt.Sprintf(
		`{"messages":[{"role":"user","content":%q},{"role":"assistant","content":%q},{"role":"user","content":"go on"}]}`,
		question, first.text))
	equal(t, "cached", second.Usage.Details.Cached, (first.Usage.Prompt+100-1)/16*16)
}

func TestSaltsAndResetsSeparateCaches(t *testing.T) {
	s := start(t, instant())
	cached := func(fields string) int {
		return s.post(completionPath, completion(0, 100, fields)).Usage.Details.Cached
	}
	equal(t, "cold", cached(""), 0)
	equal(t, "warm", cached(withUsage), 96)
	equal(t, "a new salt", cached(`,"cache_salt":"a"`), 0)
	equal(t, "that salt again", cached(`,"cache_salt":"a"`), 96)
	equal(t, "another salt", cached(`,"cache_salt":"b"`), 0)
	_, body := s.fetch(http.MethodPost, "/reset_prefix_cache", "")
	equal(t, "reset", body, `{"success":true}`)
	equal(t, "after the reset", cached(""), 0)
	equal(t, "hits outlive a reset", s.Stats().PrefixHitTokens, 192)
}

func TestCachedTokensAreReportedOnlyWhenEnabled(t *testing.T) {
	config := instant()
	config.PromptTokensDetails = false
	s := start(t, config)
	for _, fields := range []string{"", withUsage} {
		if a := s.post(chatPath, chat("hi", fields)); a.Usage.Details != nil || a.Usage.Prompt == 0 {
			t.Errorf("usage is %+v", a.Usage)
		}
	}
}

func TestIDsAndNames(t *testing.T) {
	config := instant()
	config.ServedModelNames, config.Root = []string{`a"1`, "b"}, "/models/m"
	s := start(t, config)
	equal(t, "header", s.post(chatPath, chat("hi", `,"request_id":"y"`), "X-Request-Id", `x"\`).ID, `chatcmpl-x"\`)
	equal(t, "body", s.post(completionPath, completion(0, 1, `,"request_id":"y\n\n"`+withUsage)).ID, "cmpl-y\n\n")
	equal(t, "the first name answers", s.post(chatPath, chat("hi", `,"model":"b"`)).Model, `a"1`)
	equal(t, "the model's own name", s.post(chatPath, chat("hi", `,"model":"m"`)).status, http.StatusNotFound)
	_, cards := s.fetch(http.MethodGet, "/v1/models", "")
	equal(t, "cards with the root", strings.Count(cards, `"root":"/models/m"`), 2)
}

func TestRefusalsNameTheirCause(t *testing.T) {
	config := instant()
	config.Engine.MaxModelLen, config.MaxBodyBytes = 100, 2000
	s := start(t, config)
	for _, c := range []struct {
		path, body     string
		status         int
		param, message string
	}{
		{chatPath, `[]`, 400, "body", "JSON object"},
		{chatPath, chat("hi", `,"model":1`), 400, "body.model", "string"},
		{chatPath, chat("hi", `,"stream":"perhaps"`), 400, "body.stream", "true or false"},
		{chatPath, chat("hi", `,"stream":true,"stream_options":1`), 400, "body.stream_options", "object"},
		{chatPath, chat("hi", `,"max_tokens":1.5`), 400, "body.max_tokens", "integer"},
		{chatPath, chat("hi", `,"max_tokens":1e30`), 400, "max_tokens", "100"},
		{chatPath, chat("hi", `,"max_tokens":4,"min_tokens":5`), 400, "min_tokens", "4 tokens"},
		{chatPath, chat("hi", `,"top_p":0`), 400, "top_p", "above 0"},
		{chatPath, chat("hi", `,"cache_salt":"a/b"`), 400, "cache_salt", "slash"},
		{chatPath, chat("hi", `,"cache_salt":""`), 400, "cache_salt", "1 to 128"},
		{chatPath, chat("hi", `,"n":2`), 400, "n", "simulator"},
		{chatPath, chat("hi", `,"logprobs":true`), 400, "logprobs", "simulator"},
		{chatPath, `{"messages":[{"role":"user","content":[{"type":"image_url"}]}]}`, 400, "", "neither a URL nor data"},
		{chatPath, `{"messages":[{"role":"user","content":[{"type":"video_url"}]}]}`, 400, "", "not text"},
		{chatPath, chat(strings.Repeat(" ", 2000), ""), 413, "", "2000 bytes"},
		{completionPath, completion(0, 1, `,"echo":true`), 400, "echo", "simulator"},
		{completionPath, completion(0, 1, `,"logprobs":0`), 400, "logprobs", "simulator"},
		{completionPath, completion(0, 1, `,"truncate_prompt_tokens":0`), 400, "", "`truncate_prompt_tokens` must be"},
		{completionPath, completion(0, 100, withUsage), 400, "input_tokens", "maximum context length is 100"},
		{completionPath, `{"prompt":["a","b"]}`, 400, "", "batch"},
		{"/reset_prefix_cache?reset_running_requests=true", "", 400, "reset_running_requests", "simulator"},
	} {
		a := s.post(c.path, c.body)
		if e := a.Error; a.status != c.status || e.Code != c.status || e.Param != c.param || !strings.Contains(e.Message, c.message) {
			t.Errorf("%.100s: %d %+v, want %d about %q with %q", c.body, a.status, e, c.status, c.param, c.message)
		}
	}
	equal(t, "a form's content type", s.post(chatPath, chat("hi", ""), "Content-Type", "text/plain").status, 400)
	equal(t, "tokens that reached the engine", s.Stats().PrefixQueryTokens, 0)
}

func TestConcurrentRequestsOnADryPoolAllFinish(t *testing.T) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		config := instant()
		config.Engine.NumBlocks, config.Engine.MaxModelLen = 40, 512
		s := start(t, config)
		s.transport.Protocols = new(http.Protocols)
		s.transport.Protocols.SetUnencryptedHTTP2(proto == "HTTP/2.0")
		s.transport.Protocols.SetHTTP1(proto == "HTTP/1.1")
		var clients sync.WaitGroup
		for i := range 50 {
			clients.Go(func() {
				resp, body := s.fetch(http.MethodPost, completionPath, completion(i%5*1000, 100+i, `,"max_tokens":200`+withUsage))
				a, err := parseAnswer(resp, body)
				equal(t, "answer", fmt.Sprint(resp.Proto, err, len(strings.Fields(a.text))), fmt.Sprint(proto, nil, 200))
			})
		}
		clients.Wait()
		stats := s.Stats()
		equal(t, "finished", stats.Finished, 50)
		equal(t, "left behind", stats.Running+stats.Waiting+stats.UsedBlocks, 0)
	}
}

// Whatever the body, the answer is a whole generation or a refusal in vLLM's shape, and the engine is left idle.
func FuzzRequests(f *testing.F) {
	f.Add(true, chat("hi", withUsage+`,"max_tokens":3,"seed":7,"cache_salt":"s","request_id":"\ud800"`))
	f.Add(true, chat("", `,"min_tokens":"2","ignore_eos":1,"temperature":0.5,"n":1,"model":"m"`))
	f.Add(false, completion(0, 5, `,"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}`))
	f.Add(false, `{"prompt":"é <|x|>","max_tokens":null,"truncate_prompt_tokens":1}`)
	config := instant()
	config.Engine.MaxModelLen = 64
	server := start(f, config)
	f.Fuzz(func(t *testing.T, isChat bool, body string) {
		s, path := *server, completionPath
		if s.t = t; isChat {
			path = chatPath
		}
		a := s.post(path, body)
		answered := a.status == 200 && (a.finish == "stop" || a.finish == "length") && a.Usage.Prompt+a.Usage.Completion <= 64
		refused := (a.status == 400 || a.status == 404) && a.Error.Code == a.status && a.Error.Message != ""
		if stats := s.Stats(); !answered && !refused || stats.Running+stats.Waiting+stats.UsedBlocks > 0 {
			t.Fatalf("answer %+v, stats %+v", a, stats)
		}
	})
}
