package simserver_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	responsesPath = "/v1/responses"
	messagesPath  = "/v1/messages"
	formType      = "multipart/form-data; boundary=b"
)

func messages(content, fields string) string {
	return chat(content, `,"model":"m","max_tokens":5`+fields)
}

// form returns a body of formType, from names and values.
func form(fields ...string) string {
	var body string
	for i := 0; i < len(fields); i += 2 {
		body += fmt.Sprintf("--b\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", fields[i], fields[i+1])
	}
	return body + "--b--\r\n"
}

func contentType(kind openai.Kind) string {
	if kind == openai.Audio {
		return formType
	}
	return "application/json"
}

// samples holds a valid body of every kind, with a prompt of several blocks.
func samples() map[openai.Kind]string {
	text := strings.Repeat("word ", 40)
	return map[openai.Kind]string{
		openai.Chat: chat(text, ""), openai.Completion: completion(0, 40, ""),
		openai.Responses: `{"input":"` + text + `"}`, openai.Messages: messages(text, ""), openai.CountTokens: messages(text, ""),
		openai.Embeddings: `{"input":"` + text + `","texts":["` + text + `"]}`, openai.Classify: `{"input":["` + text + `"]}`,
		openai.Rerank: `{"query":"` + text + `","documents":["a"]}`, openai.Score: `{"text_1":"` + text + `","text_2":"a"}`,
		openai.Audio:    form("model", "m", "file", strings.Repeat("x", 64000)),
		openai.Tokenize: chat(text, ""), openai.Detokenize: `{"tokens":[]}`,
	}
}

func TestEveryRouteIsServedAndRunsThroughTheCache(t *testing.T) {
	servers := []*sim{start(t, instant()), start(t, sglang(instant()))}
	for path, kind := range openai.Routes() {
		served := false
		for _, s := range servers {
			s.Enable(simserver.SilentCacheReset)
			before := s.Record()
			s.fetch(http.MethodPost, path, samples()[kind], "Content-Type", contentType(kind))
			cold := s.Record()
			resp, body := s.fetch(http.MethodPost, path, samples()[kind], "Content-Type", contentType(kind))
			if resp.StatusCode == http.StatusNotFound {
				continue
			}
			served = true
			equal(t, path+" answers "+body, resp.StatusCode == http.StatusOK && json.Valid([]byte(body)), true)
			equal(t, path+" hits when cold", cold.CachedTokens-before.CachedTokens, 0)
			equal(t, path+" hits when warm", s.Record().CachedTokens > cold.CachedTokens, kind.Computes())
			equal(t, path+" generates", cold.GeneratedTokens > before.GeneratedTokens, kind.Generates() || kind == openai.Audio)
		}
		equal(t, path+" is served", served, true)
	}
	record, page := servers[0].Record(), servers[0].scrape()
	equal(t, "prompt tokens", page.sum("vllm:prompt_tokens_total"), float64(record.PromptTokens))
	equal(t, "generation tokens", page.sum("vllm:generation_tokens_total"), float64(record.GeneratedTokens))
}

func TestImagesAreCachedByTheirContent(t *testing.T) {
	for path, shape := range map[string]string{
		chatPath:      `{"messages":[{"role":"user","content":[{"type":"text","text":%q},{"type":"image_url","image_url":{"url":%q}},{"type":"text","text":%[1]q}]}]}`,
		responsesPath: `{"input":[{"role":"user","content":[{"type":"input_text","text":%q},{"type":"input_image","image_url":%q},{"type":"input_text","text":%[1]q}]}]}`,
		messagesPath: `{"model":"m","max_tokens":1,"system":%q,"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"t",` +
			`"content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":%q}}]},{"type":"text","text":%[1]q}]}]}`,
	} {
		s := start(t, instant())
		for _, image := range []string{"AAAA", "AAAA", strings.Repeat("B", 1<<20)} {
			if resp, body := s.fetch(http.MethodPost, path, fmt.Sprintf(shape, strings.Repeat(" word", 100), image)); resp.StatusCode != http.StatusOK {
				t.Fatalf("%s: %s", path, body)
			}
		}
		h := s.History()
		equal(t, path+": holds the image", h[0].PromptTokens > 200+simserver.ImageTokens, true)
		equal(t, path+": the same image", h[1].CachedTokens, (h[0].PromptTokens-1)/16*16)
		equal(t, path+": a larger image's prompt", h[2].PromptTokens, h[0].PromptTokens)
		equal(t, path+": only the text before another image", h[2].CachedTokens >= 96 && h[2].CachedTokens <= 112, true)
	}
}

