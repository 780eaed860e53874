package simserver

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// vllmVersion is the release whose wire format the simulator follows.
const vllmVersion = "0.32.0"

type route struct {
	method  string
	handler http.HandlerFunc
}

func (s *Server) newRoutes() map[string]route {
	generate := func(kind openai.Kind) route {
		return route{http.MethodPost, func(w http.ResponseWriter, r *http.Request) { s.generate(w, r, kind) }}
	}
	return map[string]route{
		openai.Chat.Path():       generate(openai.Chat),
		openai.Completion.Path(): generate(openai.Completion),
		"/v1/models":             {http.MethodGet, s.models},
		"/health":                {http.MethodGet, func(http.ResponseWriter, *http.Request) {}},
		"/version":               {http.MethodGet, version},
		"/metrics":               {http.MethodGet, s.metrics},
		"/reset_prefix_cache":    {http.MethodPost, s.resetPrefixCache},
	}
}

// route refuses in the shape of vLLM's web framework, which is not that of its other errors.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	route, ok := s.routes[r.URL.Path]
	switch {
	case !ok:
		openai.WriteJSON(w, http.StatusNotFound, []byte(`{"detail":"Not Found"}`))
	case r.Method != route.method:
		w.Header().Set("Allow", route.method)
		openai.WriteJSON(w, http.StatusMethodNotAllowed, []byte(`{"detail":"Method Not Allowed"}`))
	default:
		route.handler(w, r)
	}
}

func version(w http.ResponseWriter, _ *http.Request) {
	openai.WriteJSON(w, http.StatusOK, []byte(`{"version":"`+vllmVersion+`"}`))
}

func (s *Server) models(w http.ResponseWriter, _ *http.Request) {
	now := time.Now().Unix()
	body := []byte(`{"object":"list","data":[`)
	for i, name := range s.config.ServedModelNames {
		if i > 0 {
			body = append(body, ',')
		}
		body = fmt.Appendf(body, `{"id":%s,"object":"model","created":%d,"owned_by":"vllm","root":%s,"parent":null,`+
			`"max_model_len":%d,"permission":[{"id":"modelperm-%s","object":"model_permission","created":%[2]d,`+
			`"allow_create_engine":false,"allow_sampling":true,"allow_logprobs":true,"allow_search_indices":false,`+
			`"allow_view":true,"allow_fine_tuning":false,"organization":"*","group":null,"is_blocking":false}]}`,
			openai.AppendString(nil, name), now, openai.AppendString(nil, s.config.Root), s.config.Engine.MaxModelLen, randomID())
	}
	openai.WriteJSON(w, http.StatusOK, append(body, "]}"...))
}

// resetPrefixCache answers 200 even when it fails, as vLLM does.
func (s *Server) resetPrefixCache(w http.ResponseWriter, r *http.Request) {
	if preempt, _ := parseFlag(r.URL.Query().Get("reset_running_requests")); preempt {
		notSimulated("reset_running_requests").Write(w)
		return
	}
	openai.WriteJSON(w, http.StatusOK, []byte(`{"success":`+strconv.FormatBool(s.driver.resetPrefixCache())+`}`))
}

func randomID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

// fingerprint is equal for servers with equal settings.
func fingerprint(config Config) string {
	return fmt.Sprintf("vllm-%s-%08x", vllmVersion, uint32(kv.Root(config.Model, fmt.Sprint(config.Engine)).Lo))
}
