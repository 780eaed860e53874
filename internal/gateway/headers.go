package gateway

import (
	"encoding/binary"
	"encoding/hex"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/inferrail/inferrail/internal/tenant"
)

// Our headers, in the canonical form that indexes an http.Header.
const (
	headerRequestID    = "X-Request-Id"
	headerSession      = "X-Session-Id"
	headerReplica      = "X-Inferrail-Replica"
	headerPolicy       = "X-Inferrail-Policy"
	headerPromptTokens = "X-Inferrail-Prompt-Tokens"
	headerRank         = "X-Inferrail-Rank"
	headerEngineRank   = "X-Data-Parallel-Rank"
	headerCachedTokens = "X-Inferrail-Cached-Tokens"

	headerPrefillReplica = "X-Inferrail-Prefill-Replica"
	headerPrefillRank    = "X-Inferrail-Prefill-Rank"
)

const maxRequestIDBytes = 128

// RequestID returns the client's own id if it is visible ASCII of a sane length, and otherwise a new one.
func RequestID(h http.Header) string {
	if ids := h[headerRequestID]; len(ids) == 1 && ids[0] != "" && len(ids[0]) <= maxRequestIDBytes &&
		!strings.ContainsFunc(ids[0], func(c rune) bool { return c <= ' ' || c > '~' }) {
		return ids[0]
	}
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	return hex.EncodeToString(id[:])
}

// copyEndToEnd copies the headers that are about the message, and leaves those about one connection.
func copyEndToEnd(dst, src http.Header) {
	for name, values := range src {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
			"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		default:
			dst[name] = values
		}
	}
	for _, list := range src["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			dst.Del(strings.TrimSpace(name))
		}
	}
}

// withQuery returns the route that a request has matched, with the query that it came with.
func withQuery(r *http.Request) string {
	if r.URL.RawQuery == "" {
		return r.URL.Path
	}
	return r.URL.Path + "?" + strings.ReplaceAll(r.URL.RawQuery, " ", "%20") // HTTP/2 can carry what would end a request line
}

// engineHeader returns the client's headers as the engine gets them.
func engineHeader(client http.Header, id string, t *tenant.Tenant) http.Header {
	h := make(http.Header, len(client)+1)
	copyEndToEnd(h, client)
	delete(h, "Content-Length") // a spliced model changes it
	delete(h, "Expect")         // we hold the whole body already
	delete(h, "Host")
	delete(h, headerEngineRank) // the index would credit another cache
	// With these SGLang takes from a header what guard removes from a body.
	maps.DeleteFunc(h, func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Override-") })
	if t != nil {
		delete(h, "Endpoint-Load-Metrics-Format") // it would have vLLM tell of everyone's load
		delete(h, "X-Vllm-Priority")              // the order of tenants is the router's
		delete(h, "Accept-Encoding")              // we have to read the answer's usage
	}
	h[headerRequestID] = []string{id}
	return h
}

// setRank tells an engine which data-parallel rank to use, or with "" leaves that to it.
func setRank(h http.Header, rank string) {
	if delete(h, headerEngineRank); rank != "" {
		h[headerEngineRank] = []string{rank}
	}
}