func TestAChainIsItsWholeConversation(t *testing.T) {
	s := start(t, instant())
	_, first := s.fetch(http.MethodPost, responsesPath, `{"request_id":"a","instructions":"Be brief.","input":"one","max_output_tokens":50}`)
	var r struct {
		Output []struct{ Content []struct{ Text string } }
	}
	if err := json.Unmarshal([]byte(first), &r); err != nil {
		t.Fatal(err)
	}
	s.fetch(http.MethodPost, responsesPath, `{"previous_response_id":"a","instructions":"Be brief.","input":"two"}`)
	s.post(chatPath, fmt.Sprintf(`{"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"one"},`+
		`{"role":"assistant","content":%q},{"role":"user","content":"two"}]}`, r.Output[0].Content[0].Text))
	h := s.History()
	equal(t, "cached in the second turn", h[1].CachedTokens, (h[0].PromptTokens+49)/16*16)
	equal(t, "the same prompt as a chat", h[2].PromptTokens, h[1].PromptTokens)
	equal(t, "cached for that chat", h[2].CachedTokens, (h[1].PromptTokens-1)/16*16)
	s.script(
		exchange{"GET /v1/responses/a", "", `^200 {"id":"a",.*"reason":"max_output_tokens".*"status":"incomplete"`},
		exchange{"POST /v1/responses/a/cancel", "", `^400 `},
		exchange{"GET /v1/responses/a?stream=true", "", `^400 `},
		exchange{"POST " + responsesPath, `{"request_id":"b","input":"x","store":false}`, `^200 `},
		exchange{"POST " + responsesPath, `{"previous_response_id":"b","input":"x"}`, `^404 .*"param":"response_id"`},
		exchange{"POST " + responsesPath, `{"input":"x","store":false,"background":true}`, `^400 .*"param":"background"`},
	)
	config := instant()
	config.NoResponseStore = true
	start(t, config).script(
		exchange{"POST " + responsesPath, `{"request_id":"a","input":"x","store":true}`, `^200 `},
		exchange{"GET /v1/responses/a", "", `^404 `},
	)
}

func TestBackgroundResponsesOutliveTheirClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startInMemory(t, timed())
		s.open(http.MethodPost, responsesPath, `{"request_id":"left","input":"x","background":true,"stream":true}`).Body.Close()
		s.script(
			exchange{"POST " + responsesPath, `{"request_id":"a","input":"x","background":true,"max_output_tokens":9999}`, `"output":\[\].*"status":"queued"`},
			exchange{"GET /v1/responses/left?stream=true&starting_after=4", "", `(?s)^200 event: response.output_text.delta\n[^\n]*"sequence_number":5,.*response.completed"}\n\n <end>$`},
			exchange{"GET /v1/responses/left", "", `"status":"completed"`},
			exchange{"GET /v1/responses/a", "", `"status":"queued"`},
			exchange{"POST /v1/responses/a/cancel", "", `^200 .*"status":"cancelled"`},
			exchange{"POST /v1/responses/a/cancel", "", `^400 `},
			exchange{"POST " + responsesPath, `{"input":"x","background":true,"max_output_tokens":9999}`, `^200 `},
		)
		time.Sleep(time.Second)
		equal(t, "running", s.Record().Running, 1)
		s.kill()
		r := s.Record()
		equal(t, "finished, aborted and running", fmt.Sprint(r.Finished, r.Aborted, r.Running), "1 2 0")
	})
}

