package simserver

import (
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// routes holds handlers by path and method. A * in a path stands for its third segment, the only one that ever varies.
type routes map[string]map[string]http.HandlerFunc

func (rs routes) add(method, path string, handler http.HandlerFunc) {
	if rs[path] == nil {
		rs[path] = map[string]http.HandlerFunc{}
	}
	rs[path][method] = handler
}

func (rs routes) find(path string) map[string]http.HandlerFunc {
	if methods, ok := rs[path]; ok {
		return methods
	}
	segments := strings.SplitN(path, "/", 5)
	if len(segments) < 4 || segments[3] == "" {
		return nil
	}
	segments[3] = "*"
	return rs[strings.Join(segments, "/")]
}

func (s *Server) newRoutes() routes {
	preparers := map[openai.Kind]preparer{
		openai.Chat: s.prepareText, openai.Completion: s.prepareText,
		openai.Responses: s.prepareResponse, openai.Messages: s.prepareMessage, openai.CountTokens: s.countTokens,
		openai.Embeddings: s.prepareEmbeddings, openai.Classify: s.prepareClassify,
		openai.Rerank: s.prepareRerank, openai.Score: s.prepareScore, openai.Audio: s.prepareAudio,
		openai.Tokenize: s.tokenize, openai.Detokenize: s.detokenize,
	}
	rs := routes{}
	for path, kind := range openai.Routes() {
		if prepare := preparers[kind]; prepare != nil && !s.config.Manner.lacks(path) {
			rs.add(http.MethodPost, path, s.inference(path, kind, prepare))
		}
	}
	rs.add(http.MethodGet, openai.Responses.Path()+"/*", s.retrieveResponse)
	rs.add(http.MethodPost, openai.Responses.Path()+"/*/cancel", s.cancelResponse)
	rs.add(http.MethodGet, "/v1/models", s.listModels)
	rs.add(http.MethodGet, "/health", s.health)
	rs.add(http.MethodGet, "/metrics", s.metrics)
	s.addControlRoutes(rs)
	if s.config.Manner == SGLang {
		s.addSGLangRoutes(rs)
	} else {
		s.addVLLMRoutes(rs)
	}
	return rs
}

// route refuses in the shape of the engines' web framework, which is not that of their other errors.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	countRequest(r.Context())
	methods := s.routes.find(r.URL.Path)
	switch handler := methods[r.Method]; {
	case !s.authorized(r):
		s.traffic.unauthorized.Add(1)
		openai.WriteJSON(w, http.StatusUnauthorized, []byte(`{"error":"Unauthorized"}`))
	case methods == nil:
		notFound(w)
	case handler == nil:
		w.Header().Set("Allow", strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
		openai.WriteJSON(w, http.StatusMethodNotAllowed, []byte(`{"detail":"Method Not Allowed"}`))
	default:
		handler(w, r)
	}
}

func notFound(w http.ResponseWriter) {
	openai.WriteJSON(w, http.StatusNotFound, []byte(`{"detail":"Not Found"}`))
}

func (s *Server) authorized(r *http.Request) bool {
	if len(s.config.APIKeys) == 0 || r.Method == http.MethodOptions || !s.config.Manner.guards(r.URL.Path) {
		return true
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && slices.ContainsFunc(s.config.APIKeys, func(key string) bool {
		return subtle.ConstantTimeCompare([]byte(key), []byte(given)) == 1
	})
}

// health stays 200 on an engine that makes no tokens, as vLLM's does.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	s.traffic.healthProbes.Add(1)
	delay := s.config.Manner.healthDelay()
	if s.Faults().has(SlowHealth) {
		delay = max(delay, s.config.FaultSizes.HealthDelay)
	}
	if delay > 0 && !sleep(r.Context(), delay) || !s.faults.waitOut(r.Context(), HangingHealth) {
		panic(http.ErrAbortHandler)
	}
	if s.Faults().has(FailingHealth | Dead) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}
