// Package gateway is the client port. A request is read and keyed (intake.go), leased to a replica and retried
// (forward.go), and its answer relayed (attempt.go, reply.go). It imports the services, the router core and wire.
package gateway

import (
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Gateway is the handler of the client port.
type Gateway struct {
	config     *config.Config
	intake     *Intake
	dispatcher *dispatch.Dispatcher
	engines    map[*fleet.Replica]*upstream.Client
	log        *slog.Logger
	draining   atomic.Bool
}

// New returns a gateway. engines must hold every replica that the dispatcher can lease.
func New(cfg *config.Config, intake *Intake, d *dispatch.Dispatcher, engines map[*fleet.Replica]*upstream.Client, log *slog.Logger) *Gateway {
	return &Gateway{config: cfg, intake: intake, dispatcher: d, engines: engines, log: log}
}

// Drain makes /ready fail from now on.
func (g *Gateway) Drain() { g.draining.Store(true) }

// ServeHTTP answers the routes below and nothing else: engines have control routes that clients must not reach.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := requestID(r.Header)
	w.Header()[headerRequestID] = []string{id}
	switch r.URL.Path {
	case openai.Chat.Path():
		g.infer(w, r, openai.Chat, id)
	case openai.Completion.Path():
		g.infer(w, r, openai.Completion, id)
	case "/v1/models":
		if Allow(w, r, http.MethodGet, http.MethodHead) {
			openai.WriteJSON(w, http.StatusOK, g.intake.Catalog.Page())
		}
	case "/health":
		Allow(w, r, http.MethodGet, http.MethodHead)
	case "/ready":
		if Allow(w, r, http.MethodGet, http.MethodHead) {
			g.ready(w)
		}
	default:
		Refuse(w, openai.Errorf(http.StatusNotFound, "There is no route %.200s. This gateway serves %s, %s, /v1/models, /health and /ready.",
			r.URL.Path, openai.Chat.Path(), openai.Completion.Path()))
	}
}

func (g *Gateway) ready(w http.ResponseWriter) {
	if g.draining.Load() {
		Refuse(w, openai.Errorf(http.StatusServiceUnavailable, "The gateway is shutting down."))
	} else if !g.dispatcher.Serving() {
		Refuse(w, openai.Errorf(http.StatusServiceUnavailable, "No replica is healthy. The gateway's log says why."))
	}
}

// Allow reports whether the request uses one of the methods, and refuses it if not.
func Allow(w http.ResponseWriter, r *http.Request, methods ...string) bool {
	for _, method := range methods {
		if r.Method == method {
			return true
		}
	}
	w.Header().Set("Allow", strings.Join(methods, ", "))
	Refuse(w, openai.Errorf(http.StatusMethodNotAllowed, "%s takes %s, not %.20s.", r.URL.Path, strings.Join(methods, " or "), r.Method))
	return false
}

// Refuse answers with an error of our own.
func Refuse(w http.ResponseWriter, refusal *openai.Error) {
	if refusal.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	refusal.Write(w)
}