func TestAnswersOfTheSmallRoutes(t *testing.T) {
	s := start(t, instant())
	_, tokenized := s.fetch(http.MethodPost, "/tokenize", `{"prompt":"Grüße, \"world\""}`)
	generated := s.post(completionPath, completion(0, 1, "")).text
	_, words := start(t, instant()).fetch(http.MethodPost, "/tokenize", `{"prompt":"`+generated+`"}`)
	s.script(
		exchange{"POST /detokenize", tokenized, `^200 {"prompt":"Grüße, \\"world\\""}`},
		exchange{"POST /detokenize", words, `^200 {"prompt":"` + generated + `"}`},
		exchange{"POST /detokenize", `{"tokens":[7]}`, `^400 .*cannot spell token 7`},
		exchange{"POST /tokenize", `{"prompt":""}`, `^200 {"count":0,"max_model_len":32768,"tokens":\[\],`},
		exchange{"POST /rerank", `{"query":"red fox","documents":["blue sky","red fox","a fox"],"top_n":2}`,
			`"results":\[{"index":1,"document":{"text":"red fox"[^}]*}[^}]*},{"index":2,[^}]*}[^}]*}\]`},
		exchange{"POST /score", `{"queries":["a","b"],"items":["a","c"]}`, `"score":1\.0},{"index":1,"object":"score","score":0\.0}`},
		exchange{"POST /score", `{"text_1":["a","b"],"text_2":["a"]}`, `^400 .*there are 2 and 1`},
		exchange{"POST /classify", `{"input":"a"}`, `"label":"LABEL_0","probs":\[1\.0,0\.0\]|"label":"LABEL_1","probs":\[0\.0,1\.0\]`},
		exchange{"POST /v1/embeddings", `{"input":[[1,2],[3]],"dimensions":1}`, `"embedding":\[1\.0\]},{"index":1,.*"prompt_tokens":3,`},
		exchange{"POST /v1/embeddings", chat("hi", ""), `^200 `},
		exchange{"POST /v1/embeddings", `{"input":[]}`, `^400 .*"body.input"`},
		exchange{"POST /v1/embeddings", `{"input":"a","encoding_format":"bytes"}`, `^400 .*"encoding_format"`},
		exchange{"POST /v1/embeddings", `{"input":[` + strings.Repeat("[1],", 8192) + `[1]]}`, `^400 .*limit of 8192 inputs`},
		exchange{"POST /v2/embed", `{"texts":["a"],"embedding_types":{"float":1}}`, `^400 .*"body.embedding_types"`},
		exchange{"POST /v2/embed", `{"texts":["a"],"embedding_types":["base64"],"output_dimension":1}`, `"embeddings":{"base64":\["AACAPw=="\]}`},
		exchange{"POST /v1/audio/transcriptions", `{}`, `^400 .*multipart/form-data`},
		exchange{"POST " + messagesPath, messages("hi", `,"tool_choice":{"type":"any"}`), `^400 {"type":"error",.*tool_choice`},
		exchange{"POST " + messagesPath, chat("hi", `,"model":"m"`), `^400 {"error":.*"body.max_tokens"`},
	)
	_, events := s.fetch(http.MethodPost, "/v1/audio/translations",
		form("file", strings.Repeat("x", 32000), "stream", "true", "stream_include_usage", "true"), "Content-Type", formType)
	matches(t, events, `(?s)^data: {"id":"translate-.*"finish_reason":"stop".*"usage":{"prompt_tokens":20,.*data: \[DONE\]\n\n$`)
}

// Whatever the body, the answer is JSON or a stream of it, and never the server's own failure.
func FuzzEveryRoute(f *testing.F) {
	for kind, body := range samples() {
		f.Add(uint8(kind), strings.Replace(body, strings.Repeat("x", 64000), "x", 1))
	}
	f.Add(uint8(openai.Audio), form("stream", "1", "file", "RIFF....WAVEfmt ............\x01\x00\x00\x00................"))
	f.Add(uint8(openai.Responses), `{"request_id":"a","stream":true,"metadata":{"k":`+"\n"+`1},"input":[{"role":"user","content":[{"type":"input_image","image_url":"u"}]}]}`)
	f.Add(uint8(openai.Responses), `{"previous_response_id":"a","input":"x"}`)
	f.Add(uint8(openai.Messages), messages("hi", `,"stream":true,"tools":[{"name":"t","input_schema":{}}],"tool_choice":{"type":"any"}`))
	config := instant()
	config.Engine.MaxModelLen = 512
	server := start(f, config)
	f.Fuzz(func(t *testing.T, n uint8, body string) {
		s, kind := *server, openai.Kind(int(n)%len(samples()))
		s.t = t
		resp, text := s.fetch(http.MethodPost, kind.Paths()[int(n)/len(samples())%len(kind.Paths())], body, "Content-Type", contentType(kind))
		if status := resp.StatusCode; status != 200 && status != 400 && status != 404 {
			t.Fatalf("%d %s", status, text)
		}
		for line := range strings.SplitSeq(text, "\n") {
			if line != "" && line != "data: [DONE]" && !strings.HasPrefix(line, "event: ") && !json.Valid([]byte(strings.TrimPrefix(line, "data: "))) {
				t.Fatalf("not JSON: %s", line)
			}
		}
	})
}
