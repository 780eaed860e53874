package simserver

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Manner is the engine whose habits a server has on the wire. The scheduler and the cache are always vLLM's.
type Manner uint8

// The manners.
const (
	VLLM Manner = iota
	SGLang
)

// The releases whose wire format the simulator follows.
const (
	vllmVersion   = "0.32.0"
	sglangVersion = "0.5.18"
)

// String returns the engine's name as its model cards give it.
func (m Manner) String() string {
	if m == SGLang {
		return "sglang"
	}
	return "vllm"
}

// lacks reports whether an inference route is the other engine's alone.
func (m Manner) lacks(path string) bool {
	if m == SGLang {
		return slices.Contains([]string{"/v2/embed", "/pooling", "/classify", "/rerank", "/v2/rerank", "/score", translationsPath}, path)
	}
	return slices.Contains([]string{"/v1/classify", "/v1/tokenize", "/v1/detokenize"}, path)
}

// guards reports whether a path needs the API key. vLLM leaves some routes open that run the model.
func (m Manner) guards(path string) bool {
	under := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
	}
	if m == SGLang {
		return !under("/health", "/metrics")
	}
	return under("/v1", "/v2", "/inference", "/cohere", controlPrefix)
}

// healthDelay is how long a probe takes at best. SGLang sleeps before it first looks at the outcome.
func (m Manner) healthDelay() time.Duration {
	if m == SGLang {
		return time.Second
	}
	return 0
}

// appendError appends the body of a refusal.
func (m Manner) appendError(b []byte, err *openai.Error) []byte {
	if m == SGLang {
		return fmt.Appendf(b, `{"object":"error","message":%s,"type":%s,"param":%s,"code":%d}`,
			quote(err.Message), quote(err.Type), quoteOrNull(err.Param), err.Status)
	}
	return err.AppendJSON(b)
}

// appendErrorEvent appends a failure that was found after the head of a stream in OpenAI's format.
func (m Manner) appendErrorEvent(b []byte, err *openai.Error) []byte {
	if m == SGLang {
		return append(m.appendError(append(b, `data: {"error":`...), err), "}\n\n"...)
	}
	return append(m.appendError(append(b, "data: "...), err), "\n\n"...)
}

func (s *Server) refuse(w http.ResponseWriter, err *openai.Error) {
	openai.WriteJSON(w, err.Status, s.config.Manner.appendError(nil, err))
}

// fingerprint is a JSON value that is equal for servers with equal settings.
func fingerprint(config Config) string {
	if config.Manner == SGLang {
		return "null"
	}
	return fmt.Sprintf(`"vllm-%s-%08x"`, vllmVersion, uint32(kv.Root(config.Model, fmt.Sprint(config.Engine)).Lo))
}
