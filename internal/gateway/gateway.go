// Package gateway is the client port. A request is counted against its tenant (keys.go, limits.go), read and keyed
// (intake.go, guard.go), leased to a replica and retried (forward.go), and its answer judged (attempt.go,
// failure.go), relayed (flow.go, reply.go) and read in passing (progress.go). What goes wrong gets its status and its
// words in refusal.go. The package imports the roster, the services, the router core and wire.
package gateway

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Gateway is the handler of the client port.
type Gateway struct {
	limits     *config.Server
	intake     *Intake
	dispatcher *dispatch.Dispatcher
	roster     *roster.Roster
	log        *slog.Logger
	routes     map[string]openai.Kind
	observers  []telemetry.Observer
	suspects   suspects
	draining   atomic.Bool
	running    sync.RWMutex // held for reading by each inference request

	unconnected atomic.Int64 // when a prefill replica that offers no KV was last logged, in Unix seconds
}

// New returns a gateway.
func New(limits *config.Server, intake *Intake, d *dispatch.Dispatcher, r *roster.Roster, log *slog.Logger) *Gateway {
	return &Gateway{limits: limits, intake: intake, dispatcher: d, roster: r, log: log, routes: openai.Routes()}
}

// Intake returns what the gateway reads requests with.
func (g *Gateway) Intake() *Intake { return g.intake }

// Drain makes /ready fail from now on, and asks clients to take their next request elsewhere.
func (g *Gateway) Drain() { g.draining.Store(true) }

// Wait returns once the observers have heard the end of every request. Call it after closing the clients' connections.
func (g *Gateway) Wait() {
	g.running.Lock()
	defer g.running.Unlock()
}

// ServeHTTP answers the routes below and nothing else: engines have control routes that clients must not reach.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := RequestID(r.Header)
	w.Header()[headerRequestID] = []string{id}
	if g.draining.Load() {
		w.Header().Set("Connection", "close")
	}
	if kind, ok := g.routes[r.URL.Path]; ok {
		g.running.RLock()
		defer g.running.RUnlock()
		g.infer(w, r, kind, id)
		return
	}
	switch r.URL.Path {
	case "/health":
		Allow(w, r, http.MethodGet, http.MethodHead)
	case "/ready":
		if Allow(w, r, http.MethodGet, http.MethodHead) {
			g.ready(w)
		}
	default:
		g.answerQuestion(w, r, id)
	}
}

// answerQuestion serves the routes that need a key and no lease.
func (g *Gateway) answerQuestion(w http.ResponseWriter, r *http.Request, id string) {
	t, refusal := g.identify(w, r)
	rest, stored := strings.CutPrefix(r.URL.Path, openai.Responses.Path()+"/")
	switch {
	case refusal != nil:
		RefuseCaller(w, r, refusal)
	case stored:
		g.lookup(w, r, id, rest, t)
	case r.URL.Path != "/v1/models":
		noRoute(w, r)
	case !Allow(w, r, http.MethodGet, http.MethodHead):
	case t != nil && len(t.Models) > 0:
		openai.WriteJSON(w, http.StatusOK, g.intake.Catalog.PageAmong(t.Models))
	default:
		openai.WriteJSON(w, http.StatusOK, g.intake.Catalog.Page())
	}
}

func (g *Gateway) ready(w http.ResponseWriter) {
	if g.draining.Load() {
		Refuse(w, openai.Errorf(http.StatusServiceUnavailable, "The gateway is shutting down."))
	} else if !g.dispatcher.Serving() {
		Refuse(w, openai.Errorf(http.StatusServiceUnavailable, "No replica is healthy. The gateway's log says why."))
	}
}
