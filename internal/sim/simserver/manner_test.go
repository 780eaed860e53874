package simserver_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/sim/simserver"
)

func sglang(config simserver.Config) simserver.Config {
	config.Manner = simserver.SGLang
	return config
}

func TestSGLangOnTheWire(t *testing.T) {
	config := sglang(instant())
	config.Adapters = []simserver.Adapter{{Name: "sql", Path: "/sql"}}
	s := start(t, config)
	long := completion(0, 100, "")
	s.script(
		exchange{"GET /version", "", `^404 `},
		exchange{"POST /reset_prefix_cache", "", `^404 `},
		exchange{"GET /v1/models", "", `"id":"m".*"owned_by":"sglang"`},
		exchange{"GET /server_info", "", `"max_total_num_tokens":65520.*"page_size":16.*"version":"0\.5`},
		exchange{"GET /get_model_info", "", `"model_path":"m"`},
		exchange{"POST " + chatPath, chat("hi", `,"top_p":0`), `^400 {"object":"error","message":".*","param":"top_p","code":400} `},
		exchange{"POST " + chatPath, chat("hi", `,"model":"another","rid":"r"`), `^200 {"id":"r",.*"system_fingerprint":null`},
		exchange{"POST " + chatPath, chat("hi", `,"model":"m:sql"`), `"model":"sql"`},
		exchange{"POST " + chatPath, chat("hi", `,"lora_path":"other"`), `^400 .*not loaded`},
		exchange{"POST " + completionPath, long, `"prompt_tokens_details":null`},
		exchange{"POST " + completionPath, long, `"cached_tokens":96`},
		exchange{"GET /flush_cache", "", `^200 Cache flushed`},
		exchange{"POST " + completionPath, long, `"prompt_tokens_details":null`},
	)
	equal(t, "cached", s.scrape().sum("sglang:cached_tokens_total"), 96)
	equal(t, "prompt", s.scrape().sum("sglang:prompt_tokens_total"), float64(s.Record().PromptTokens))
	_, page := s.fetch(http.MethodGet, "/metrics", "")
	equal(t, "vLLM's names", strings.Contains(page, "vllm"), false)
	s.Enable(simserver.StreamError)
	s.script(exchange{"POST " + chatPath, chat("hi", withUsage), `^200 data: {"error":{"object":"error",`})
}

func TestSGLangTakesItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := sglang(timed())
		s, began := startInMemory(t, config), time.Now()
		s.script(exchange{"GET /health", "", `^200 `})
		equal(t, "a probe", time.Since(began), time.Second)

		began = time.Now()
		resp := s.open(http.MethodPost, completionPath, completion(0, 100, withUsage))
		defer resp.Body.Close()
		equal(t, "a stream's head", time.Since(began), config.Engine.Latency.Prefill(100, 0))
		equal(t, "running", s.scrape().sum("sglang:num_running_reqs"), 1)
		equal(t, "counted before the finish", s.scrape().sum("sglang:prompt_tokens_total"), 0)
		s.script(exchange{"POST /flush_cache", "", `^400 `})
	})
}

func TestEachMannerGuardsItsOwnRoutes(t *testing.T) {
	for manner, open := range map[simserver.Manner]string{simserver.VLLM: "/metrics /tokenize /score /version", simserver.SGLang: "/metrics"} {
		config := instant()
		config.Manner, config.APIKeys = manner, []string{"a", "b"}
		s := start(t, config)
		for _, path := range strings.Fields("/metrics /tokenize /score /version /v1/models /v1/unknown /v2/rerank /sim/faults") {
			for key, valid := range map[string]bool{"": false, "b": false, "Bearer ": false, "Bearer ab": false, "Basic a": false, "bearer b": true} {
				resp, body := s.fetch(http.MethodGet, path, "", "Authorization", key, "X-Api-Key", "a")
				refused := resp.StatusCode == http.StatusUnauthorized && body == `{"error":"Unauthorized"}`
				equal(t, manner.String()+" refuses "+path+" with "+key, refused, !valid && !strings.Contains(open, path))
			}
		}
	}
}

func TestAdaptersComeAndGoWithCachesOfTheirOwn(t *testing.T) {
	s := start(t, instant())
	const load, unload = "POST /v1/load_lora_adapter", "POST /v1/unload_lora_adapter"
	ask := func(model, want string) exchange {
		return exchange{"POST " + completionPath, completion(0, 100, `,"model":"`+model+`"`), want}
	}
	s.script(
		ask("m", `"cached_tokens":0`),
		ask("sql", `^404 `),
		exchange{load, `{"lora_name":"sql","lora_path":"/a"}`, `^200 Success: LoRA adapter 'sql' added`},
		exchange{"GET /v1/models", "", `{"id":"sql",[^}]*"root":"/a","parent":"m","max_model_len":null`},
		ask("sql", `"model":"sql".*"cached_tokens":0`),
		ask("sql", `"cached_tokens":96`),
		exchange{"GET /metrics", "", `\nvllm:lora_requests_info{max_lora="1",running_lora_adapters="",waiting_lora_adapters=""} 1\.`},
		exchange{load, `{"lora_name":"sql","lora_path":"/b"}`, `^400 .*already loaded`},
		exchange{load, `{"lora_name":"m","lora_path":"/b"}`, `^400 .*base model`},
		exchange{load, `{"lora_name":"x"}`, `^400 .*lora_path`},
		exchange{load, `{"lora_name":"sql","lora_path":"/b","load_inplace":true}`, `^200 `},
		ask("sql", `"cached_tokens":0`),
		exchange{unload, `{"lora_name":"sql"}`, `^200 Success: LoRA adapter 'sql' removed`},
		exchange{unload, `{"lora_name":"sql"}`, `^404 `},
		ask("sql", `^404 `),
		ask("m", `"cached_tokens":96`),
	)
}

func TestKeepAliveCommentsFillAPrefill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := timed()
		config.KeepAliveInterval, config.Engine.Latency.PrefillFixed = time.Second, 2500*time.Millisecond
		startInMemory(t, config).script(exchange{"POST " + chatPath, chat("hi", withUsage), `^200 (: keep-alive\n\n){2}(data: .*\n\n)+ <end>$`})
	})
}
